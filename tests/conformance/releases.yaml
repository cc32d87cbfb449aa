# What Salt 3006, 3007 and 3008 answer differently, and nearby cases in which they agree.

regex-without-groups:
  about: What a match gives when its pattern has no group.
  sls: |
    search: {{ 'web12' | regex_search('[0-9]+') | tojson }}
    match: {{ 'web12' | regex_match('web') | tojson }}
    is_true: {{ 'yes' if 'web12' | regex_search('web') else 'no' }}
    mapped: {{ ['web', 'db'] | map('regex_match', 'w') | list | tojson }}
    test: {{ 'web12' is match('web') }}

path-join-upwards:
  about: Whether a later part can lead out of an earlier one.
  sls: |
    paths: {{ ['/a/b' | path_join('../c'), 'a' | path_join('../../c', '/d'), '/a' | path_join('b\\c', '..'), 'a' | path_join('/', '')] | tojson }}

filters-that-exist:
  about: The filters that a template can ask for.
  sls: |
    known: {{ ['to_entries' is filter, 'from_entries' is filter, 'to_bool' is filter] | tojson }}

functions-that-exist:
  about: Many modules left Salt in 3008, and some functions are new.
  sls: |
    known: {{ ['bower.list', 'consul.get', 'vault.read_secret', 'defaults.update', 'slsutil.findup', 'random.sample', 'match.ifelse', 'hashutil.hmac_compute', 'saltutil.sync_resources', 'cp.cache_file_ssh', 'pillar.data'] | select('in', salt) | list | tojson }}

default-options:
  about: The defaults that templates see in opts.
  sls: |
    {% for name in ['gpg_decrypt_must_succeed', 'azurefs_update_interval', 'cluster_id', 'pillar_mask_output', 'git_pillar_ref_types', 'worker_pools_enabled', 'master_pubkey_signature'] %}
    {{ name }}: {{ opts.get(name, 'absent') | tojson }}
    {% endfor %}

