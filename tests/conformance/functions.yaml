# Functions, filters and renderers beyond those that the other suites sample.
# Where a case has a minion named `ok`, that one succeeds and each other id picks one mistake.

# ---- Asking whether a function exists
functions-that-need-python-exist:
  about: Asking needs no Python, and some modules load only for some grains.
  sls: |
    always: {{ ['mine.get' in salt, 'sdb.get' in salt, salt.saltutil.runner is defined, salt['cmd.script'] is callable] }}
    never: {{ ['vault.read_secret' in salt, salt.vault is defined, salt.mine.nothing is defined, 'grains' in salt] }}
    by_grains: {{ ['pkg.version' in salt, 'user.info' in salt] }}
    get: {{ [salt.get('no.such') is none, salt.get('no.such', 3), salt.get('test.echo')('x')] }}
  minions:
    - {id: bare}
    - {id: debian, grains: {kernel: Linux, os: Debian, os_family: Debian, osarch: amd64, osrelease: '12'}}
own-functions-exist:
  about: A site's own function exists, under its virtual name.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      extension_modules: '@ROOT@/ext'
    ext/modules/plain.py: "def one():\n    return 1\ndef _hidden():\n    return 2\n"
    ext/modules/named_mod.py: "__virtualname__ = 'named'\ndef __virtual__():\n    return __virtualname__\ndef two():\n    return 2\n"
  sls: |
    v: {{ ['plain.one' in salt, 'plain._hidden' in salt, 'named.two' in salt, 'named_mod.two' in salt, salt.plain is defined] }}
disabled-modules:
  about: "`disable_modules` takes a module away."
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\ndisable_modules: [cmdmod, environ]\n"
  sls: |
    v: {{ ['cmd.run' in salt, 'environ.get' in salt, 'grains.get' in salt] }}

# ---- Options
pillar-option:
  about: The option `pillar` lies under every pillar, and templates see it.
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\npillar: {site: {zone: a, rack: 1}, own: 1}\n"
  sls: |
    site: {rack: 2}
    seen: {{ pillar.site.zone }}
pillar-opts:
  about: "`pillar_opts` puts the master's options under `master`."
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\npillar_opts: true\nsite: north\n"
  sls: "a: 1\n"
  minions: [{id: a, key: 'master:site'}, {id: a, key: 'master:id'}, {id: a, key: 'master:saltversion'}, {id: a, key: 'master:grains', refused: {3006: no-such-key, 3007: no-such-key}}]
config-fallbacks:
  about: Salt's built-in values come last, and functions see the options as the master has them.
  files:
    master.yaml: "pillar_roots: {dev: ['@ROOT@/pillar']}\nldap.port: 636\nboth: {a: 1, l: [1]}\n"
    pillar/top.sls: "dev: {'*': [main]}"
  sls: |
    built_in: {{ [salt.config.get('redis.port'), salt.config.get('virt:tunnel'), salt.config.option('ldap.port'), salt.config.option('ldap.port', omit_all=true)] }}
    raw: {{ [salt.config.get('pillarenv'), salt.config.get('minion_id', 'unset'), salt.config.get('grains:os'), salt.config.get('state_top')] | tojson }}
    merged: {{ [salt.config.get('both', merge='recurse'), salt.config.get('both', merge='overwrite'), salt.config.get('both/l/0', delimiter='/')] }}
    wildcard: {{ [salt.config.option('ldap.[ps]*', wildcard=true), salt.config.option('zz*', wildcard=true)] }}
  minions: [{id: a, pillarenv: dev, grains: {os: Debian, both: {b: 2, l: [2]}}}]

# ---- The pillar's own functions
second-pillar-of-another-environment:
  about: Naming an environment compiles it for this minion.
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar'], shared: ['@ROOT@/shared']}\nid: control\n"
    shared/top.sls: "shared: {web1: [common]}"
    shared/common.sls: "dns: [{{ grains.site }}]"
  sls: |
    get: {{ salt.pillar.get('dns:0', pillarenv='shared') }}
    item: {{ salt.pillar.item('dns', 'absent', pillarenv='shared') }}
    ls: {{ salt.pillar.ls(pillarenv='shared') }}
  minions: [{id: web1, pillarenv: base, grains: {site: north}}]
