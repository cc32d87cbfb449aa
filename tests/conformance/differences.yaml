# One case for each kind of difference that tools/differential has found.

yaml-cannot-load-markup:
  about: What `yaml` and `json` give is markup, which `load_yaml` refuses and `load_json` takes.
  sls: |
    json: {{ [1] | json | load_json }}
    plain: {{ ([1] | yaml ~ '') | load_yaml }}
    {% if grains.id == 'markup' %}v: {{ [1] | yaml | load_yaml }}{% endif %}
  minions: [{id: ok}, {id: markup, refused: template-runtime}]
markup-stays-markup:
  about: The parts of markup are markup, and `quote` has its own quotes escaped.
  sls: |
    parts: {{ (([1, 2] | json).partition(',')[0] + '<') | yaml_dquote }}
    split: {{ (([1, 2] | json).split()[1] + '<') | yaml_dquote }}
    quote: {{ {'k': "it's"} | json | quote | yaml_dquote }}
seeded-samples:
  about: A seed is hashed, so it must be text. Python draws from long lists in another way.
  sls: |
    shuffled: {{ range(9) | list | random_shuffle('seed') }}
    short: {{ range(20) | list | random_sample(3, grains.id) }}
    long: {{ range(200) | list | random_sample(7, seed='') }}
    {% if grains.id == 'number' %}v: {{ [1, 2] | random_shuffle(7) }}{% endif %}
  minions: [{id: ok}, {id: number, refused: template-runtime}]
rounding-large-integers:
  about: Integers round exactly, halves to even.
  sls: |
    common: {{ [123456789012345678901 | round(-2), 250 | round(-2), 350 | round(-2), -250 | round(-2)] }}
    ceil: {{ 123456789012345678901 | round(-2, 'ceil') }}
addresses-as-numbers-and-with-zones:
  about: A number is an address, and a zone stays on a single one.
  sls: |
    number: {{ [salt.network.calc_net(5), salt.network.convert_cidr(5).broadcast, salt.network.ip_in_subnet('0.0.0.5', 5)] }}
    zone: {{ 'fe80::1%eth0' | network_hosts }}
    {% if grains.id == 'reverse' %}v: {{ salt.network.reverse_ip('fe80::1%eth0') }}{% endif %}
    {% if grains.id == 'tuple' %}v: {{ () | is_ip }}{% endif %}
  minions: [{id: ok}, {id: reverse, refused: template-runtime}, {id: tuple, refused: unsupported}]
xml-lists-of-text:
  about: A list of text fails if an item has a single character.
  sls: |
    v: {{ {'r': {'tag': ['xx', 'y' if grains.id == 'short' else 'yy']} } | xml | tojson }}
  minions: [{id: ok}, {id: short, refused: template-runtime}]
date-offsets-of-both-signs:
  about: Months go first, and a day that the month lacks runs on.
  sls: |
    v: {{ ['2031-03-09 1 year 2 days ago' | strftime, '2031-01-31 +1 month -1 hour' | strftime('%F %R')] }}
capitals-of-two-letters:
  about: The methods keep one capital, and Jinja's `title` both.
  sls: |
    v: {{ ['ßa'.title(), 'ßa' | capitalize, 'ßa' | title] }}
entries-as-none-or-pairs:
  about: "`from_entries` takes whatever makes a dict."
  refused: {3006: undefined-name}
  sls: |
    v: {{ [none, [['KEY', 'a'], ['value', 1]]] | from_entries }}
numbers-from-odd-text:
  about: "`to_num` reads bytes, and `human_to_bytes` refuses several lines."
  sls: |
    v: {{ '12' | to_bytes | to_num }}
    {% if grains.id == 'lines' %}w: {{ '1 k\nb' | human_to_bytes }}{% endif %}
  minions: [{id: ok}, {id: lines, refused: template-runtime}]
overwrite-reaches-the-functions-pillar:
  about: Under `overwrite`, the first external pillar changes the keys that functions already see.
  sls: "old: tree\n"
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar_source_merging_strategy: overwrite
      ext_pillar:
        - cmd_yaml: "echo '{old: command, new: command}'"
        - stack: '@ROOT@/stack.cfg'
    stack.cfg: seen.yml
    seen.yml: "seen: {{ [__salt__['pillar.get']('old'), __salt__['pillar.get']('new'), pillar.new] }}"
