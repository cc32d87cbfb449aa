# Each filter, test and `salt` function that pillard has, with its arguments.
# Where a case has a minion named `ok`, that one succeeds and each other id picks one mistake.

# ---- Text
text-case:
  about: The case filters take any value as text; `title` keeps an apostrophe inside its word.
  sls: |
    lower: {{ 'Web-01' | lower }}
    upper: {{ 'straße' | upper }}
    capitalize: {{ 'hello WORLD' | capitalize }}
    title: {{ "it's a back-end (old) db_host" | title }}
    boolean: "{{ true | lower }}"
    string: {{ [1 | string, none | string, [1] | string] | tojson }}
text-trim-center-replace:
  about: "`trim` takes the characters to cut, `center` a width and `replace` a count."
  sls: |
    trim: {{ ['  a b \n' | trim, '/srv/' | trim('/'), 'xax' | trim(chars='x')] | tojson }}
    center: {{ ['ab' | center(5), 'a' | center(width=4), 'a' | center | length] | tojson }}
    replace: {{ ['a.b.c' | replace('.', '_'), 'aaa' | replace('a', 'b', count=2), 123 | replace(2, 0)] | tojson }}
    wordcount: {{ 'two words, and_one' | wordcount }}
    contains_whitespace: {{ ['a b' | contains_whitespace, 'ab' | contains_whitespace] }}
    skip: "{{ 'anything' | skip }}{{ unset | skip }}"
text-format:
  about: "`format` is the % operator, with values by position or by name."
  sls: |
    position: {{ '%s-%03d' | format('web', 7) }}
    name: {{ '%(host)s.%(zone)s' | format(host='db', zone='lan') }}
    list: "{{ '%s' | format([1, 2]) }}"
text-indent:
  about: "`indent` skips the first line and empty lines unless told otherwise."
  sls: |
    {% set text = 'a\n\nb\n' %}
    default: {{ text | indent | tojson }}
    first: {{ text | indent(2, true) | tojson }}
    blank: {{ text | indent(width=1, blank=true) | tojson }}
    prefix: {{ text | indent('# ', first=true) | tojson }}
text-truncate:
  about: "`truncate` cuts at a word, and lets five more characters pass."
  sls: |
    {% set text = 'one two three four' %}
    word: {{ text | truncate(9) }}
    exact: {{ text | truncate(9, true) }}
    ending: {{ text | truncate(9, killwords=true, end='~') }}
    leeway: {{ [text | truncate(15), text | truncate(15, leeway=0)] | tojson }}
text-escaping:
  about: Text marked safe is not escaped again, and escapes what is added to it with `+`.
  sls: |
    escape: {{ ['<a&"b">' | e, "'" | escape, '<' | e | e, '<' | e | forceescape] | tojson }}
    safe: {{ ['<' | safe | e, '<' | safe + '<', '<' | safe ~ '<'] | tojson }}
quote:
  about: "`quote` makes one shell word."
  sls: |
    words: {{ ['plain-1.0', 'two words', "it's", '$HOME', ''] | map('quote') | list | tojson }}
quote-false-values:
  about: "`quote` takes None and other false values as the empty word."
  sls: |
    words: {{ [grains.get('password') | quote, 0 | quote, false | quote] | tojson }}
text-errors:
  about: These filters need text, and their arguments.
  minions: [{id: ok}, {id: indent, refused: template-runtime}, {id: old-name, refused: template-runtime}, {id: quote, refused: template-runtime}, {id: format, refused: template-runtime}, {id: replace, refused: template-runtime}]
  sls: |
    {% if grains.id == 'indent' %}{{ 5 | indent }}
    {% elif grains.id == 'old-name' %}{{ '#' | indent(2, indentfirst=true) }}
    {% elif grains.id == 'quote' %}# {{ 5 | quote }}
    {% elif grains.id == 'format' %}# {{ '{}' | format(1) }}
    {% elif grains.id == 'replace' %}# {{ 'a' | replace('a') }}
    {% endif %}
    ok: true