pillar-file-exists:
  about: Every environment is searched, unless one is named.
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar'], dev: ['@ROOT@/de*']}\n"
    dev/only/here.txt: ""
  sls: |
    {% set exists = salt.pillar.file_exists %}
    v: {{ [exists('only/here.txt'), exists('only/here.txt', 'base'), exists('only/here.txt', saltenv='dev'), exists('only'), exists('top.sls', 'no')] }}
paths-into-a-git-remote:
  about: Paths built from `pillar_roots` and `tplpath` lead into the remote's files.
  files:
    master.yaml: "pillar_roots: {}\next_pillar:\n  - git: ['master file://@ROOT@/repos/site']\n"
  repos:
    site:
      master:
        top.sls: "base: {'*': [app]}"
        keys/a.pub: "key a\n"
        keys/b.pub: "key b\n"
        data.sls: "n: {{ 1 + 1 }}"
        app/init.sls: |
          {% set root = opts.pillar_roots[saltenv][0] %}
          exists: {{ [salt.pillar.file_exists('keys/a.pub'), salt.pillar.file_exists('no'), salt.file.directory_exists(root ~ '/keys')] }}
          read: {{ salt.file.read(salt.file.dirname(tplpath) ~ '/../keys/b.pub') | tojson }}
          found: {{ salt.file.find(root ~ '/keys', name='*.pub', print='name') }}
          globbed: {{ salt.file.path_exists_glob(root ~ '/k*/a.*') }}
          listed: {{ salt.file.readdir(root ~ '/keys') | sort }}
          joined: {{ salt.file.file_exists(root | path_join('keys', 'a.pub')) }}
          rendered: {{ salt.slsutil.renderer(root ~ '/data.sls') }}

# ---- Files
file-functions:
  about: Links, globs, digests and text searches.
  files:
    data/a.txt: "one two\n"
    data/sub/deep/b.TXT: ""
    data/link: {symlink: sub}
    data/dangling: {symlink: nowhere}
  sls: |
    {% set d = '@ROOT@/data/' %}
    links: {{ [salt.file.is_link(d ~ 'link'), salt.file.is_link(d ~ 'dangling'), salt.file.is_link(d ~ 'sub'), salt.file.is_link(d ~ 'no')] }}
    globs: {{ [salt.file.path_exists_glob(d ~ '*.txt'), salt.file.path_exists_glob(d ~ '*/deep/b.*'), salt.file.path_exists_glob(d ~ 'x*')] }}
    odd: {{ [salt.file.file_exists(d ~ 'a.txt/'), salt.file.file_exists(''), salt.file.file_exists(d ~ 'link/../a.txt'), salt.file.file_exists(d ~ 'x' * 300)] }}
    hashes: {{ [salt.file.get_hash(d ~ 'a.txt', 'sha3_256'), salt.file.get_sum(d ~ 'a.txt', 'blake2s'), salt.file.get_sum(d ~ 'no')] }}
    contains: {{ [salt.file.contains(d ~ 'a.txt', ' two '), salt.file.contains(d ~ 'a.txt', 3), salt.file.contains(d ~ 'no', '')] }}
    all: {{ salt.file.find(d) }}
    by_glob: {{ salt.file.find(d ~ 's*', iregex='B\\.', print='name,path') }}
    by_depth: {{ salt.file.find(d, type='d', mindepth=1, maxdepth=1) }}
    mistake: {{ salt.file.find(d, name='') | tojson }}
    list_files: {{ (d ~ 'sub') | list_files | sort }}