text-in-bytes-is-an-error:
  about: '`in` on bytes takes bytes or a byte.'
  refused: template-runtime
  sls: "v: {{ [('HTTPPort_x' in '\xE9'.encode())]|string|yaml_dquote }}\n"
snake-case-of-a-tuple:
  about: '`to_snake_case` takes a sequence of texts.'
  sls: 'v: {{ [((''see https://example.com/a_(b), (www.example.org) or mail root@example.com. ftp://x example.net:80/y''.partition(''we'')|to_snake_case)|regex_search(''[a-e]''))]|string|yaml_dquote }}

    '
camelcase-keeps-markup:
  about: '`to_camelcase` of safe text is safe text.'
  sls: 'v: {{ [(({''b'': [1, 2], ''a'': {''b'': {''c'': ''deep''}}}|python)|to_camelcase)]|string|yaml_dquote }}

    '
overwrite-in-an-include-cycle:
  about: With `pillar_includes_override_sls`, each include is merged before the next is read.
  files:
    base/top.sls: "base:\n  not *1:\n  - d\n  - d.x\n  - b\n  - absent\n  - ignore_missing: true\n  E@^w:\n  - d.*\n  - a\n  - e.f.g\n  - absent\n  - ignore_missing: true\n  L@web1,db1:\n  - d.*\n  - a\n  - d.y\n  P@os:(Rocky|Suse):\n  - d.*\n  - order: 2\n"
    base/a.sls: "l:\n- k: 1\nm:\n  k: {}\n  m:\n    k: ''\nk: {}\n"
    base2/a.sls: "include:\n- c:\n    key: n\n- d.*\nm: {}\n"
    base/b/init.sls: "m: true\nl: {}\nk:\n  m: 2\n  l:\n    k:\n    - k: 1\n    m:\n    - 2\n    l: null\n"
    base/c.sls: 'm: true

      '
    base2/d/x.sls: "include:\n- d.y:\n    key: k:l\n- d.y\nk:\n  k:\n    m:\n    - 1\n    - 2\n  l:\n    l: []\n    k: null\nl:\n- 2\n- k: 1\ngiven: {{ size | default(0) }}\n"
    base2/d/y.sls: "include:\n- d.*\nm:\n  m:\n    m:\n    - 1\n    k: null\n  l:\n    l: []\n    m: 1\n    k: []\n  k:\n  - 1\n  - k: 1\nk: 2\nl:\n  l: []\n  m:\n    k: 2\noption: {{ salt['config.get']('k', 'unset') | tojson }}\n"
    base/d/init.sls: "k:\n  k:\n    m: 1\n  m:\n    k: true\n    m:\n    - x\n    l:\n    - 2\nm:\n- k: 1\nl:\n  k: {}\n  l: []\n"
    base2/d/init.sls: "include:\n- b:\n    defaults:\n      size: 7\nk:\n- 2\n- x\nm:\n  m:\n    l:\n    - 1\n    - k: 1\n    m: true\n  k:\n    m: null\n    l:\n    - 2\n    - 1\n  l: 2\n"
    base2/e/f/g.sls: "include:\n- d.x:\n    key: n\n- d.x:\n    key: n\nl: ''\nplace: {{ [sls, saltenv, slspath, tpldir, tplfile] }}\n"
    master.yaml: "pillar_source_merging_strategy: overwrite\npillar_merge_lists: true\npillar_includes_override_sls: true\npillarenv_from_saltenv: true\npillar_roots:\n  base:\n  - '@ROOT@/base'\n  - '@ROOT@/base2'\nnodegroups:\n  front: G@roles:web and web*\next_pillar: []\n"
  minions:
  - id: db1
    grains:
      os: Rocky
      roles:
      - db
      - web
      ipv4:
      - 192.0.2.1
    saltenv: base
a-view-cannot-be-copied:
  about: Python's deepcopy refuses a dict's views, and so does each function that copies.
  files:
    pillar/top.sls: "base: {'*': [{{ grains.id }}]}"
    pillar/merge.sls: "v: {{ salt.defaults.merge({'z': {'a': 1}.items()}, none, true, false) | length }}"
    pillar/merge-all.sls: "v: {{ salt.slsutil.merge_all([{'z': [{'a': 1}.keys()]}, {}, {}]) | length }}"
    pillar/in-place.sls: "v: {{ salt.defaults.merge({'z': {'a': 1}.values()}, {'y': 1}) | length }}"
  minions: [{id: merge, refused: template-runtime}, {id: merge-all, refused: template-runtime}, {id: in-place}]
