# Rules of Jinja, Python and Salt that are easy to miss, and that change a value without an error.

# ---- Blanks around tags
raw-blocks-and-blanks:
  about: "`lstrip_blocks` takes only an indent, and `trim_blocks` leaves the newline after `raw`."
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      jinja_sls_env: {lstrip_blocks: true, trim_blocks: true}
    pillar/text.txt: "a{% raw %}  {% endraw %}b\n  {% raw %}\n c\n  {% endraw %}\n  {%+ raw -%}  d {%- endraw +%}\n{{ 1 }}  {# e #}\n\t{#+ f +#}\ng"
  sls: |
    {% import_text 'text.txt' as text %}
    text: {{ text | json }}
line-statements-and-comments:
  about: A line statement may have a sign and span lines in brackets. A line comment takes the blanks before it.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      jinja_sls_env: {line_statement_prefix: '%', line_comment_prefix: '##'}
    pillar/text.txt: "a \n\n  %- for n in [1,\n 2]:\n\n{{ n }} % x  ## note\n  ## alone\n%+ endfor  \n \n b\n##- last"
  sls: |
    {% import_text 'text.txt' as text %}
    text: {{ text | json }}
literals:
  about: Numbers of any size and base, indexes after dots, and a backslash before a letter beyond ASCII.
  sls: |
    numbers: {{ [0x_ff, 0B11, 0o17, 1_0.5e1, 00, 340282366920938463463374607431768211456, [[1, 2]].0.1] }}
    text: {{ '\é' | json }}

# ---- Scopes
global-read-before-its-assignment:
  about: A name that the file assigns further down is undefined in a loop or macro above, and not the global.
  sls: |
    {% macro show() %}{{ saltenv | default('unset') }}{% endmacro %}
    macro: {{ show() }}
    {% for n in [1] %}loop: {{ sls | default('unset') }}{% endfor %}
    {% for n in [1] %}conditional: {{ tplfile }}{% endfor %}
    included: {% include 'name.jinja' %}
    {% set sls = 'own' %}{% set saltenv = 'mine' %}{% if true %}{% set tplfile = 'x' %}{% endif %}
    afterwards: {{ show() }}
  files:
    pillar/name.jinja: "{{ sls }}"
global-printed-before-its-assignment:
  about: Printing it there is an error.
  refused: undefined-name
  sls: "{% for n in [1] %}a: {{ sls }}{% endfor %}{% set sls = 1 %}"
loop-in-an-included-template:
  about: An included template sees `loop` only if the loop's body names it.
  sls: |
    unnamed: {% for n in [1] %}{% include 'index.jinja' %}{% endfor %}
    named: {% for n in [1] %}{% do loop %}{% include 'index.jinja' %}{% endfor %}
  files:
    pillar/index.jinja: "{{ loop.index if loop is defined else 'unset' }}"
default-of-a-later-parameter:
  about: A macro's default sees a later parameter if that was given, and never a global of its name.
  sls: |
    {% set last = 1 %}{% macro show(first=last, last=3) %}{{ first | default('unset') }}{% endmacro %}
    shown: [{{ show() }}, {{ show(last=2) }}]
caller-with-a-default:
  about: A parameter named `caller` is allowed with a default, or if it is never read.
  sls: |
    {% macro wrap(caller=none) %}{{ caller() if caller else 'alone' }}{% endmacro %}{% macro unread(caller) %}1{% endmacro %}
    shown: [{{ wrap() }}, {% call wrap() %}body{% endcall %}, {{ unread(0) }}, {% print 1, 2 %}]
templates-that-do-not-compile:
  about: Each is an error, even in a branch that is not taken.
  refused: template-syntax
  files:
    pillar/top.sls: "base: {'*': [{{ grains.id }}]}"
    pillar/a.sls: "{% if false %}{% for loop in [] %}{% endfor %}{% endif %}"
    pillar/b.sls: "{% for n in [] %}{% set loop = 1 %}{% endfor %}"
    pillar/c.sls: "{% for n in [] %}{% extends 'x' %}{% endfor %}"
    pillar/d.sls: "{% macro m(a, a) %}{% endmacro %}"
    pillar/e.sls: "{% macro m(a,) %}{% endmacro %}"
    pillar/f.sls: "{% macro none() %}{% endmacro %}"
    pillar/g.sls: "{% set d = dict(a=1, a=sls) %}"
    pillar/h.sls: "{% for a.b in [] %}{% endfor %}"
    pillar/i.sls: "{% if false %}{% block a required %}{{ 1 }}{% endblock %}{% endif %}"
    pillar/j.sls: "{% if false %}{% call(caller) m() %}{{ caller }}{% endcall %}{% endif %}"
  minions: [{id: a}, {id: b}, {id: c}, {id: d}, {id: e}, {id: f}, {id: g}, {id: h}, {id: i}, {id: j}]