served-files:
  about: "`salt://` names, listings and formulas' defaults come from `file_roots`, the first root winning."
  files:
    master.yaml: &states |
      pillar_roots: {base: ['@ROOT@/pillar']}
      file_roots: {base: ['@ROOT@/states', '@ROOT@/more'], dev: ['@ROOT@/dev']}
      id: control
    states/ntp/defaults.yaml: "servers: [a, b]\nmode: 0644\n"
    states/ntp/files/conf: "first"
    more/ntp/files/conf: "second"
    more/ssh/defaults.json: '{"port": 22}'
    dev/motd: "in dev"
  sls: |
    text: {{ [salt.cp.get_file_str('salt://ntp/files/conf'), salt.cp.get_file_str('salt://motd', 'dev'), salt.cp.get_file_str('salt://motd?saltenv=dev')] }}
    url: {{ [salt.cp.get_url('salt://ntp/files/conf', none), salt.cp.get_url('file://@ROOT@/dev/motd', dest=none)] }}
    cached: {{ [salt.file.read(salt.cp.cache_file('salt://ntp/files/conf')), salt.cp.cache_file('salt://no'), salt.cp.cache_file('@ROOT@/dev/motd')] }}
    listed: {{ [salt.cp.list_master(), salt.cp.list_master(prefix='ntp/f'), salt.cp.list_master_dirs(), salt.cp.list_master('dev')] }}
    defaults: {{ [salt.defaults.get('ntp:servers:1'), salt.defaults.get('ntp'), salt.defaults.get('ssh:port'), salt.defaults.get('ssh:no', 5), salt.defaults.get('no:x')] }}
    exists: {{ [salt.slsutil.file_exists('ntp/files/conf'), salt.slsutil.dir_exists('ntp/files'), salt.slsutil.path_exists('ntp/'), salt.slsutil.file_exists('motd', 'dev')] }}
    found: {{ salt.slsutil.findup('ntp/files', ['map.jinja', 'defaults.yaml']) }}
    {% if grains.id == 'relative' %}v: {{ salt.cp.get_file_str('motd') }}{% endif %}
    {% if grains.id == 'absent' %}v: {{ salt.cp.get_file_str('@ROOT@/no') }}{% endif %}
    {% if grains.id == 'findup' %}v: {{ salt.slsutil.findup('ntp', 'no') }}{% endif %}
  minions: [{id: ok}, {id: relative, refused: template-runtime}, {id: absent}, {id: findup, refused: missing-file}]
renderer-function-context:
  about: What `slsutil.renderer` renders has the master's options, and imports from `file_roots`.
  files:
    master.yaml: *states
    states/lib.jinja: "{% set origin = 'states' %}"
    pillar/lib.jinja: "{% set origin = 'pillar' %}"
    states/data/site.sls: |
      {% from 'lib.jinja' import origin %}
      seen: {{ [origin, opts.id, grains.id, saltenv, sls, pillar, tplfile, tpldir, extra | default('unset')] }}
    empty.sls: "\n"
  sls: |
    by_url: {{ salt.slsutil.renderer('salt://data/site.sls') }}
    by_path: {{ salt.slsutil.renderer('@ROOT@/states/data/site.sls', context={'extra': 1}) }}
    missing: {{ [salt.slsutil.renderer('salt://no.sls'), salt.slsutil.renderer('@ROOT@/empty.sls')] }}
    scalar: {{ salt.slsutil.renderer(string='word', default_renderer='yaml') }}
    {% macro twice(n) %}{{ n * 2 }}{% endmacro %}{% set log = [] %}
    objects: {{ salt.slsutil.renderer(string='{% do log.append(1) %}n: {{ twice(2) }}', twice=twice, log=log) }}
    changed: {{ log }}
    {% if grains.id == 'broken' %}v: {{ salt.slsutil.renderer(string='{{ nothing }}') }}{% endif %}
    {% if grains.id == 'both' %}v: {{ salt.slsutil.renderer('/a', 'b') }}{% endif %}
  minions: [{id: ok}, {id: broken, refused: undefined-name}, {id: both, refused: template-runtime}]
renderer-function-and-the-pillar:
  about: Under `ext_pillar_first` its functions see the pillar.
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\next_pillar_first: true\next_pillar: [cmd_yaml: 'echo role: db']\n"
  sls: |
    v: {{ salt.slsutil.renderer(string="seen: {{ [pillar.get('role', 'unset'), salt.pillar.get('role', 'unset')] }}") }}
serializers:
  about: The YAML serializer is PyYAML's own, without Salt's changes.
  sls: |
    loaded: {{ salt.slsutil.deserialize('yaml', '{mode: 0644, a: 1, a: 2}') }}
    toml: {{ salt.slsutil.deserialize('toml', 'a = 1\n[b]\nc = "x"') }}
    dumped: {{ [salt.slsutil.serialize('yaml', {'b': 'é', 'a': 'x'}), salt.slsutil.serialize('yaml', {'b': 'é', 'a': 1}, allow_unicode=true, sort_keys=false)] | tojson }}
    json: {{ [salt.slsutil.serialize('json', {'b': 'é', 'a': [1]}, indent=1, sort_keys=true), salt.slsutil.serialize('yaml', 'word')] | tojson }}
    aggregate: {{ salt.slsutil.merge({'a': {'x': 1}, 'b': 1}, {'a': {'y': 2} }, 'aggregate') | tojson }}

