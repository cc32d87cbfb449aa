"""Compares `pillard compile --all` with Salt on the same fleet, in one run: answers, then CPU a minion.

Salt's time is the compile alone in a warm process, on a sample. pillard's is its whole process, on all
minions: start-up, reading the inventory and printing too. Exits 1 if an answer differs or the aim is missed.
"""

import argparse
import json
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import salt.config
import salt.pillar

import fleet

AIM = 300
PILLARD_RUNS = 5


def run_salt(folder: Path, sample_size: int) -> tuple[float, dict[str, Any]]:
    """CPU seconds a minion, and the pillars of the sample."""
    inventory = json.loads((folder / "inventory.json").read_text())
    sample = random.Random(2).sample(list(inventory), sample_size)
    options = salt.config.master_config(str(folder / "master.yaml"))
    scratch = str(folder / "salt")
    options.update(cachedir=scratch, sock_dir=scratch, pki_dir=scratch, minion_data_cache=False)

    def compile_one(minion: str) -> Any:
        return salt.pillar.Pillar(options, inventory[minion], minion, None).compile_pillar()

    compile_one(sample[0])
    start = time.process_time()
    pillars = {minion: compile_one(minion) for minion in sample}
    return (time.process_time() - start) / sample_size, pillars


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_pillard(binary: Path, folder: Path) -> float:
    """CPU seconds for the whole fleet, whose pillars go to `pillars.jsonl`."""
    command = [str(binary), "compile", "--config", str(folder / "master.yaml"), "--all", "--output", "json"]
    start = children_cpu()
    with (folder / "pillars.jsonl").open("wb") as out:
        subprocess.run(command, stdout=out, check=True)
    return children_cpu() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minions", type=int, default=10_000)
    parser.add_argument("--sample", type=int, default=200, help="how many minions Salt compiles")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fleet.generate(folder, args.minions)
        salt_cpu, expected = run_salt(folder, min(args.sample, args.minions))
        runs = [run_pillard(args.binary, folder) / args.minions for _ in range(PILLARD_RUNS)]
        with (folder / "pillars.jsonl").open() as lines:
            answers = {line["id"]: json.dumps(line["pillar"]) for line in map(json.loads, lines)}

    equal = sum(answers.get(minion) == json.dumps(pillar) for minion, pillar in expected.items())
    ratio = salt_cpu / statistics.median(runs)
    print(f"answers  {equal} of {len(expected)} sampled equal Salt's; pillard compiled {len(answers)}")
    print(f"Salt     {salt_cpu * 1e3:.1f} ms of CPU a minion")
    print(
        f"pillard  {statistics.median(runs) * 1e3:.3f} ms of CPU a minion "
        f"(median of {PILLARD_RUNS} runs, {min(runs) * 1e3:.3f} to {max(runs) * 1e3:.3f})"
    )
    print(f"ratio    1/{ratio:.0f} of Salt's; the aim is 1/{AIM}")
    sys.exit(equal != len(expected) or len(answers) != args.minions or ratio < AIM)


if __name__ == "__main__":
    main()