# ---- Filters
generators-start-late:
  about: A filter that gives a generator does not look at its input or arguments before it is read.
  sls: |
    {% set unread = [nothing | map('int'), nothing | reject, 1 | select, nothing | batch(2), nothing | slice(2), 1 | items, [1] | map] %}
    {% set numbers = [] %}{% set odd = numbers | select('odd') %}{% do numbers.append(1) %}
    odd: {{ odd | list }}
undefined-in-yaml:
  about: "`yaml` writes NULL for an undefined value that may be used."
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\nallow_undefined: true\n"
  sls: |
    text: {{ {'a': nothing, 'b': [1 if false]} | yaml | json }}
sets-of-numbers:
  about: A set of integers has the order of Python's hash table.
  sls: |
    unique: {{ [8080, 443, 22, 80, -1, 25, 443] | map('int') | unique | list }}
    union: {{ (443, 22, 80) | union((8, 16, 5432)) | list }}
    intersect: {{ (443, 22, 80, 8) | intersect((8, 80, 443)) | list }}
    difference: {{ range(5, 90, 7) | difference((12,)) | list }}
    symmetric: {{ (443, 22, 80) | symmetric_difference((80, 16, 3)) | list }}
    keys: {{ ({443: 1, 22: 1, 80: 1}.keys() - [22]) | list }}
    compared: {{ {443: 1, 22: 1} | compare_dicts({80: 1, 22: 2}) | list }}
replacements:
  about: Empty matches, octal escapes, and text that is marked safe.
  sls: |
    empty: {{ ['ab' | regex_replace('|b', '-'), 'abxd' | regex_replace('x*', '-'), 'aa' | regex_replace('a??', '-')] }}
    octal: {{ 'a' | regex_replace('(a)', '\\101\\060\\1\\.') | json }}
    safe: {{ ['<a>' | safe | regex_replace('(<a)', '\\1&'), '<a>' | safe | regex_replace('a', '&')] | json }}
safe-text-in-formats-and-paths:
  about: Text that is marked safe escapes what is formatted into it, and a part of such a path stays marked.
  sls: |
    {% set pattern = '{a} {b:>3} {c}' | safe %}{% set fields = {'a': ['<'], 'b': '<', 'c': '<' | safe} %}
    formats: {{ [pattern.format(**fields), pattern.format_map(fields)] | json }}
    path: {{ (salt.file.basename('a/b' | safe) + '<') | json }}
patterns-that-python-refuses:
  about: Other dialects of regular expressions allow these.
  refused: template-runtime
  sls: "a: {{ 'ab' | regex_replace(grains.pattern, grains.get('with', '')) }}"
  minions:
    - {id: a, grains: {pattern: '(?<name>a)'}}
    - {id: b, grains: {pattern: '(?<=a|bc)b'}}
    - {id: c, grains: {pattern: '(?<=a+)b'}}
    - {id: d, grains: {pattern: 'a(?i)B'}}
    - {id: e, grains: {pattern: '\x{61}'}}
    - {id: f, grains: {pattern: 'z', with: '\1'}}
parts-of-a-joined-path:
  about: A later part cannot lead out of the first.
  sls: |
    paths: {{ ['/a/b' | path_join('../../c', '..'), '/a' | path_join('x/../../c'), 'a' | path_join('b\\c')] | json }}
binary-and-its-padding:
  about: Python stops at the first complete padding, and needs it.
  files:
    pillar/top.sls: "base: {'*': [{{ grains.id }}]}"
    pillar/a.sls: "a: !!binary QQ==QkM=\nb: !!binary QUI\nc: !!binary 'QU JD'\n"
    pillar/b.sls: "a: !!binary |\n  QUI\n"
  minions: [{id: a}, {id: b, refused: data-syntax}]

# ---- Dates
deserialized-dates:
  about: Salt's serializer reads dates, which compare, format and print as Python's do.
  sls: |
    {% set d = salt.slsutil.deserialize('yaml', '{day: 2031-04-05, same: 2031-04-05, plain: 2031-4-5 6:07:08.25, east: 2031-04-05T06:07:08+5:30, utc: 2031-04-05T00:37:08Z, text: "2031-04-05"}') %}
    printed: {{ d.values() | map('string') | list | json }}
    parts: {{ [d.day.year, d.day.weekday(), d.plain.microsecond, d.day.hour is defined, d.day is string, d.text is string] | json }}
    formats: {{ [d.east.isoformat(), d.east.strftime('%H %z %Z %%z'), d.plain | strftime('%d.%m.'), d.utc.date() | string] | json }}
    compared: {{ [d.day == d.same, d.day == d.text, d.east == d.utc, d.day > d.same, [d.day, d.same] | unique | length] | json }}
    as_yaml: {{ [d | yaml, d | yaml(false), salt.slsutil.serialize('yaml', [d.day])] | json }}
deserialized-date-in-json:
  about: JSON has no dates.
  refused: template-runtime
  sls: "a: {{ salt.slsutil.deserialize('yaml', 'a: 2031-04-05') | json }}"

