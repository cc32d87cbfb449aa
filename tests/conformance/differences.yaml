# One case for each kind of difference that tools/differential has found.

yaml-cannot-load-markup:
  about: What `yaml` and `json` give is markup, which `load_yaml` refuses and `load_json` takes.
  sls: |
    json: {{ [1] | json | load_json }}
    plain: {{ ([1] | yaml ~ '') | load_yaml }}
    {% if grains.id == 'markup' %}v: {{ [1] | yaml | load_yaml }}{% endif %}
  minions: [{id: ok}, {id: markup}]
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
  minions: [{id: ok}, {id: number}]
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
  minions: [{id: ok}, {id: reverse}, {id: tuple}]
xml-lists-of-text:
  about: A list of text fails if an item has a single character.
  sls: |
    v: {{ {'r': {'tag': ['xx', 'y' if grains.id == 'short' else 'yy']} } | xml | tojson }}
  minions: [{id: ok}, {id: short}]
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
  sls: |
    v: {{ [none, [['KEY', 'a'], ['value', 1]]] | from_entries }}
numbers-from-odd-text:
  about: "`to_num` reads bytes, and `human_to_bytes` refuses several lines."
  sls: |
    v: {{ '12' | to_bytes | to_num }}
    {% if grains.id == 'lines' %}w: {{ '1 k\nb' | human_to_bytes }}{% endif %}
  minions: [{id: ok}, {id: lines}]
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
