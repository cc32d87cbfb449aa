# Rules that are seldom met, across all parts of a compile.
# Where a case has a minion named `ok`, that one succeeds and each other id picks one mistake.

# ---- Aliases in loaded data
loaded-aliases-are-copies:
  about: In loaded YAML each alias is a copy, so changing one place leaves the others alone.
  files:
    pillar/defaults.yaml: |
      common: &common {port: 80, packages: [curl]}
      web: *common
      db: {<<: *common}
  sls: |
    {% import_yaml 'defaults.yaml' as defaults %}
    {% do defaults.web.update({'port': 443}) %}
    {% do defaults.db.packages.append('psql') %}
    settings: {{ defaults | tojson }}
loaded-aliases-dump-without-anchors:
  about: The `yaml` filter finds nothing shared in loaded data, so two dumps have no anchors to clash.
  sls: |
    {% load_yaml as sites %}
    east: &site {ntp: pool}
    west: *site
    {% endload %}
    first: {{ sites | yaml }}
    second: {{ sites | yaml }}
loaded-binary-is-text:
  about: Loading decodes binary values as UTF-8.
  sls: |
    {% load_yaml as data %}word: !!binary c2FsdA=={% endload %}
    word: {{ data.word }}

# ---- Whitespace
raw-keeps-its-first-newline:
  about: "`trim_blocks` leaves the newline after `raw`."
  sls: |
    #jinja2: {"trim_blocks": true}
    template: |
      first{% raw %}
      {{ second }}{% endraw +%}
      third
line-statements-take-blank-lines:
  about: A line statement swallows the blank lines after it.
  sls: |
    #jinja2: {"line_statement_prefix": "%"}
    motd: |
      first
    % if true

      second
    % endif

      third
