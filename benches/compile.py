"""Compares `pillard compile` with Salt on the same fleet, in answers and in CPU; and `diff` with `compile --all`.

Salt's time is the compile alone in a warm process, on a sample. pillard's is its whole process: start-up, reading
the inventory and printing too. They take turns, so that the machine's changing speed cancels out.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import costs
import fleet
from aims import conclude

ROUNDS, SAMPLE = 5, 40


def commit_and_edit(folder: Path) -> None:
    """The edit changes every minion's pillar, which is the most work that one file can make."""
    git = ["git", "-C", str(folder), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    for words in [["init"], ["add", "pillar"], ["commit", "--message=first"]]:
        subprocess.run(git + words, check=True, capture_output=True)
    with (folder / "pillar/common/sysctl.sls").open("a") as file:
        file.write("  edited: 1\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minions", type=int, default=10_000)
    args, rounds = parser.parse_args(), list[dict[str, float]]()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fleet.generate(folder, args.minions)
        commit_and_edit(folder)
        salt, config = costs.Salt(folder), f"--config={folder}/master.yaml"
        first, grains = next(iter(salt.inventory.items()))
        (folder / "grains.json").write_text(json.dumps(grains))
        one = [args.binary, "compile", config, f"--grains={folder}/grains.json", first]
        for _ in range(ROUNDS):
            whole = costs.of_command([args.binary, "compile", config, "--all"], folder / "all")
            rounds.append(
                {
                    "Salt, a minion": salt.seconds_a_minion(SAMPLE),
                    "--all, a minion": whole.cpu / args.minions,
                    "one minion": median(costs.of_command(one, folder / "one").cpu for _ in range(20)),
                    "--all, wall": whole.wall,
                    "diff, wall": costs.of_command(
                        [args.binary, "diff", config, "--against=HEAD"], folder / "diff"
                    ).wall,
                }
            )
        with (folder / "all").open() as lines:
            answers = {line["id"]: json.dumps(line["pillar"]) for line in map(json.loads, lines)}
        equal = sum(answers[minion] == json.dumps(pillar) for minion, pillar in salt.pillars.items())
        print(f"{equal} of {len(salt.pillars)} sampled answers equal Salt's")
        is_right = json.dumps(json.loads((folder / "one").read_text())) == answers[first]
        if (
            equal != len(salt.pillars)
            or not is_right
            or f"{args.minions:,} changed" not in (folder / "diff").read_text()
        ):
            sys.exit("an answer is wrong")

    for what in rounds[0]:
        times = [it[what] * 1e3 for it in rounds]
        print(f"{what:16} {median(times):9.3f} ms ({min(times):.3f} to {max(times):.3f})")

    def ratio(what: str, peer: str) -> float:
        return median(it[what] / it[peer] for it in rounds)

    conclude(
        {
            "CPU a minion in compile --all: 1/1500 of Salt's": ratio("--all, a minion", "Salt, a minion")
            * 1500,
            "compile of one minion: 1/20 of Salt's": ratio("one minion", "Salt, a minion") * 20,
            "diff of one file: twice compile --all": ratio("diff, wall", "--all, wall") / 2,
        }
    )


if __name__ == "__main__":
    main()