# ---- Commands
cmd-words:
  about: Without a shell, a line is split by quotes alone.
  sls: |
    v: {{ salt.cmd.run('printf [%s] a#b #c "d\\$e\\"" \'\' f\\ g') | tojson }}
    {% if grains.id == 'open' %}w: {{ salt.cmd.run('echo "a') }}{% endif %}
  minions: [{id: ok}, {id: open, refused: template-runtime}]
cmd-more-options:
  about: Options for the environment, the output and the exit status.
  sls: |
    clean: {{ salt.cmd.run('/usr/bin/env', clean_env=true, env=[{'A': 1}, {'B': none}]).split() | reject('match', 'L') | sort }}
    path: {{ salt.cmd.shell('echo ${PATH%%:*}', prepend_path='/opt/x') }}
    raw: {{ [salt.cmd.run('echo a', rstrip=false), salt.cmd.run('echo a', hide_output=true), salt.cmd.run('cat', stdin='a\\nb'), salt.cmd.run('cat', stdin=5)] | tojson }}
    codes: {{ [salt.cmd.retcode('false', success_retcodes=[1]), salt.cmd.retcode('kill -9 $$', python_shell=true), salt.cmd.retcode('false', ignore_retcode=true)] }}
    apart: {{ [salt.cmd.shell('echo a >&2', redirect_stderr=false), salt.cmd.run_all('echo a >&2', python_shell=true, redirect_stderr=true).stdout] }}
    shell: {{ salt.cmd.shell('echo $0', shell='/bin/sh', output_loglevel='quiet', timeout=30) }}
    binary: {{ salt.cmd.shell("printf 'a\\377'") | tojson }}
    which: {{ [salt.cmd.which('no-such-program'), salt.cmd.has_exec('sh'), ('sh' | which).endswith('/sh'), '/bin/sh' | which] | tojson }}
    {% if grains.id == 'raise' %}v: {{ salt.cmd.run('false', raise_err=true) }}{% endif %}
    {% if grains.id == 'cwd' %}v: {{ salt.cmd.run('true', cwd='data') }}{% endif %}
  minions: [{id: ok}, {id: raise, refused: command-failed}, {id: cwd, refused: template-runtime}]
cmd-writes-then-file-reads:
  about: A template reads what its own command has just written.
  sls: |
    {% set path = '@ROOT@/made-' ~ grains.id %}
    before: {{ salt.file.file_exists(path) }}
    {% do salt.cmd.shell('echo made > ' ~ path) %}
    after: {{ [salt.file.file_exists(path), salt.file.read(path).strip()] }}

# ---- Chance, the clock and the host
shapes-of-chance:
  about: What chance gives has a known shape.
  sls: |
    lengths: {{ [salt.random.get_str() | length, salt.random.get_str('7') | length, 12 | random_str | length, 99 | random_hash | length, 9 | rand_str('sha1') | length] }}
    alphabets: {{ [salt.random.get_str(5, 'x'), salt.random.get_str(40, punctuation=false).isalnum(), salt.random.get_str(9, lowercase=false, uppercase=false, punctuation=false).isdigit()] }}
    picks: {{ [['only'] | random, [] | random | default('none'), [3, 1, 2] | random_shuffle | sort, salt.random.sample([5, 5], 1), salt.random.rand_int(4, 4)] }}
    mac: {{ ('02:00:00' | gen_mac) is match('02:00:00(:[0-9A-F]{2}){3}$') }}
    seeded: {{ [salt.random.rand_int(1, 100, 'x'), salt.random.seed(10, 42), salt.random.shuffle([1, 2, 3, 4], 'x')] }}
shapes-of-the-clock:
  about: The clock is read by None, by words and by `status.time`.
  sls: |
    now: {{ [none | strftime('%Y') | int > 2024, 'now' | strftime is match('\\d{4}-\\d\\d-\\d\\d$'), salt.status.time('%s') | int > 1700000000] }}
    words: {{ ['today' | strftime('%T'), 'tomorrow' | strftime > 'yesterday' | strftime, '+1 year' | strftime('%Y') | int - 'now' | strftime('%Y') | int] }}
    default: {{ salt.status.time() is match('\\w+day, \\d\\d\\. \\w+ \\d{4} \\d\\d:\\d\\d[AP]M$') }}
