"""SLS files that change and search a map of hosts, which pillard parses once for all of them.

Salt parses the map anew for each file. So if one file's change reached another, their answers would differ.
"""

import json
import random

import yaml

from differential.grammar import Expander, Grammar

# There are enough hosts for pillard to remember what a loop over them has done.
HOSTS = {
    f"{'hH'[n % 7 == 3]}{n * 7 % 130}": {
        "rack": f"r{n % 5}",
        "cpus": [1, 2, True, 2.0][n % 4],
        "tags": ["all", f"t{n % 3}"],
        "disk": {"size": n % 6},
        **({"vip": [None, "v", ""][n % 3]} if n % 4 == 1 else {}),
    }
    for n in range(130)
}

SHARED = {
    "hosts.yaml": yaml.safe_dump(HOSTS, sort_keys=False),
    "hosts.json": json.dumps(HOSTS),
    "hosts.jinja": f"{{% set hosts = {HOSTS} %}}",
    "groups.jinja": """
        {% set racks, pairs, nested, held, twice = {}, [], {}, [], {} %}
        {% for name, host in hosts.items() %}{% do racks.setdefault(host.rack, []).append(name) %}{% endfor %}
        {% for name in hosts if hosts[name].rack == rack %}{% do pairs.append((loop.index, name)) %}{% endfor %}
        {% for name, host in hosts | dictsort %}{% do nested.setdefault(host.rack, {'n': []}).n.append(1) %}{% endfor %}
        {% for host in hosts.values() %}{% do held.append(host) %}{% endfor %}
        {% for name in hosts %}{% set own = [name] %}{% do twice.update(a=own, b=own) %}{% endfor %}
    """,
    "anchors.jinja": "{% for name in hosts %}{% if loop.first %}{{ [a, b] | yaml | length }}{% endif %}{% endfor %}",
    "marks.jinja": "{% for host in hosts.values() %}{% do host.tags.append(rack) %}{% endfor %}",
    "lines.jinja": "{% for name, host in hosts.items() %}\n  {{ name }}: {{ host.rack == rack }}{% endfor %}",
    "rows.yaml": yaml.safe_dump(list(HOSTS.values()), sort_keys=False),
}