# ---- Numbers
int-and-float:
  about: What is not a number gives the default.
  sls: |
    int: {{ ['12', ' 12 ', '22.04', '1e3', '010', '1_000', -2.9, true, 'x', none, []] | map('int') | list }}
    base: {{ ['ff' | int(base=16), '755' | int(0, 8), '0b11' | int(base=0)] }}
    float: {{ ['1.5', '2', 3, '1,5', none] | map('float') | list }}
    default: {{ ['x' | int(-1), 'x' | int(none), 'x' | float(default=0.5)] | tojson }}
round-and-abs:
  about: "`round` goes to the even neighbour, and `ceil` and `floor` always give a float."
  sls: |
    common: {{ [2.5 | round, 3.5 | round, 2.675 | round(2), 7 | round, 1250 | round(-2)] }}
    methods: {{ [7.1 | round(method='ceil'), 7.19 | round(1, 'floor'), 7 | round(0, 'ceil')] }}
    abs: {{ [-3 | abs, -0.5 | abs, 2 | abs] }}
sum-and-avg:
  about: "`sum` adds anything to its start; `avg` gives a float."
  sls: |
    sum: {{ [[1, 2.5] | sum, [] | sum, [{'gb': 2}, {'gb': 3}] | sum(attribute='gb', start=10)] }}
    lists: {{ [[1], [2, 3]] | sum(start=[]) }}
    avg: {{ [[1, 2] | avg, 4 | avg, '4' | avg] }}
to-bool:
  about: Only `yes`, `1` and `true` are true as text; numbers must be whole and positive.
  sls: |
    text: {{ ['yes', 'TRUE', '1', 'on', 'no', ''] | map('to_bool') | list }}
    other: {{ [2, 0, -1, 1.5, none, [0], [], {'a': 0}] | map('to_bool') | list }}
to-bool-undefined:
  about: "`to_bool` takes an undefined value as false."
  sls: |
    monitored: {{ grains.monitored | to_bool }}

# ---- Lists and dicts
default:
  about: "`default` replaces what is undefined, and false values only when asked."
  sls: |
    undefined: {{ [unset | default(1), unset | d, unset | default(default_value=none)] | tojson }}
    defined: {{ [none | default(1), '' | default(1), '' | default(1, true), 0 | d(1, boolean=true)] | tojson }}
    attr: {{ [{'a': 1} | attr('a') | default('no'), namespace(a=1) | attr('a')] | tojson }}
whole-sequences:
  about: Text counts as its characters and a dict as its keys.
  sls: |
    {% set ports = {'ssh': 22, 'http': 80} %}
    length: {{ [ports | length, 'né' | count, [] | length] }}
    list: {{ [ports | list, 'ab' | list, ports | items | list, unset | items | list] | tojson }}
    ends: {{ [ports | first, ports | last, 'abc' | last, [] | first | default('empty')] | tojson }}
    reverse: {{ ['abc' | reverse, [1, 2] | reverse | list] | tojson }}
    extremes: {{ [[3, 1, 2] | min, [3, 1, 2] | max, ['a', 'B'] | max] | tojson }}
batch-slice-zip:
  about: "`batch` makes rows of a size, `slice` a number of columns, and `zip` stops at the shortest."
  sls: |
    batch: {{ [range(5) | batch(2) | list, range(3) | batch(2, fill_with=0) | list] }}
    slice: {{ [range(5) | slice(2) | list, range(4) | slice(3, 9) | list] }}
    zip: {{ [1, 2, 3] | zip('ab', [true, false]) | list | tojson }}
set-filters:
  about: On lists the set filters keep the order and drop repeats.
  sls: |
    unique: {{ ['b', 'a', 'B', 'b', {'k': 1}, {'k': 1}] | unique }}
    union: {{ [3, 1, 1] | union([2, 3]) }}
    intersect: {{ [3, 1, 2, 3] | intersect([2, 3]) }}
    difference: {{ [3, 1, 1, 2] | difference([2]) }}
    symmetric_difference: {{ [3, 1] | symmetric_difference([2, 3]) }}
    of_tuples: {{ (3, 1) | union((2, 3)) | sort }}
set-filters-with-text:
  about: "`intersect` and `difference` test each item with `in`, so text on the right matches its substrings."
  minions: [{id: web1, grains: {roles: web}}]
  sls: |
    intersect: {{ ['web', 'db'] | intersect(grains.roles) }}
    difference: {{ ['web', 'db'] | difference(grains.roles) }}