the-host:
  about: Users, names and routes that every Linux host has.
  sls: |
    uid: {{ ['root' | get_uid, 'no-such-user' | get_uid] | tojson }}
    resolved: {{ ['127.0.0.1' | dns_check(9), salt.network.get_hostname() is string] }}
    routes: {{ salt.network.default_route('inet') | rejectattr('destination', 'eq', '0.0.0.0') | list }}
  minions: [{id: ok, grains: {kernel: Linux}}, {id: no-kernel, refused: template-runtime}]

# ---- Matching
match-ifelse-and-types:
  about: "`match.ifelse` takes targets and booleans; `filter_by` takes any matcher."
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\nnodegroups: {debian: 'G@os:Debian'}\n"
  sls: |
    ifelse: {{ [salt.match.ifelse('db*', 1, 'web*', 2, 3, minion_id=grains.id), salt.match.ifelse(false, 1, true, 2, 3), salt.match.ifelse('G@os:x', 1, 4)] }}
    by_grain: {{ salt.match.filter_by({'os:Rocky': 1, 'os:Deb*': 2}, 'grain') }}
    by_list: {{ salt.match.filter_by({'a,web1': 1}, 'list_', grains.id) }}
    odd: {{ [salt.match.compound('N@debian'), salt.match.compound(['G@os:Debian', 'and', 'G@os:D*']), salt.match.pcre('(', 'a'), salt.match.glob(5, 'a'), salt.match.ipcidr('x')] }}
  minions: [{id: web1, grains: {os: Debian}}]

# ---- Filters
more-filters:
  about: The rarer filters and methods.
  sls: |
    {% set table = ['+---+----+', '| id | n |', '+---+----+', '| a | 1.5 |', '| b | x |'] %}
    mysql: {{ table | mysql_to_dict('id') }}
    mac: {{ ('aa:bb:0c:00:11:22' | mac_str_to_bytes).hex() }}
    encoded: {{ {'a': ['é', (1,)]} | json_encode_dict | string | tojson }}
    attributes: {{ {'a': '<', 'b': none, 'c': 1} | xmlattr | tojson }}
    links: {{ 'at www.example.org, or (https://example.com/a_(b)).' | urlize | tojson }}
    pretty: {{ {'k': ['x' * 40, 'y' * 40], 'a': 'some words ' * 9} | pprint | tojson }}
    translated: {{ 'a-b.c'.translate(''.maketrans('-', '_', '.')) }}
    {% set s = ['a', 'b'] | select | unique %}{% do s.add('c') %}{% do s.discard('a') %}
    sets: {{ [s | sort, s.issubset('abc'), s.intersection(['b']) | list, 2.0.is_integer(), (255).bit_length()] }}
    signed: {{ salt.hashutil.github_signature('m', 'k', 'sha256=' ~ 'm' | hmac_compute('k')) }}

# ---- Pipelines
pipelines:
  about: Text may pass through several renderers; data only through gpg.
  files:
    pillar/top.sls: "base: {'*': [{{ grains.id }}]}"
    pillar/twice.sls: "#!jinja|jinja|yaml\nv: {{ '{{ 1 + 1 }}' }}\n"
    pillar/spaced.sls: "#! jinja | yaml | gpg \nv: {{ 1 }}\n"
    pillar/old.sls: "#!json_jinja\n{\"v\": {{ 1 }}}\n"
    pillar/gpg_first.sls: "#!gpg|yaml\nv: no keyring needed\n"
    pillar/gpg_jinja.sls: "#!gpg|jinja -s|yaml\nv: {{ 1 }}\n"
    pillar/gpg_no_flag.sls: "#!gpg|jinja|yaml\nv: {{ 1 }}\n"
    pillar/yaml_twice.sls: "#!yaml|yaml\n'v: 1'\n"
    pillar/backwards.sls: "#!yaml|jinja\nv: 1\n"
    pillar/option.sls: "#!jinja -x|yaml\nv: 1\n"
    pillar/text.sls: "#!jinja\nv: 1\n"
  minions: [{id: twice}, {id: spaced}, {id: old}, {id: gpg_first}, {id: gpg_jinja}, {id: gpg_no_flag, refused: render-pipe}, {id: yaml_twice}, {id: backwards, refused: render-pipe}, {id: option, refused: render-pipe}, {id: text, refused: render-pipe}]