filter-by-copies-only-a-dict:
  sls: "v: {{ salt.grains.filter_by({'default': {'a': 1}, 'b': {'x': 1}.keys()}, base='b') }}"
which-filters-keep-markup:
  about: Text that is marked safe escapes what is added to it, so it matters which filters keep the mark.
  sls: |
    {% set safe = 'a<b cD'|safe %}
    v: {{ [safe|title, safe|last, safe|regex_escape, safe|to_snake_case, ['<', safe, 'X>']|to_snake_case, 'é'.encode()|path_join(safe)]|string|yaml_dquote }}
yaml-encode-takes-no-markup:
  refused: template-runtime
  sls: "v: {{ 'a'|safe|yaml_encode }}"
an-undefined-value-makes-the-whole-undefined:
  sls: |
    {% set data = {'a': missing} %}
    v: {{ [data|python, data|zip([1]), data|zip_longest([1]), data|product([1]), data|compress([1]), data|permutations, data|combinations(1), data|combinations_with_replacement(1)]|map('default', 0)|list }}
overwrite-cannot-put-a-file-inside-itself:
  refused: data-shape
  files:
    master.yaml: "{pillar_roots: {base: ['@ROOT@/pillar']}, pillar_source_merging_strategy: overwrite, pillar_includes_override_sls: true}"
  sls: "{include: [main: {key: 'k:l'}], k: []}"
pillar-targets-see-the-option-pillar-alone:
  files:
    master.yaml: "{pillar_roots: {base: ['@ROOT@/pillar']}, pillar: {k: option}, ext_pillar_first: true, ext_pillar: [cmd_yaml: 'echo \"{k: external, l: 1}\"']}"
    pillar/top.sls: "base: {'I@k:option': [a], 'I@k:external or I@l:1': [b]}"
    pillar/a.sls: "a: {{ pillar.k }}"
    pillar/b.sls: "b: 1"
sets-are-ordered-by-inclusion:
  sls: |
    {% set a, ab, c = {'a': 1}.keys(), {'b': 1, 'a': 2}.keys(), {'c': 1}.items() %}
    v: {{ [a < ab, ab > a, a <= a, a < a, ab < a, a < c, a >= c] }}
overwrite-changes-a-part-that-waits-for-its-merge:
  files:
    base/top.sls: 'base: {''*'': [c, b, ''d.*'', d, d.y, d.x]}'
    base/a.sls: 'l: []

      '
    base2/b/init.sls: "m:\n  m:\n    l: null\n  k:\n  - 2\n  l:\n    m: []\n    l: []\n    k:\n    - 1\n    - k: 1\nk: []\nl: x\n"
    base/c.sls: "include:\n- d.*\n- d.*\nm:\n- 1\n- x\nl:\n  m: {}\n  k:\n    m: ''\n    k: 2\nis_there: {{ salt['pillar.file_exists']('d/x.sls', saltenv) }}\n"
    base2/c.sls: "include:\n- d.x\n- b:\n    key: k:l\nl: 2\nk:\n- 2\nm:\n  m: 2\n  k:\n    m:\n    - 1\n    - k: 1\n  l:\n    k:\n    - k: 1\n    - 1\n    l: null\n"
    base2/d/x.sls: "include:\n- d.*\n- c\nm:\n  m: ''\nseen: {{ pillar.keys() | list }}\n"
    base2/d/y.sls: "include:\n- d.*\n- d.x:\n    key: n\nm: true\nis_there: {{ salt['pillar.file_exists']('d/x.sls', saltenv) }}\n"
    base/d/init.sls: 'k: 2

      '
    base2/d/init.sls: "include:\n- b:\n    key: k:l\n- c\nm:\n- 2\nl: 2\ngiven: {{ size | default(0) }}\n"
    master.yaml: "pillar_source_merging_strategy: overwrite\next_pillar_first: true\npillarenv_from_saltenv: true\npillar_roots:\n  base:\n  - '@ROOT@/base'\n  - '@ROOT@/base2'\nnodegroups:\n  front: G@roles:web and web*\next_pillar: []\n"
  minions:
  - id: web1
    grains:
      os: Debian
      roles:
      - web
      ipv4:
      - 10.1.0.1
    pillarenv: base
