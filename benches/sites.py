"""Compares pillard with Salt on each tree of `shapes.py`, in answers and in CPU a minion.

Salt's time is the compile alone in a warm process. pillard's is its whole process for `compile --all`, and so includes
each minion's share of the one parse. Only the comparison of two sizes of map leaves that out.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path
from statistics import median

import costs
import shapes
from aims import conclude

ROUNDS = 3
LOOK_UP_SIZES = [1000, 100_000]


def compile_all(binary: Path, folder: Path, minions: dict[str, object]) -> float:
    """The CPU time for these minions. Their pillars are left in the file `all`."""
    (folder / "inventory.json").write_text(json.dumps(minions))
    return costs.of_command(
        [binary, "compile", f"--config={folder}/master.yaml", "--all"], folder / "all"
    ).cpu


def share_of_salt(binary: Path, folder: Path, name: str) -> float:
    shape = shapes.SHAPES[name]
    shapes.generate(folder, shape, shape.size, shape.minions)
    salt = costs.Salt(folder)
    minions = salt.inventory
    rounds = [
        (salt.seconds_a_minion(1), compile_all(binary, folder, minions) / len(minions)) for _ in range(ROUNDS)
    ]
    with (folder / "all").open() as lines:
        sampled = (line for line in lines if line.split('"', 4)[3] in salt.pillars)
        answers = {line["id"]: line["pillar"] for line in map(json.loads, sampled)}
    if any(
        not pillar or json.dumps(answers[it]) != json.dumps(pillar) for it, pillar in salt.pillars.items()
    ):
        sys.exit(f"{name}: an answer differs from Salt's")
    of_salt, own = (median(column) for column in zip(*rounds, strict=True))
    share = median(own / of_salt for of_salt, own in rounds)
    print(f"{name:34} Salt {of_salt:6.2f} s, pillard {own * 1e3:6.3f} ms: 1/{1 / share:.0f}")
    return share


def look_up_seconds(binary: Path, folder: Path, size: int) -> float:
    """The same number of minions at each size, which take turns at 1,000 of the hosts."""
    shapes.generate(
        folder,
        shapes.with_a_map(shapes.IMPORT + "host: {{ hosts[grains.id.split('+')[0]] | json }}\n"),
        size,
        1000,
    )
    listed = json.loads((folder / "inventory.json").read_text())
    minions: dict[str, object] = {f"{name}+{n}": {} for n in range(100) for name in listed}
    # The first run has a few minions, so that each thread does in both runs what it does only once.
    few = dict(list(minions.items())[:10])
    rounds = [(compile_all(binary, folder, few), compile_all(binary, folder, minions)) for _ in range(ROUNDS)]
    first = median(first for first, _ in rounds)
    each = median(whole - first for first, whole in rounds) / (len(minions) - len(few))
    print(f"a look-up among {size:,} hosts: at first {first * 1e3:.0f} ms, then {each * 1e6:.1f} µs")
    return each


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the names of the shapes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folders = (Path(name) / str(n) for n in range(100))
        shares = {
            it: share_of_salt(args.binary, next(folders), it)
            for it in shapes.SHAPES
            if re.search(args.only, it)
        }
        small, large = (look_up_seconds(args.binary, next(folders), size) for size in LOOK_UP_SIZES)
    conclude(
        {f"{name}: 1/1000 of Salt's": share * 1000 for name, share in shares.items()}
        | {"a look-up among 100,000 hosts: twice that among 1,000": large / small / 2}
    )


if __name__ == "__main__":
    main()