# ---- External pillars
stack-has-plain-jinja:
  about: A stack has Jinja's own `unique`, `min` and `tojson`, Salt's serializers, and no more.
  files:
    master.yaml: &stack "pillar_roots: {}\nid: control\next_pillar: [stack: '@ROOT@/stack/stack.cfg']\n"
    stack/stack.cfg: "{{ minion_id }}.yml\n"
    stack/data.yaml: "k: [1]\n"
    stack/ok.yml: |
      {% import_yaml 'data.yaml' as data %}
      unique: {{ ['a', 'A', 'b'] | unique | list }}
      extremes: {{ [['a', 'B'] | max, [{'n': 2}, {'n': 1}] | min(attribute='n'), [] | min | default('none')] }}
      json: '{{ {'b': 1, 'a': 2} | tojson }}'
      data: {{ data | yaml }}
      names: {{ [__opts__.id, __opts__.minion_id, pillarenv, ymlpath, __stack__.cfg_path, grains is defined, salt is defined] | json }}
      last: |
        no final newline
    stack/filter.yml: "v: {{ 'a' | md5 }}\n"
    stack/break.yml: "{% for i in [1] %}{% break %}{% endfor %}\n"
    stack/deep.yml: "v: {{ no.such }}\n"
  minions: [{id: ok}, {id: filter, refused: undefined-name}, {id: break, refused: template-syntax}, {id: deep, refused: undefined-name}]
stack-changed-in-place:
  about: A stack's file may change `stack` and `pillar`, and an alias changes with its anchor.
  sls: "users: [a]\n"
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\next_pillar: [stack: '@ROOT@/stack/stack.cfg']\n"
    stack/stack.cfg: "1.yml\n2.yml\n"
    stack/1.yml: "list: [1]\none: &x {k: 1}\ntwo: *x\n"
    stack/2.yml: "{% do stack.list.append(2) %}{% do pillar.users.append('b') %}two: {l: 2}\n"
stack-odd-lines:
  about: A line may be absolute or hold `..`, but must name a file inside the config's folder.
  files:
    master.yaml: *stack
    stack/stack.cfg: "{{ __grains__.line }}\n"
    stack/sub/a.yml: "a: 1\n"
    stack/sub/.hidden.yml: "hidden: 1\n"
    stack/list.yml: "[1]\n"
    outside.yml: "b: 1\n"
  minions:
    - {id: a, grains: {line: 'sub/../sub/*.yml'}}
    - {id: a, grains: {line: '*/a.yml'}}
    - {id: a, grains: {line: list.yml}}
    - {id: a, grains: {line: '../outside.yml'}, refused: missing-file}
    - {id: a, grains: {line: sub}, refused: missing-file}
file-tree-templates:
  about: A template in a file tree has the grains and the master's options, and no pillar.
  sls: "role: db\n"
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      id: control
      ext_pillar:
        - file_tree: {root_dir: '@ROOT@/tree', template: true, render_default: 'jinja|yaml'}
        - file_tree: {root_dir: '@ROOT@/bare', template: true}
        - file_tree: ['@ROOT@/listed', false, false, ['./*']]
        - file_tree: '@ROOT@/absent'
    tree/hosts/web1/seen: "{{ [grains.id, opts.id, pillar.get('role', 'unset'), salt.pillar.get('role'), saltenv] }}"
    tree/hosts/web1/sub/blank: "\n"
    bare/hosts/web1/no_renderer: "text"
    listed/hosts/web1/kept: "text\n"
  minions: [{id: web1}]
gpg-ext-pillar-without-messages:
  about: With nothing to decrypt, no keyring is needed.
  sls: "a: [1]\n"
  files:
    master.yaml: "pillar_roots: {base: ['@ROOT@/pillar']}\npillar_merge_lists: true\ndecrypt_pillar: {a: gpg, 'a:0': ~}\next_pillar: [gpg: []]\n"
errors-key-fails-the-pillar:
  about: A source that sets `_errors` stops every state.
  refused: raised
  sls: "a: 1\n_errors: [boom]\n"
text-keeps-crlf:
  about: A template whose result is text keeps its Windows line ends.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar: [file_tree: {root_dir: '@ROOT@/tree', template: true, render_default: jinja}]
    tree/hosts/web1.example.com/script: "a\r\n{{ 1 + 1 }}\r\n"
  sls: |
    called: {{ salt.slsutil.renderer(opts.ext_pillar[0].file_tree.root_dir ~ '/hosts/web1.example.com/script', default_renderer='jinja') | json }}