set-filters-add-their-operands:
  about: "`union` joins with `+`, which refuses a list and another kind."
  minions: [{id: ok}, {id: text, refused: template-runtime}, {id: tuple, refused: template-runtime}, {id: keys, refused: template-runtime}, {id: dicts, refused: template-runtime}, {id: generator, refused: template-runtime}]
  sls: |
    {% set left, right = {'ok': ([1], [2]), 'text': ([1], 'web'), 'tuple': ([1], (2,)),
      'keys': ({'a': 1}.keys(), [2]), 'dicts': ({'a': 1}, {'b': 2}), 'generator': ([1] | select, [2])}[grains.id] %}
    union: {{ left | union(right) }}
flatten:
  about: "`flatten` drops None and the words for it, unless told to keep them."
  sls: |
    all: {{ [1, [2, [3, none]], 'null', 'ab', {'k': 1}] | flatten | tojson }}
    levels: {{ [1, [2, [3]]] | flatten(levels=1) }}
    nulls: {{ [1, [none]] | flatten(preserve_nulls=true) | tojson }}
kinds-of-collection:
  about: "`sequence` wraps what is not a collection, and text is not one."
  sls: |
    {% set values = ['ab', 1, [1], (1,), {'a': 1}] %}
    sequence: {{ values | map('sequence') | list | tojson }}
    is_list: {{ values | map('is_list') | list }}
    is_iter: {{ values | map('is_iter') | list }}
    substring_in_list: {{ ['eb' | substring_in_list(['db', 'web']), 'x' | substring_in_list(['db'])] }}
traverse:
  about: "`traverse` is Salt's look-up on any value."
  sls: |
    {% set data = {'a': [{'b': 1}, 'x'], 443: {'c:d': 2}} %}
    found: {{ [data | traverse('a:b'), data | traverse('a:-1'), data | traverse('443/c:d', delimiter='/')] }}
    missing: {{ [data | traverse('z'), data | traverse('a:b:c', 'none')] | tojson }}
collection-errors:
  about: Salt's `min`, `max` and `unique` replace Jinja's and take no arguments; a generator has no length.
  minions: [{id: ok}, {id: max, refused: template-runtime}, {id: unique, refused: template-runtime}, {id: empty, refused: template-runtime}, {id: length, refused: template-runtime}, {id: last, refused: template-runtime}, {id: sort, refused: template-runtime}]
  sls: |
    {% if grains.id == 'max' %}# {{ [{'a': 1}] | max(attribute='a') }}
    {% elif grains.id == 'unique' %}# {{ [{'a': 1}] | unique(attribute='a') }}
    {% elif grains.id == 'empty' %}# {{ [] | min }}
    {% elif grains.id == 'length' %}# {{ [1] | select | length }}
    {% elif grains.id == 'last' %}# {{ [1] | select | last }}
    {% elif grains.id == 'sort' %}# {{ [1, 'a'] | sort }}
    {% endif %}
    ok: true

# ---- Picking and ordering
map-and-join:
  about: An attribute may be a dotted path or an index.
  sls: |
    {% set hosts = [{'name': 'a', 'ips': ['10.0.0.1']}, {'name': 'b', 'ips': ['10.0.0.2'], 'port': 22}] %}
    path: {{ hosts | map(attribute='ips.0') | list }}
    default: {{ hosts | map(attribute='port', default=2222) | list }}
    index: {{ [[1, 2]] | map(attribute=1) | list }}
    filter: {{ ['a.b'] | map('replace', '.', '-') | list }}
    none: {{ none | map('upper') | list }}
    join: {{ [[1, none] | join, [1, 2] | join(d='+'), hosts | join(',', attribute='name')] | tojson }}
select-and-reject:
  about: Without a test, they go by truth.
  sls: |
    {% set users = [{'name': 'app', 'uid': 0}, {'name': 'www', 'uid': 33, 'shell': 'sh'}] %}
    select: {{ [[0, 1, ''] | select | list, [1, 2, 3] | select('>', 1) | list] }}
    reject: {{ [[0, 1] | reject | list, ['a', 'b'] | reject('in', ['a']) | list] }}
    selectattr: {{ users | selectattr('shell', 'defined') | map(attribute='name') | list }}
    rejectattr: {{ users | rejectattr('uid') | map(attribute='name') | list }}
