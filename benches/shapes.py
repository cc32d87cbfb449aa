"""Trees of the shapes that real sites have, in which each minion needs a render of its own.

python benches/shapes.py DIR SHAPE [--size N]   writes master.yaml, pillar/ and inventory.json
"""

import argparse
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleet import ROLES, SITES, TEAMS

Hosts = dict[str, dict[str, Any]]

IMPORT = '{% import_yaml "hosts.yaml" as hosts %}\n'
LOOK_UP = "host: {{ hosts[grains.id] | json }}\n"
ME = "{% set me = hosts[grains.id] %}\n"

# What `host.sls` does with a map of all hosts. PILLAR stands for the pillar root.
USES_OF_A_MAP = {
    "import_yaml": IMPORT + LOOK_UP,
    "import_json": '{% import_json "hosts.json" as hosts %}\n' + LOOK_UP,
    "from map.jinja": '{% from "map.jinja" import hosts with context %}\n' + LOOK_UP,
    "load_yaml": '{% load_yaml as hosts %}{% include "hosts.yaml" %}{% endload %}\n' + LOOK_UP,
    "Jinja literal": '{% from "literal.jinja" import hosts %}\n' + LOOK_UP,
    "file.read": '{% set hosts = salt["file.read"]("PILLAR/hosts.yaml") | load_yaml %}\n' + LOOK_UP,
    "slsutil.renderer": '{% set hosts = salt["slsutil.renderer"]("PILLAR/hosts.yaml") %}\n' + LOOK_UP,
    "templated map": '{% import_yaml "templated.yaml" as hosts %}\n' + LOOK_UP,
    "changed map": IMPORT
    + '{% do hosts[grains.id].update(is_me=true) %}{% do hosts[grains.id].tags.append("own") %}\n'
    + '{% set hosts = salt["slsutil.merge"](hosts, {grains.id: {"rack": "spare"}}) %}\n'
    + LOOK_UP,
    "filter_by": IMPORT + 'host: {{ salt["grains.filter_by"](hosts, grain="id") | json }}\n',
    "loop": IMPORT
    + ME
    + "peers:\n{% for name, host in hosts.items() if host.rack == me.rack %}\n"
    + "  {{ name }}: {{ host.address }}\n{% endfor %}\n",
    "sorted loop": IMPORT
    + "{% for name, host in hosts | dictsort %}\n{%- if name == grains.id %}\n"
    + "host: {{ host | json }}\n{% endif -%}\n{% endfor %}\n",
    "loop that groups all": IMPORT
    + "{% set racks = {} %}\n{% for name, host in hosts.items() -%}\n"
    + "{% do racks.setdefault(host.rack, []).append(name) %}\n{%- endfor %}\n"
    + "peers: {{ racks[hosts[grains.id].rack] | json }}\n",
    "loop that prints all": IMPORT
    + LOOK_UP
    + "addresses:\n{%- for name, host in hosts.items() %}\n  {{ name }}: {{ host.address }}\n{%- endfor %}\n",
    "loop that prints all others": IMPORT
    + "addresses:\n{%- for name, host in hosts.items() if name != grains.id %}\n"
    + "  {{ name }}: {{ host.address }}\n{%- endfor %}\n",
    "selectattr": IMPORT
    + ME
    + 'peers: {{ hosts.values() | selectattr("rack", "equalto", me.rack) | map(attribute="address") | list }}\n',
    "json_query": IMPORT
    + ME
    + """peers: {{ hosts | json_query("* | [?rack == '" ~ me.rack ~ "'].address") }}\n""",
}

# The nth target of a top file, for a host and its name, and the matcher that it needs.
TARGETS: dict[str, tuple[Callable[[str, dict[str, Any]], str], str]] = {
    "ids": (lambda name, _: name, "compound"),
    "globs": (lambda name, _: f"*-{name.split('-')[1][:5]}.*", "glob"),
    "lists": (lambda name, _: f"{name},spare-{name},old-{name}", "list"),
    "regular expressions": (
        lambda name, _: rf"^[a-z]+-{name.split('-')[1][:5]}\.(ams|fra|iad|sfo|sin)\..*$",
        "pcre",
    ),
    "grains": (lambda _, host: f"serial:{host['serial']}", "grain"),
    "grain expressions": (lambda _, host: f"serial:{host['serial']}(-spare)?$", "grain_pcre"),
    "networks": (lambda _, host: f"{host['address']}/32", "ipcidr"),
    "compound": (
        lambda name, host: (
            f"G@role:{host['role']} and ( {name.split('.')[0]}* or S@{host['address']} ) and not E@^old"
        ),
        "compound",
    ),
}