whitespace-signs:
  about: A minus strips beside comments and `raw` too, and a plus switches the options off.
  sls: |
    #jinja2: {"trim_blocks": true, "lstrip_blocks": true}
    {% set text %}
    a {#- gone -#} b
      {%+ if true +%}
      {# gone #}
    c {%- raw -%} {{ d }} {%- endraw -%} e
      {% endif %}
    {% endset %}
    text: {{ text | tojson }}

# ---- The language
operator-precedence:
  about: Powers bind from the left and after a minus, `~` binds tighter than `+`, and a test takes a bare argument.
  sls: |
    values: {{ [2 ** 3 ** 2, -2 ** 2, 2 * 3 ~ 4, -1 | abs, not 1 in [1], 6 is divisibleby 3, [[7]].0.0] | tojson }}
unknown-filter-in-dead-branch:
  about: An unknown filter or test under `if` is an error only when it is reached.
  sls: |
    {% if false %}{{ 1 | nothing }}{{ 1 is nothing }}{% endif %}
    value: {{ 1 if true else 1 | nothing }}
generators-run-once:
  about: What a generator has given is gone.
  sls: |
    {% set numbers = ['1', '2', '3'] | map('int') %}
    first: {{ numbers | first }}
    rest: {{ numbers | list }}
    again: {{ numbers | list }}
methods-take-no-keywords:
  about: Most of Python's own methods take arguments by position only; `split` is an exception.
  minions: [{id: ok}, {id: get, refused: template-runtime}, {id: pop, refused: template-runtime}, {id: setdefault, refused: template-runtime}, {id: replace, refused: template-runtime}, {id: strip, refused: template-runtime}]
  sls: |
    {% if grains.id == 'get' %}# {{ grains.get('role', default='web') }}
    {% elif grains.id == 'pop' %}# {{ {}.pop('a', default=1) }}
    {% elif grains.id == 'setdefault' %}# {{ {}.setdefault('a', default=1) }}
    {% elif grains.id == 'replace' %}# {{ 'aa'.replace('a', 'b', count=1) }}
    {% elif grains.id == 'strip' %}# {{ 'a'.strip(chars='a') }}
    {% endif %}
    parts: {{ 'a.b.c'.split(sep='.', maxsplit=1) }}
number-literals-refused:
  about: A whole number has no leading zero, and a float has digits after its point.
  minions: [{id: ok}, {id: zero, refused: template-syntax}, {id: point, refused: template-syntax}]
  files:
    pillar/top.sls: "base: {'*': [{{ grains.id }}]}"
    pillar/ok.sls: "numbers: {{ [0o644, 0x1f, 1_000, 00] }}"
    pillar/zero.sls: "mode: {{ 0644 }}"
    pillar/point.sls: "share: {{ 1. }}"
encode-with-error-handler:
  about: "`encode` can drop or replace the characters that an encoding lacks."
  sls: |
    names: {{ ['café'.encode('ascii', 'ignore').decode(), 'café'.encode('ascii', 'replace').decode()] }}
toml-table-keeps-its-first-place:
  about: A table stands where it was first named, even if only as the parent of another.
  sls: |
    #!toml
    [server.tls]
    port = 443
    [client]
    retries = 3
    [server]
    name = "web"

# ---- Includes, targets and configuration
include-defaults-reserved-names:
  about: Salt passes `defaults` as keywords, so the names of its own parameters are refused.
  minions: [{id: ok}, {id: template, refused: data-shape}, {id: default, refused: data-shape}, {id: whitelist, refused: data-shape}, {id: blacklist, refused: data-shape}, {id: renderers, refused: data-shape}]
  files:
    pillar/part.sls: "part: true"
  sls: |
    include:
      - part: {defaults: { {{ grains.id }}: 1 }}
sls-name-with-leading-separator:
  about: In a top file, a dot or a slash before an SLS name is ignored.
  files:
    pillar/top.sls: "base: {'*': [.users, /packages]}"
    pillar/users.sls: "users: true"
    pillar/packages/init.sls: "packages: true"
grain-targets-in-nested-data:
  about: A target may name a key, an index or any value, and ignores the case of values.
  minions: [{id: web1, grains: {os: Ubuntu, rack: null, roles: [web, DB], disks: [{sda: ssd}], none: []}}]
  files:
    pillar/top.sls: |
      base:
        'G@roles:db and G@roles:0:web and G@disks:sda and G@disks:sda:ssd and G@rack:None and G@*:ubuntu': [hit]
        'G@OS:Ubuntu or G@o*:Ubuntu or G@none:* or G@roles:1:web': [miss]
    pillar/hit.sls: "hit: true"
    pillar/miss.sls: "miss: true"
environment-without-roots:
  about: An environment left empty in `pillar_roots` does no harm to the others.
  files:
    master.yaml: |
      pillar_roots:
        base: ['@ROOT@/pillar']
        dev:
  sls: |
    port: 80
environment-option:
  about: "`environment` is the old name of the option `saltenv`."
  files:
    master.yaml: |
      pillar_roots: {__env__: ['@ROOT@/__env__']}
      environment: dev
    base/top.sls: "base: {'*': [main]}"
    base/main.sls: "from: base"
    dev/top.sls: "dev: {'*': [main]}"
    dev/main.sls: "from: dev"
drop-ins-merge-with-each-other:
  about: Files in `master.d` merge deeply among themselves, and then replace the main file's option.
  minions: [{id: web1}]
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      nodegroups: {a: web1}
    master.d/b.conf: "nodegroups: {b: web1}"
    master.d/c.conf: "nodegroups: {c: web1}"
    pillar/top.sls: "base: {N@a: [a], N@b: [b], N@c: [c]}"
    pillar/a.sls: "a: true"
    pillar/b.sls: "b: true"
    pillar/c.sls: "c: true"
command-locale:
  about: "`cmd_yaml` runs its command with the C locale, so sorting and dates do not vary with the master's."
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar: [{cmd_yaml: 'echo "locale: [$LC_COLLATE, $LC_TIME, $LC_NUMERIC, $LC_CTYPE]"'}]
  sls: |
    port: 80

git-remotes-see-changed-grains:
  about: A change to the grains in the local tree, or in an earlier remote, reaches later remotes.
  sls: "{% do grains.update(local=1) %}in_git: {{ '__git_pillar' in opts }}\n"
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar:
        - git: ['master file://@ROOT@/repos/one', 'master file://@ROOT@/repos/two']
  repos:
    one:
      master:
        top.sls: "base: {'*': [one]}\n"
        one.sls: "{% do grains.update(earlier=2) %}one: {{ [grains.get('local'), opts['__git_pillar']] }}\n"
    two:
      master:
        top.sls: "base: {'*': [two]}\n"
        two.sls: "two: {{ [grains.get('local'), grains.get('earlier')] }}\n"