selection-stops-early:
  about: "`selectattr` tests an item only when it is asked for, so `first` never meets a later one."
  sls: |
    {% set disks = [{'name': 'sda', 'role': 'boot'}, {'name': 'sdb'}] %}
    boot: {{ (disks | selectattr('role', 'eq', 'boot') | first).name }}
selection-sees-later-changes:
  about: "`reject` runs as the loop does, and so sees what the loop has appended."
  sls: |
    {% set seen = [] %}
    {% for name in ['a', 'a', 'b'] | reject('in', seen) %}{% do seen.append(name) %}{% endfor %}
    seen: {{ seen }}
sorting:
  about: Sorting ignores case unless told, and is stable.
  sls: |
    {% set rows = [{'a': 2, 'b': 1}, {'a': 1, 'b': 2}, {'a': 1, 'b': 1}] %}
    sort: {{ [['b', 'C', 'a'] | sort, ['b', 'C', 'a'] | sort(true, case_sensitive=true)] }}
    attribute: {{ [rows | sort(attribute='a'), rows | sort(attribute='a,b')] }}
    sorted_ignorecase: {{ ['b', 'C', 'a'] | sorted_ignorecase }}
    {% set sizes = {'b': 1, 'C': 3, 'a': 2} %}
    dictsort: {{ [sizes | dictsort, sizes | dictsort(true), sizes | dictsort(by='value', reverse=true)] | tojson }}
groupby:
  about: Groups come sorted, each named as its first item spells it.
  sls: |
    {% set hosts = [{'id': 1, 'dc': 'West'}, {'id': 2, 'dc': 'east'}, {'id': 3, 'dc': 'west'}, {'id': 4}] %}
    {% for group in hosts | groupby('dc', default='other') %}
    {{ group.grouper }}: {{ group.list | map(attribute='id') | list }}
    {% endfor %}
    by_case: {{ hosts[:3] | groupby('dc', case_sensitive=true) | map('first') | list }}

# ---- Serializers
json-and-tojson:
  about: "`json` sorts keys; `tojson` keeps their order and escapes what HTML minds."
  sls: |
    {% set data = {'b': [none, 1.0], 'a': "<é'>"} %}
    json: {{ [data | json, data | json(sort_keys=false), data | json(indent=1)] | tojson }}
    tojson: {{ [data | tojson, data | tojson(indent=1, sort_keys=true)] | tojson }}
    options: {{ data | tojson(ensure_ascii=false, separators=(',', ':')) | tojson }}
    keys: {{ {1: 'a', none: 'b', false: 'c'} | tojson }}
yaml:
  about: "`yaml` sorts keys, folds long lines, and quotes text that would read as something else."
  sls: |
    {% set data = {'b': [{'c': none}, []], 'a': {'d': true}} %}
    styles: {{ [data | yaml, data | yaml(false), data | yaml(flow_style=none)] | tojson }}
    text: {{ ['yes', '0644', '09', '1e3', '1:30', '2020-01-01', 'a: b', '*a', '', 'é', 'a\nb'] | yaml | tojson }}
    scalars: {{ ['a', 1, 1e20, none] | map('yaml') | list | tojson }}
    long: {{ range(30) | list | yaml | tojson }}
    {% set shared = [1] %}
    anchors: {{ {'a': shared, 'b': shared} | yaml | tojson }}
yaml-scalars:
  about: These three write one scalar, safe to paste into YAML.
  sls: |
    {% set text = 'it\'s "é"\n\\' %}
    yaml_dquote: {{ [text | yaml_dquote, 1 | yaml_dquote] | tojson }}
    yaml_squote: {{ [text | yaml_squote, none | yaml_squote] | tojson }}
    yaml_encode: {{ [text, 'yes', 1, 1e20, true, none] | map('yaml_encode') | list | tojson }}
loading:
  about: "`load_yaml` has the rules of an SLS file, and `load_text` changes nothing."
  sls: |
    load_yaml: {{ 'mode: 0644\nday: 2020-01-01\non: ~' | load_yaml | tojson }}
    load_json: {{ '{"b": 1e2, "a": null}' | load_json | tojson }}
    load_text: {{ 'a: 1' | load_text | tojson }}
