"""Whole sites: options, top files, includes, environments and external pillars, as conformance cases."""

import random
from typing import Any

import yaml

NAMES = ["a", "b", "c", "d.x", "d.y", "d", "e.f.g"]
FILES = {"a": "a.sls", "b": "b/init.sls", "c": "c.sls", "d.x": "d/x.sls", "d.y": "d/y.sls", "d": "d/init.sls"}
TARGETS = [
    "*", "web*", "db?", "G@os:Debian", "G@roles:web and not db*", "L@web1,db1", "E@^w", "N@front",
    "S@10.0.0.0/8", "P@os:(Rocky|Suse)", "I@k:*", "web1 or ( G@roles:db and G@os:R* )", "not *1",
]  # fmt: skip
MINIONS = [
    {"id": "web1", "grains": {"os": "Debian", "roles": ["web"], "ipv4": ["10.1.0.1"]}},
    {"id": "db1", "grains": {"os": "Rocky", "roles": ["db", "web"], "ipv4": ["192.0.2.1"]}},
]
OPTIONS: dict[str, list[Any]] = {
    "pillar_source_merging_strategy": ["recurse", "overwrite", "aggregate", "none", "list"],
    "pillar_merge_lists": [True],
    "pillar_includes_override_sls": [True],
    "ext_pillar_first": [True],
    "pillarenv_from_saltenv": [True],
    "env_order": [["dev", "base"]],
    "pillar": [{"k": {"own": 1}, "from_options": [1]}],
}
TEMPLATED = [
    "os: {{ grains.os }}",
    "seen: {{ pillar.keys() | list }}",
    "got: {{ salt['pillar.get']('k:l', 'unset') | tojson }}",
    "place: {{ [sls, saltenv, slspath, tpldir, tplfile] }}",
    "given: {{ size | default(0) }}",
    "option: {{ salt['config.get']('k', 'unset') | tojson }}",
    "is_there: {{ salt['pillar.file_exists']('d/x.sls', saltenv) }}",
    "{% do grains.roles.append('added') %}roles: {{ grains.roles }}",
]
STACK_TEMPLATED = [
    "so_far: {{ stack | tojson }}",
    "given: {{ pillar.get('k') | json }}",
    "who: {{ minion_id }}-{{ __grains__.os }}-{{ missing }}",
    "got: {{ __salt__['pillar.get']('k', 'unset') | json }}",
]


def value(chance: random.Random, depth: int, has_markers: bool) -> Any:
    def marker() -> list[Any]:
        strategy = chance.choice(["merge-first", "merge-last", "remove", "overwrite"])
        return [("__", strategy)] if has_markers and chance.random() < 0.3 else []

    kind = chance.randrange(5 if depth else 2)
    if kind == 0:
        return chance.choice([1, 2, "x", None, True, ""])
    if kind == 1:
        return [dict([pair]) for pair in marker()] + chance.choices(
            [1, 2, "x", {"k": 1}], k=chance.randrange(3)
        )
    keys = chance.sample(["k", "l", "m"], chance.randrange(4))
    return dict(marker() + [(key, value(chance, depth - 1, has_markers)) for key in keys])


def data(chance: random.Random, templated: list[str], has_markers: bool = False) -> str:
    mapping = {
        key: value(chance, 2, has_markers) for key in chance.sample(["k", "l", "m"], chance.randint(1, 3))
    }
    line = chance.choice(templated) + "\n" if templated and chance.random() < 0.4 else ""
    return str(yaml.safe_dump(mapping, sort_keys=False)) + line


def sls(chance: random.Random) -> str:
    def include() -> Any:
        name = chance.choice([*NAMES, "d.*", ".x" if chance.random() < 0.2 else "c"])
        options = chance.choice([None, None, {"key": "k:l"}, {"key": "n"}, {"defaults": {"size": 7}}])
        return {name: options} if options else name

    includes = [include() for _ in range(chance.choice([0, 0, 0, 1, 2]))]
    return (yaml.safe_dump({"include": includes}) if includes else "") + data(chance, TEMPLATED)


def top(chance: random.Random, envs: list[str]) -> str:
    def names() -> list[Any]:
        extra: Any = chance.choice(
            [[], [], [], [{"order": chance.randint(-1, 2)}], ["absent", {"ignore_missing": True}]]
        )
        return [*chance.sample([*NAMES, "d.*"], chance.randint(1, 3)), *extra]

    sections = {
        env: {target: names() for target in chance.sample(TARGETS, chance.randint(1, 4))} for env in envs
    }
    return str(yaml.safe_dump(sections, sort_keys=False))


def ext_pillar(chance: random.Random, folder: str, files: dict[str, str]) -> dict[str, Any]:
    kind = chance.choice(["cmd_yaml", "stack", "stack", "file_tree"])
    if kind == "cmd_yaml":
        files[f"{folder}.yaml"] = data(chance, [])
        return {kind: f"cat @ROOT@/{folder}.yaml"}
    if kind == "stack":
        files[f"{folder}/stack.cfg"] = "*.yml\n# note\n{{ minion_id }}/own.yml\n"
        for name in ["1.yml", "2.yml", "3.yml", "web1/own.yml"]:
            files[f"{folder}/{name}"] = data(chance, STACK_TEMPLATED, has_markers=True)
        return {kind: f"@ROOT@/{folder}/stack.cfg"}
    # One file and one folder, since Salt lists more in the disk's order.
    for name in chance.sample(["k/l", "k/m/n", "l"], chance.randint(1, 3)):
        files[f"{folder}/hosts/web1/{name}"] = chance.choice(
            ["", "text\n", "{{ 1 }}\n\n", "#!jinja|yaml\nk: [{{ 2 }}]"]
        )
    is_template = {"template": True, "render_default": "jinja"} if chance.random() < 0.5 else {}
    return {
        kind: {
            "root_dir": f"@ROOT@/{folder}",
            "keep_newline": chance.choice([True, False, ["k/*"]]),
            **is_template,
        }
    }


def generate(chance: random.Random) -> dict[str, Any]:
    envs = ["base", "dev"] if chance.random() < 0.4 else ["base"]
    files = {}
    for env in envs:
        files[f"{env}/top.sls"] = top(chance, [env] if chance.random() < 0.7 else envs)
        for name in NAMES:
            for root in chance.choice([[env], [env], [f"{env}2"], [env, f"{env}2"]]):
                files[f"{root}/{FILES.get(name, 'e/f/g.sls')}"] = sls(chance)
    options = {name: chance.choice(values) for name, values in OPTIONS.items() if chance.random() < 0.25}
    options["pillar_roots"] = {env: [f"@ROOT@/{env}", f"@ROOT@/{env}2"] for env in envs}
    options["nodegroups"] = {"front": "G@roles:web and web*"}
    options["ext_pillar"] = [
        ext_pillar(chance, f"ext{at}", files) for at in range(chance.choice([0, 1, 1, 2]))
    ]
    files["master.yaml"] = yaml.safe_dump(options, sort_keys=False)
    asked = chance.choice([{}, {}, {"pillarenv": envs[-1]}, {"saltenv": envs[-1]}])
    return {"files": files, "minions": [{**chance.choice(MINIONS), **asked}]}