GRAMMAR: Grammar = {
    "file": (
        "",
        """
        «import»{% import_yaml 'rows.yaml' as rows %}{% set other = «copy» %}{% set ns = namespace(rack='r1') %}«changes»⏎«results»
        «import»{% set rows = hosts.values() | list %}{% set other = hosts %}{% set rack = «rack» %}«first»«shared_loops»
        """,
    ),
    "import": (
        """
        {% import_yaml 'hosts.yaml' as hosts %} ¦ {% import_json 'hosts.json' as hosts %} ¦ {% from 'hosts.jinja' import hosts %}
        {% load_yaml as hosts %}{% include 'hosts.yaml' %}{% endload %}
        {% import_yaml 'hosts.yaml' as first %}{% do first.h7.clear() %}{% import_yaml 'hosts.yaml' as hosts %}
        """,
        "",
    ),
    "copy": (
        """
        hosts ¦ hosts.copy() ¦ dict(hosts) ¦ salt['defaults.deepcopy'](hosts) ¦ salt['slsutil.merge'](hosts, {'h7': {'rack': 'r0'}})
        dict(hosts | dictsort) ¦ dict(hosts.items() | list)
        """,
        "",
    ),
    "map": ("hosts ¦ hosts ¦ other", ""),
    "name": ("'h0' ¦ 'h7' ¦ 'h14' ¦ 'h35' ¦ 'h33'", ""),
    "host": (
        "«map»[«name»] ¦ «map»[«name»] ¦ rows[3] ¦ rows[-1] ¦ («map».values() | list)[5] ¦ («map» | dictsort)[20][1] ¦ (rows | list)[30]",
        "",
    ),
    "change": (
        """
        «host».update(rack='r1') ¦ «host».tags.append('t1') ¦ «host».tags.reverse() ¦ «host».disk.update(size=1) ¦ «host».pop('vip', 0)
        «host».setdefault('vip', 'new') ¦ «map».update({«name»: rows[1]}) ¦ «map».update(extra=rows[2]) ¦ «map».pop('h28', 0)
        «map».popitem() ¦ rows.append(«host») ¦ rows.insert(0, rows[7]) ¦ salt['defaults.merge'](«host», {'disk': {'kind': 'ssd'}})
        «map» | set_dict_key_value('h7:disk:size', 9) ¦ salt['grains.filter_by'](«map», default='h7', merge={'rack': 'r1'})
        """,
        "",
    ),
    "changes": ("∅ ¦ {% do «change» %}", "«changes»«changes» ¦ {% do «change» %}«changes»"),
    "test": (
        """
        host.rack == 'r1' ¦ host.rack != ns.rack ¦ host['rack'] == ns.rack ¦ host.cpus == 1 ¦ host.cpus == 2.0 ¦ 't1' in host.tags
        host.rack in ['r0', ns.rack] ¦ host.vip is defined ¦ host.get('vip') ¦ host.get('vip', 'v') == 'v' ¦ host.disk.size == 1
        host.tags[0] == 't1' ¦ 'vip' not in host ¦ host.rack.endswith('3') ¦ host.items is undefined ¦ host.rack == «host».rack
        """,
        "«test» and «test» ¦ «test» or «test» ¦ not «test»",
    ),
    "of_pair": (
        "«test» ¦ «test» ¦ name == «name» ¦ name.startswith('H') ¦ other.get(name) == host ¦ «map»[name].rack == 'r2'",
        "",
    ),
    "pairs": ("«map».items() ¦ «map» | dictsort ¦ «map».items() | list", ""),
    "values": ("«map».values() ¦ «map».values() | list ¦ rows", ""),
    "inside": (
        """
        ∅ ¦ ∅ ¦ {% set ns.rack = 'r4' %} ¦ {% do «host».update(rack='r1') %} ¦ {% do host.tags.insert(0, 't1') %}
        {% do hosts.update(h33={'rack': 'r1', 'cpus': 1, 'tags': ['t1'], 'disk': {'size': 1}}) %}
        """,
        "",
    ),
    "selection": (
        """
        selectattr('rack', 'equalto', 'r1') ¦ rejectattr('rack', 'ne', ns.rack) ¦ selectattr('vip', 'defined') ¦ selectattr('disk.size')
        selectattr('rack', 'in', ['r1', 'r2']) ¦ selectattr('cpus', '==', true) ¦ rejectattr('tags.1', 'in', 't0t1')
        """,
        "",
    ),
    "result": (
        """
        "{% for name, host in «pairs» if «of_pair» %}{{ name }}{{ loop.index }}«inside» {% endfor %}"
        "{% for name, host in «pairs» %} {% if «of_pair» %}{{ name }}«inside»{% endif %}{% else %}none{% endfor %}"
        "{% for host in «values» if «test» %}{{ host.disk.size }}«inside»{% endfor %}"
        "{% for name in hosts if hosts[name].rack == ns.rack %}{{ name }}{% do hosts.h33.update(rack='r1') %}{% endfor %}"
        {{ «values» | «selection» | map(attribute='disk') | list | json }} ¦ {{ «host» | json }} ¦ {{ «map» | tojson }} ¦ {{ rows | json }}
        {{ «map» | json_query("* | [?rack == 'r1'].disk.size") }} ¦ {{ rows | json_query("[?vip == 'v' && cpus].rack") }}
        {{ [«name» in («map» | list), «host» in rows, «host» is sameas «host», hosts == other] }}
        """,
        "",
    ),
    "rack": ("'r1' ¦ 'r2' ¦ 1 ¦ true", ""),
    "twin": ("hosts ¦ again", ""),
    "first": ("∅ ¦ ∅ ¦ ∅ ¦ {% do «change» %}", ""),
    "shared_loops": (
        """
        {% import 'groups.jinja' as made with context %}{% do «regroup» %}a: {{ [made.racks, made.pairs, made.nested, made.twice, hosts.h0] | json }}
        {% import_yaml 'hosts.yaml' as again %}{% set a, b = hosts.h0, «twin».h0 %}a: {% include 'anchors.jinja' %}
        {% include 'marks.jinja' %}a: {{ hosts.h7 | json }} ¦ a:⏎␣␣first: {{ rack }}{% include 'lines.jinja' %}⏎␣␣last: 1
        """,
        "",
    ),
    "regroup": (
        "made.racks.r1.append(rack) ¦ made.pairs.clear() ¦ made.nested.r0.n.pop() ¦ made.held[0].clear() ¦ made.twice.a.append(rack)",
        "",
    ),
    "results": ("a: «result»⏎b: «result»⏎c: «result»⏎", ""),
}
EXPANDER = Expander(GRAMMAR)


def generate(chance: random.Random) -> str:
    return EXPANDER.expand(chance, "file", 4)