serializers-pass-undefined-on:
  about: A serializer hands an undefined value on, for a later `default` to replace.
  sls: |
    {% for name in ['json', 'tojson', 'yaml', 'load_yaml', 'load_json', 'load_text'] %}
    {{ name }}: {{ [grains.extra] | map(name) | map('default', 'absent') | first }}
    {% endfor %}
    direct: {{ grains.extra | yaml | default('{}') }}

# ---- Regular expressions and digests
regex-search-and-match:
  about: They give the groups, or the whole match where there are none, or None.
  sls: |
    search: {{ ['web01' | regex_search('\\d+'), 'web01' | regex_search('([a-z]+)(-)?'), 'a' | regex_search('b')] | tojson }}
    match: {{ ['web01' | regex_match('\\d+'), 'WEB01' | regex_match('web(..)', ignorecase=true)] | tojson }}
    lines: {{ ['a\nb' | regex_search('^b'), 'a\nb' | regex_search('^b', multiline=true), 'a\n' | regex_search('a$')] | tojson }}
regex-replace-and-escape:
  about: Patterns and replacements are Python's.
  sls: |
    groups: {{ 'web01' | regex_replace('(?P<role>\\D+)(\\d+)', '\\2-\\g<role>') }}
    flags: {{ 'A\na' | regex_replace('^a', '#', ignorecase=true, multiline=true) | tojson }}
    empty: {{ ['abc' | regex_replace('b*', '-'), 'abc' | regex_replace('(.*)', '[\\1]')] | tojson }}
    braces: {{ '${name}' | regex_replace('\\${(\\w+)}', '\\1') }}
    escape: {{ 'a-b_c.d/e f*' | regex_escape | tojson }}
digests:
  about: Text is hashed and encoded as UTF-8.
  sls: |
    {% for name in ['md5', 'sha1', 'sha256', 'sha512', 'base64_encode'] %}
    {{ name }}: {{ ['né'] | map(name) | first }}
    {% endfor %}
    one_line: {{ ('a' * 70) | base64_encode }}
    base64_decode: {{ 'bs\nOp\n' | base64_decode }}
base64-decode-is-lenient:
  about: Spare padding and stray bits at the end are ignored.
  sls: |
    decoded: {{ ['YWJj=', 'YQ===', 'YR=='] | map('base64_decode') | list }}

# ---- Tests
tests-of-kind:
  about: A boolean is a number but no integer, and text and dicts are sequences.
  sls: |
    {% set values = [none, true, false, 1, 1.5, 'a', [1], (2,), {'k': 1}] %}
    {% for name in ['none', 'boolean', 'true', 'false', 'integer', 'float', 'number', 'string', 'mapping',
      'list', 'iterable', 'sequence'] %}
    is_{{ name }}: {{ values | select(name) | list | tojson }}
    {% endfor %}
    defined: {{ [none is defined, unset is defined, unset is undefined] }}
    callable: {{ [range is callable, 'a'.upper is callable, 'a' is callable] }}
    escaped: {{ ['a' is escaped, 'a' | safe is escaped] }}
    names: {{ ['md5' is filter, 'uuid' is filter, 'bool' is filter, 'match' is test, 'search' is test] }}
tests-of-value:
  about: Each comparison has several names; `match` is anchored at the start.
  sls: |
    {% for name in ['==', 'eq', 'equalto', '!=', 'ne', '<', 'lt', 'lessthan', '<=', 'le', '>', 'gt',
      'greaterthan', '>=', 'ge', 'divisibleby'] %}
    "{{ name }}": {{ [1, 2, 3] | select(name, 2) | list }}
    {% endfor %}
    parity: {{ [-3 is odd, 0 is even, 3 is even] }}
    case: {{ ['a1' is lower, '1' is lower, 'A-B' is upper] }}
    sameas: {{ [false is sameas false, 0 is sameas false, [] is sameas([])] }}
    in: {{ [1 is in [1], 'eb' is in 'web', 1 is not in [1]] }}
    match: {{ ['web1' is match('w.b'), 'web1' is match('eb'), 'WEB' is match('web', ignorecase=true)] }}