OWN_TARGET = "  'L@{{ grains.id }}':\n    - ignore_missing: true\n    - hosts.{{ grains.serial }}\n"


@dataclass
class Shape:
    files: Callable[[Hosts], dict[str, str]]
    size: int
    # How many to compile, which is fewer where each pillar has a line for every host.
    minions: int


def hosts_of(count: int) -> Hosts:
    rng, hosts = random.Random(1), Hosts()
    for n in range(count):
        role, site = ROLES[n % len(ROLES)], rng.choice(SITES)
        hosts[f"{role}-{n:05d}.{site}.example.com"] = {
            "address": f"10.{n >> 16}.{(n >> 8) & 255}.{n & 255}",
            "mac": "52:54:00:" + rng.randbytes(3).hex(":") + "a",
            "role": role,
            "site": site,
            "rack": f"{site}-r{rng.randrange(count // 100 + 1)}",
            "serial": f"sn{rng.getrandbits(40):010x}",
            "owner": rng.choice(TEAMS),
            "tags": ["managed", rng.choice(["prod", "qa", "dev"])],
        }
    return hosts


def as_yaml(hosts: Hosts) -> str:
    return "".join(
        f"{name}:\n" + "".join(f"  {key}: {value}\n" for key, value in host.items())
        for name, host in hosts.items()
    )


def with_a_map(use: str) -> Shape:
    def files(hosts: Hosts) -> dict[str, str]:
        text = as_yaml(hosts)
        maps = {
            "hosts.yaml": text,
            "hosts.json": json.dumps(hosts, indent=1),
            "literal.jinja": "{% set hosts = " + json.dumps(hosts, indent=1) + " %}\n",
            "templated.yaml": "{# Written by the CMDB. #}\n"
            + text
            + "gateway: {address: {{ '10.0.0.1' }}}\n",
        }
        used = {name: text for name, text in maps.items() if name in use} or {"hosts.yaml": text}
        return {**used, "top.sls": "base:\n  '*':\n    - host\n", "map.jinja": IMPORT, "host.sls": use}

    return Shape(files, 10_000, 500 if "addresses" in use else 5000)


def with_targets(kind: str, last_lines: str = "") -> Shape:
    def files(hosts: Hosts) -> dict[str, str]:
        target, matcher = TARGETS[kind]
        lines = (
            f"  '{target(name, host)}':\n    - match: {matcher}\n    - roles.{host['role']}\n"
            for name, host in hosts.items()
        )
        roles = {f"roles/{role}.sls": f"roles:\n  {role}: true\n" for role in ROLES}
        return {**roles, "top.sls": "base:\n" + "".join(lines) + last_lines}

    return Shape(files, 5000, 5000)


SHAPES = (
    {f"map: {name}": with_a_map(use) for name, use in USES_OF_A_MAP.items()}
    | {f"top: {kind}": with_targets(kind) for kind in TARGETS}
    | {"top: reads the id": with_targets("regular expressions", OWN_TARGET)}
)


def generate(folder: Path, shape: Shape, size: int, minions: int) -> None:
    """The inventory has `minions` of the hosts, spread evenly."""
    hosts = hosts_of(size)
    for name, text in shape.files(hosts).items():
        path = folder / "pillar" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text.replace("PILLAR", str(folder / "pillar")))
    inventory = {
        name: {
            "id": name,
            "role": host["role"],
            "serial": host["serial"],
            "ipv4": [host["address"], "127.0.0.1"],
        }
        for name, host in list(hosts.items())[:: max(1, size // minions)]
    }
    (folder / "inventory.json").write_text(json.dumps(inventory))
    (folder / "master.yaml").write_text(
        f"pillar_roots:\n  base:\n    - {folder}/pillar\npillard:\n  inventory: {folder}/inventory.json\n"
        "  inventory_complete: true\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument(
        "--size", type=int, help="how many hosts the map has, or how many targets the top file"
    )
    parser.add_argument("--minions", type=int, default=1000)
    args = parser.parse_args()
    shape = SHAPES[args.shape]
    generate(args.folder.resolve(), shape, args.size or shape.size, args.minions)


if __name__ == "__main__":
    main()