options-as-data:
  about: The lists and dicts in opts print and serialize as plain ones.
  sls: |
    printed: "{{ opts.site }} {{ opts.site.zones }}"
    yaml: {{ opts.site | yaml }}
    json: {{ opts.site | json }}
    kinds: {{ [opts.site is mapping, opts.site.zones is list, opts.site.zones | is_list, opts.site.zones + ['c']] | tojson }}
    function: {{ salt['config.get']('site') | yaml }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      site: {zones: [b, a], name: north}

grains-and-pillar-as-data:
  about: The variables print and serialize as plain dicts.
  sls: |
    printed: "{{ grains }} {{ pillar }}"
    yaml: {{ [grains | yaml, pillar | yaml] | tojson }}
    json: {{ [grains | json, pillar | json] | tojson }}
    function: {{ salt['grains.items']() | yaml }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
  minions:
    - {id: web1, grains: {roles: [web], os: Debian}}

pillar-item-options:
  about: What pillar.item and pillar.items make of their options.
  sls: |
    none: {{ salt['pillar.item']('absent', default=None) | tojson }}
    other: {{ salt['pillar.item']('absent', default=0) | tojson }}

pillar-items-with-keys-and-environment:
  about: Whether pillar.items passes pillarenv on when it is given keys.
  sls: |
    found: {{ salt['pillar.items']('colour', pillarenv='dev') | tojson }}
    listed: {{ salt['pillar.ls']('colour', 'other') | tojson }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar'], dev: ['@ROOT@/dev']}
    dev/top.sls: |
      dev: {'*': [colour]}
    dev/colour.sls: |
      colour: red
  minions:
    - {id: web1, pillarenv: base}

who-sees-the-external-pillar:
  about: Under ext_pillar_first.
  sls: |
    variable: {{ pillar | list | tojson }}
    function: {{ salt['pillar.raw']() | list | tojson }}
    config: {{ [salt['config.get']('cmdb:role', 'unset'), salt['config.get']('given', 'unset')] | tojson }}
    in_opts: {{ opts.get('pillar', {'none': 0}) | list | tojson }}
    in_function_opts: {{ salt['config.get']('pillar', {'none': 0}) | list | tojson }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

who-sees-the-option:
  about: The option pillar, with external pillars last.
  sls: |
    variable: {{ pillar | list | tojson }}
    function: {{ salt['pillar.raw']() | list | tojson }}
    config: {{ [salt['config.get']('cmdb:role', 'unset'), salt['config.get']('given', 'unset')] | tojson }}
    in_opts: {{ opts.get('pillar', {'none': 0}) | list | tojson }}
    in_function_opts: {{ salt['config.get']('pillar', {'none': 0}) | list | tojson }}
    given: {b: 2}
    shared: [file]
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

who-sees-the-option-and-the-external-pillar:
  about: The option pillar, under ext_pillar_first.
  sls: |
    variable: {{ pillar | list | tojson }}
    function: {{ salt['pillar.raw']() | list | tojson }}
    config: {{ [salt['config.get']('cmdb:role', 'unset'), salt['config.get']('given', 'unset')] | tojson }}
    in_opts: {{ opts.get('pillar', {'none': 0}) | list | tojson }}
    in_function_opts: {{ salt['config.get']('pillar', {'none': 0}) | list | tojson }}
    shared: [file]
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

option-without-its-merge:
  about: The option pillar, with ssh_merge_pillar off.
  sls: |
    a: 1
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ssh_merge_pillar: false

external-first-with-overwrite:
  about: How often the external pillars are merged with the files.
  sls: |
    cmdb: {role: web, site: north}
    shared: [file]
    own: 1
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar_source_merging_strategy: overwrite
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

external-first-with-aggregate:
  about: How often the external pillars are merged with the files.
  sls: |
    cmdb: {role: web, site: north}
    shared: [file]
    own: 1
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar_source_merging_strategy: aggregate
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

external-first-merged-twice:
  about: With ssh_merge_pillar, the older releases merge the external pillars again.
  sls: |
    shared: [file]
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar_source_merging_strategy: list
      ssh_merge_pillar: true
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

option-merged:
  about: The option pillar, with ssh_merge_pillar on.
  sls: |
    given: {b: 2}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ssh_merge_pillar: true
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

external-first-with-joined-lists:
  about: The same, with pillar_merge_lists.
  sls: |
    cmdb: {ports: [22]}
    shared: [file, file]
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar_merge_lists: true
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

changes-to-pillar:
  about: Who sees what templates write to pillar, with external pillars last.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    pillar/top.sls: |
      {% do pillar.update({'by_top': 1}) %}
      base:
        '*': [first, second]
    pillar/first.sls: |
      {% do pillar.update({'by_file': 1}) %}
      {% do pillar.get('cmdb', {}).update({'by_file': 1}) %}
      {% do salt['pillar.get']('cmdb', {}).update({'by_function': 1}) %}
      first: 1
    pillar/second.sls: |
      variable: {{ dict(pillar) | tojson }}
      function: {{ salt['pillar.raw']() | tojson }}

changes-to-pillar-with-external-first:
  about: The same, under ext_pillar_first.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    pillar/top.sls: |
      {% do pillar.update({'by_top': 1}) %}
      base:
        '*': [first, second]
    pillar/first.sls: |
      {% do pillar.update({'by_file': 1}) %}
      {% do pillar.get('cmdb', {}).update({'by_file': 1}) %}
      {% do salt['pillar.get']('cmdb', {}).update({'by_function': 1}) %}
      first: 1
    pillar/second.sls: |
      variable: {{ dict(pillar) | tojson }}
      function: {{ salt['pillar.raw']() | tojson }}

pillar-targets:
  about: Which pillar a top file's targets look at.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    pillar/top.sls: |
      {% do pillar.update({'by_top': 'x'}) %}
      base:
        'I@cmdb:role:db': [external]
        'I@given:a:1': [option]
        'I@by_top:x': [written]
        'I@cmd_yaml:cat*': [entry]
    pillar/external.sls: |
      external: matched
    pillar/option.sls: |
      option: matched
    pillar/written.sls: |
      written: matched
    pillar/entry.sls: |
      entry: matched

pillar-targets-with-the-option:
  about: The same, with the option pillar.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    pillar/top.sls: |
      {% do pillar.update({'by_top': 'x'}) %}
      base:
        'I@cmdb:role:db': [external]
        'I@given:a:1': [option]
        'I@by_top:x': [written]
        'I@cmd_yaml:cat*': [entry]
    pillar/external.sls: |
      external: matched
    pillar/option.sls: |
      option: matched
    pillar/written.sls: |
      written: matched
    pillar/entry.sls: |
      entry: matched

pillar-targets-with-external-first:
  about: The same, with the option and ext_pillar_first.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    pillar/top.sls: |
      {% do pillar.update({'by_top': 'x'}) %}
      base:
        'I@cmdb:role:db': [external]
        'I@given:a:1': [option]
        'I@by_top:x': [written]
        'I@cmd_yaml:cat*': [entry]
    pillar/external.sls: |
      external: matched
    pillar/option.sls: |
      option: matched
    pillar/written.sls: |
      written: matched
    pillar/entry.sls: |
      entry: matched

pillar-matched-by-functions:
  about: Which pillar match.pillar looks at.
  sls: |
    found: {{ [salt['match.pillar']('cmdb:role:db'), salt['match.pillar']('given:a:1'), salt['match.compound']('I@given:a:1')] | tojson }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

changes-to-grains:
  about: Who sees what templates write to grains.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar:
        - stack: '@ROOT@/stack.cfg'
    pillar/top.sls: |
      {% do grains.update({'by_top': 'x'}) %}
      base:
        '*': [first, second]
        'G@by_top:x': [matched]
    pillar/matched.sls: |
      matched: true
    pillar/first.sls: |
      {% do grains.update({'by_file': 'x'}) %}
      {% do grains.roles.append('db') %}
      first: 1
    pillar/second.sls: |
      variable: {{ [grains.get('by_top'), grains.get('by_file'), grains.roles] | tojson }}
      function: {{ [salt['grains.get']('by_top'), salt['config.get']('by_file'), salt['grains.get']('roles')] | tojson }}
      matcher: {{ salt['match.grain']('by_file:x') }}
    stack.cfg: |
      seen.yml
    seen.yml: |
      stack: {{ [__grains__.get('by_top'), __grains__.get('by_file'), __grains__.roles] | tojson }}
  minions:
    - {id: web1, grains: {roles: [web]}}

changes-to-grains-with-external-first:
  about: The same, under ext_pillar_first.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar:
        - stack: '@ROOT@/stack.cfg'
    pillar/top.sls: |
      {% do grains.update({'by_top': 'x'}) %}
      base:
        '*': [first, second]
        'G@by_top:x': [matched]
    pillar/matched.sls: |
      matched: true
    pillar/first.sls: |
      {% do grains.update({'by_file': 'x'}) %}
      {% do grains.roles.append('db') %}
      first: 1
    pillar/second.sls: |
      variable: {{ [grains.get('by_top'), grains.get('by_file'), grains.roles] | tojson }}
      function: {{ [salt['grains.get']('by_top'), salt['config.get']('by_file'), salt['grains.get']('roles')] | tojson }}
      matcher: {{ salt['match.grain']('by_file:x') }}
    stack.cfg: |
      seen.yml
    seen.yml: |
      stack: {{ [__grains__.get('by_top'), __grains__.get('by_file'), __grains__.roles] | tojson }}
  minions:
    - {id: web1, grains: {roles: [web]}}

changes-to-function-grains:
  about: Who sees a change to what grains.get gives.
  sls: |
    {% do salt['grains.get']('roles').append('db') %}
    seen: {{ [grains.roles, salt['grains.get']('roles'), salt['match.grain']('roles:db')] | tojson }}
  minions:
    - {id: web1, grains: {roles: [web]}}

changes-to-opts:
  about: Who sees what templates write to opts.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      site: [a]
    pillar/top.sls: |
      {% do opts.update({'by_top': 1}) %}
      base:
        '*': [first, second]
    pillar/first.sls: |
      {% do opts.update({'by_file': 1}) %}
      {% do opts.site.append('b') %}
      first: 1
    pillar/second.sls: |
      seen: {{ [opts.get('by_top'), opts.get('by_file'), opts.site, salt['config.get']('by_file'), salt['config.get']('site')] | tojson }}

changes-to-opts-with-external-first:
  about: The same, under ext_pillar_first.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      site: [a]
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    pillar/top.sls: |
      {% do opts.update({'by_top': 1}) %}
      base:
        '*': [first, second]
    pillar/first.sls: |
      {% do opts.update({'by_file': 1}) %}
      {% do opts.site.append('b') %}
      first: 1
    pillar/second.sls: |
      seen: {{ [opts.get('by_top'), opts.get('by_file'), opts.site, salt['config.get']('by_file'), salt['config.get']('site')] | tojson }}

what-external-pillars-see:
  about: The pillar of the functions that an external pillar calls.
  sls: |
    {% do pillar.update({'by_file': 1}) %}
    own: 1
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ext_pillar:
        - stack: '@ROOT@/stack.cfg'
        - file_tree: {root_dir: '@ROOT@/tree', template: true, render_default: jinja}
    stack.cfg: |
      seen.yml
    seen.yml: |
      stack: {{ [pillar | list, __salt__['pillar.raw']() | list] | tojson }}
    tree/hosts/web1/seen: |
      {{ [pillar | list, salt['pillar.raw']() | list] | tojson }}
  minions:
    - {id: web1}

what-a-rendered-text-sees:
  about: The pillar and the grains in slsutil.renderer.
  sls: |
    {% do grains.update({'by_file': 'x'}) %}
    {% set text %}{% raw %}
    variable: {{ pillar | list | tojson }}
    function: {{ salt['pillar.raw']() | list | tojson }}
    grain: {{ grains.get('by_file') | tojson }}
    {% endraw %}{% endset %}
    seen: {{ salt['slsutil.renderer'](string=text) | tojson }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

what-a-git-remote-sees:
  about: The pillar and the grains in a remote's templates.
  sls: |
    {% do grains.update({'by_file': 'x'}) %}
    own: 1
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ext_pillar:
        - git:
          - master file://@ROOT@/repos/site
  repos:
    site:
      master:
        top.sls: "base: {'*': [seen]}"
        seen.sls: |
          {% do pillar.update({'by_remote': 1}) %}
          seen: {{ [pillar | list, salt['pillar.raw']() | list, grains.get('by_file')] | tojson }}

options-in-the-pillar:
  about: What pillar_opts gives besides the options.
  sls: |
    a: 1
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar_opts: true
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
  minions:
    - {id: web1, key: 'master:saltversion'}
    - {id: web1, key: 'master:grains:id', refused: {3006: no-such-key, 3007: no-such-key}}
    - {id: web1, key: 'master:id'}
    - {id: web1, key: 'master:minion_id'}

text-or-binary:
  about: How a file's first bytes are judged.
  sls: |
    {% for name in ['accents', 'controls', 'feeds', 'cut', 'latin', 'nul', 'plain'] %}
    {{ name }}: {{ [('@ROOT@/' ~ name) | is_text_file, ('@ROOT@/' ~ name) | is_bin_file] | tojson }}
    {% endfor %}
  files:
    accents: "\xe9\xe8\xe0 a"
    controls: "\x01\x02\x03a"
    feeds: "\f\fa"
    cut: !!binary w6nDqcM=
    latin: !!binary Y2Fm6SBhdSBsYWl0
    nul: "a\0bcdefgh"
    plain: "abc"

line-ends:
  about: CRLF and CR in files.
  files:
    pillar/top.sls: |
      base: {'*': [crlf, plain, cr]}
    pillar/crlf.sls: "{% set text %}a\r\nb{% endset %}\r\nlength: {{ text | length }}\r\nblock: |\r\n  one\r\n  two\r\n"
    pillar/plain.sls: "#!yaml\r\nplain: |\r\n  one\r\n"
    pillar/cr.sls: "a: 1\rb: {{ 2 }}\r"

path-variables-of-odd-names:
  about: Names with a slash or a last dot.
  files:
    pillar/top.sls: |
      base: {'*': [app/conf, web.]}
    pillar/app/conf.sls: |
      conf: {{ [sls, slspath, tpldir, tplfile] | tojson }}
    pillar/web/init.sls: |
      web: {{ [sls, slspath, tpldir, tplfile] | tojson }}

find-to-a-depth:
  about: file.find stops at maxdepth.
  sls: |
    found: {{ [salt['file.find']('@ROOT@/d', maxdepth=1), salt['file.find']('@ROOT@/d', maxdepth=0), salt['file.find']('@ROOT@/d', mindepth=2, maxdepth=2)] | tojson }}
  files:
    d/a: |
      a
    d/e/b: |
      b
    d/e/f/c: |
      c

grains-in-opts:
  about: The grains that opts and config.get hold.
  sls: |
    seen: {{ [opts.grains.roles, salt['config.get']('grains:roles'), salt['config.option']('id'), opts.get('minion_id'), salt['config.get']('minion_id')] | tojson }}
  minions:
    - {id: web1, grains: {roles: [web]}}

second-pillar-with-external-first:
  about: What the templates of a second pillar see.
  sls: |
    second: {{ salt['pillar.get']('seen', pillarenv='dev') | tojson }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar'], dev: ['@ROOT@/dev']}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    dev/top.sls: |
      dev: {'*': [seen]}
    dev/seen.sls: |
      seen: {{ [pillar | list, salt['pillar.raw']() | list] | tojson }}
  minions:
    - {id: web1, pillarenv: base}

external-first-that-gives-nothing:
  about: An empty external pillar still takes the option's place.
  sls: |
    variable: {{ pillar | list | tojson }}
    function: {{ salt['pillar.raw']() | list | tojson }}
    config: {{ [salt['config.get']('cmdb:role', 'unset'), salt['config.get']('given', 'unset')] | tojson }}
    in_opts: {{ opts.get('pillar', {'none': 0}) | list | tojson }}
    in_function_opts: {{ salt['config.get']('pillar', {'none': 0}) | list | tojson }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar: {given: {a: 1}, shared: [option]}
      ext_pillar_first: true

what-later-external-pillars-see:
  about: The same as above, under ext_pillar_first.
  sls: |
    own: 1
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
        - stack: '@ROOT@/stack.cfg'
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    stack.cfg: |
      seen.yml
    seen.yml: |
      stack: {{ [pillar | list, __salt__['pillar.raw']() | list] | tojson }}

imports-see-no-other-pillar:
  about: A function in an imported file sees what the importer's functions do.
  sls: |
    {% from 'lib.jinja' import seen with context %}
    {% from 'lib.jinja' import alone %}
    seen: {{ [seen, alone] | tojson }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]
    pillar/lib.jinja: |
      {% set seen = salt['pillar.get']('cmdb:role', 'unset') %}
      {% set alone = salt['pillar.filter_by']({'db': 1, 'default': 0}, 'cmdb:role') %}

pillar-copied-and-merged:
  about: Python's own ways to copy the variable.
  sls: |
    {% set copy = pillar.copy() %}{% do copy.update({'b': 1}) %}
    seen: {{ [copy | list, pillar | length, salt['slsutil.merge'](pillar, {'c': 1}) | list, pillar | traverse('cmdb:role'), pillar is mapping, pillar == {}] | tojson }}
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar:
        - cmd_yaml: cat @ROOT@/cmdb.yaml
    cmdb.yaml: |
      cmdb: {role: db, ports: [5432]}
      shared: [external]

ignored-folders:
  about: Whether file_ignore_glob and file_ignore_regex hide a folder from SLS globs.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      file_ignore_glob: [old]
      file_ignore_regex: ['^draft']
    pillar/top.sls: |
      base: {'*': ['apps.*']}
    pillar/apps/web.sls: |
      web: 1
    pillar/apps/old/db.sls: |
      old: 1
    pillar/apps/drafts/init.sls: |
      draft: 1