# ---- Functions
grains-get:
  about: A missing grain is empty text; one that holds None is not missing.
  minions: [{id: web1, grains: {os: Debian, rack: null, ip: {"eth0:1": [10.0.0.1], lo: [127.0.0.1]}}}]
  sls: |
    {% set get = salt['grains.get'] %}
    found: {{ [get('ip:lo:0'), get('ip|eth0:1', delimiter='|'), get(key='rack', default='a')] | tojson }}
    missing: {{ [get('nope'), get('nope', none), get('os:x', 'a'), get('ip:lo:5', [])] | tojson }}
    spellings: {{ [salt.grains.get('os'), salt['grains.fetch']('os')] }}
grains-get-has-its-own-copy:
  about: A change to what `grains.get` returns does not reach the variable `grains`.
  minions: [{id: web1, grains: {roles: [web]}}]
  sls: |
    {% set roles = salt['grains.get']('roles', []) %}
    {% do roles.append('common') %}
    roles: {{ roles }}
    grain: {{ grains.roles }}
grains-get-copies-at-first-collection:
  about: "`grains.get` sees changes to the variable `grains` only until it has returned a list or a dict."
  minions: [{id: web1, grains: {tier: bronze, roles: [web]}}]
  sls: |
    first: {{ salt['grains.get']('tier') }}
    {% do grains.update({'tier': 'silver'}) %}
    second: {{ salt['grains.get']('tier') }}
    roles: {{ salt['grains.get']('roles') }}
    {% do grains.update({'tier': 'gold'}) %}
    third: {{ salt['grains.get']('tier') }}
grains-filter-by:
  about: Keys are globs, matched against the grain as text; in a list grain the first item that matches wins.
  minions: [{id: web1, grains: {os_family: Debian, osmajorrelease: 12, roles: [web, db], disk: {kind: ssd}}}]
  sls: |
    {% set by = salt['grains.filter_by'] %}
    family: {{ by({'RedHat': 'httpd', 'Deb*': 'apache2'}) }}
    number: {{ by({11: 'old', 12: 'new'}, 'osmajorrelease') }}
    list: {{ by({'db': 1, 'web': 2}, grain='roles') }}
    nested: {{ by({'ssd': 'none'}, grain='disk:kind') }}
    unmatched: {{ [by({'debian': 1}), by({'default': 2}), by({'Suse': 3}, default='Suse'), by({'*': 4}, 'nope')] | tojson }}
    {% set table = {'common': {'a': {'x': 1}, 'l': [1]}, 'Debian': {'z': 0, 'a': {'y': 2}}} %}
    layers: {{ by(table, base='common', merge={'a': {'x': 3}, 'l': [2]}) }}
    empty_merge: {{ by(table, merge='') }}
    merge_alone: {{ by({}, merge={'a': 1}) }}
pillar-get-while-empty:
  about: During a compile the pillar is empty, so each look-up gives its default.
  sls: |
    {% set get = salt['pillar.get'] %}
    get: {{ [get('a'), get('a:b', none), get('a', {'b': 1}, merge=true), salt['pillar.fetch']('a', 1)] | tojson }}
    filter_by: {{ salt['pillar.filter_by']({'web': 1, 'default': 2}, 'role') }}
pillar-get-after-external:
  about: With `ext_pillar_first` they see the external data, which `merge` puts over the default.
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      ext_pillar_first: true
      ext_pillar: [{cmd_yaml: 'echo "{role: web, app: {ports: [80]}}"'}]
  sls: |
    {% set get = salt['pillar.get'] %}
    found: {{ [get('app:ports:0'), get('app/ports', delimiter='/')] }}
    merged: {{ get('app', {'user': 'www', 'ports': [22]}, merge=true) }}
    joined: {{ get('app', {'ports': [22]}, merge=true, merge_nested_lists=true) }}
    list: {{ get('app:ports', [22, 80], merge=true) }}
    filter_by: {{ salt['pillar.filter_by']({'w*': {'a': 1}, 'all': {'b': 2}}, pillar='role', base='all') }}
pillar-raise-on-missing:
  about: With `pillar_raise_on_missing`, a missing key needs a default.
  minions: [{id: ok}, {id: bare, refused: undefined-name}]
  files:
    master.yaml: |
      pillar_roots: {base: ['@ROOT@/pillar']}
      pillar_raise_on_missing: true
  sls: |
    value: {{ salt['pillar.get']('a', 1) if grains.id == 'ok' else salt['pillar.get']('a') }}