# ---- Classes of dicts
rendered-mappings-are-ordered:
  about: The `yaml` renderer makes an `OrderedDict`, which the `yaml` filter does not sort and the serializer does.
  sls: |
    include: [user: {defaults: {given: {z: 1, a: [{y: 1, b: 2}]}}}]
    rendered: {{ salt.slsutil.renderer(string='{b: 1, a: 2}') | yaml }}
  files:
    pillar/user.sls: |
      given: {{ given | yaml }}
      texts: {{ [given | string, salt.slsutil.serialize('yaml', given)] | json }}
aggregated-dicts-aggregate-again:
  about: What `aggregate` has merged, and what yamlex has tagged, is joined by a later such merge.
  sls: |
    {% set merge = salt.slsutil.merge %}
    {% set one, two = merge({'a': 1}, {}, 'aggregate'), merge({'b': 2}, {}, 'aggregate') %}
    {% set tagged = salt.slsutil.renderer(string='{k: !aggregate [1], l: !aggregate [2]}', default_renderer='yamlex') %}
    dicts: {{ merge({'k': one, 'plain': {'a': 1}}, {'k': two, 'plain': {'b': 2}}, 'aggregate') | tojson }}
    lists: {{ merge({'k': tagged.k}, {'k': tagged.l}, 'aggregate') | tojson }}

# ---- Includes
changed-defaults-travel:
  about: A change to `defaults` reaches the next match of a glob and a nested include, but not a new entry.
  sls: |
    include:
      - 'part*': {defaults: {seen: {files: []}, slspath: chosen}}
      - last: {defaults: {seen: {files: []}}}
  files:
    pillar/part1.sls: "{% do seen.files.append(1) %}\ninclude: [nested]\none: {{ [seen.files, slspath] }}"
    pillar/nested.sls: "{% do seen.update({'nested': true}) %}\nnested: {{ seen }}"
    pillar/part2.sls: "two: {{ seen }}"
    pillar/last.sls: "last: {{ seen }}"
defaults-choose-the-folder-of-imports:
  about: A relative import starts from the `tpldir` in `defaults`.
  sls: "include: [app: {defaults: {tpldir: shop}}]"
  files:
    pillar/app.sls: "{% from './map.jinja' import port %}port: {{ port }}"
    pillar/shop/map.jinja: "{% set port = 81 %}"

# ---- Environments and options
environment-that-is-a-number:
  about: An unquoted `1.0` is not the environment `'1.0'`.
  files:
    master.yaml: "pillar_roots: {'1.0': ['@ROOT@/pillar']}"
    pillar/top.sls: "1.0: {'web*': [main]}"
    pillar/main.sls: "a: 1"
  minions: [{id: web1, refused: target}, {id: web1, pillarenv: '1.0'}, {id: db1}]
functions-see-the-minions-options:
  about: The id and the environments are the minion's, also for `salt://`. A template's changes to `opts` are not seen.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      file_roots: {base: ['@ROOT@/base'], dev: ['@ROOT@/dev']}
    base/motd: base
    dev/motd: dev
  sls: |
    {% do opts.update({'own': 1}) %}
    {% for name in ['id', 'minion_id', 'saltenv', 'state_top', 'own', 'grains:id'] %}
    '{{ name }}': {{ salt.config.get(name) | json }}
    {% endfor %}
    motd: {{ salt.cp.get_file_str('salt://motd') }}
    matches: {{ salt.match.glob('web*') }}
    host: {{ [opts.conf_file, opts.user is string] }}
  minions: [{id: web1}, {id: db1, saltenv: dev}]
whitelisted-functions:
  about: "`whitelist_modules` may name single functions."
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\nwhitelist_modules: [grains.get, test, hashutil, hashutil.md5_digest]\n"
  sls: "has: {{ ['grains.get' in salt, 'grains.ls' in salt, 'test.ping' in salt, salt['grains.get']('id'), salt.grains is defined, salt.hashutil.md5_digest is defined, 'hashutil.digest' in salt] }}"
git-changes-grains-for-later-entries:
  about: Later external pillars see a git remote's changes to `grains`. Functions do not.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar:
        - git: ['master file://@ROOT@/repos/a']
        - git: ['master file://@ROOT@/repos/b']
        - stack: '@ROOT@/stack/stack.cfg'
    stack/stack.cfg: seen.yml
    stack/seen.yml: "stack: {{ [__grains__.get('role'), __salt__['grains.get']('role')] | tojson }}"
  sls: &reads-the-role "sls: {{ [grains.get('role'), salt.grains.get('role')] | json }}"
  repos: &set-and-read-the-role
    a: {master: {top.sls: "base: {'*': [a]}", a.sls: "{% do grains.update({'role': 'db'}) %}a: 1"}}
    b: {master: {top.sls: "base: {'*': [b]}", b.sls: "b: {{ grains.get('role') }}"}}
git-does-not-change-grains-for-sls-files:
  about: Under `ext_pillar_first`, the SLS files still get the grains as they were.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar: [git: ['master file://@ROOT@/repos/a'], git: ['master file://@ROOT@/repos/b']]
  sls: *reads-the-role
  repos: *set-and-read-the-role
