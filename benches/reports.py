"""The memory of a server to which each minion has reported four sets of real grains, and how soon it is ready again."""

import argparse
import hashlib
import json
import sys
import tempfile
import time
from pathlib import Path

import costs
import fleet
from aims import conclude
from reporting import CONFIG, declared_grains, real_grains, report
from serving import Reader, serving

RUNS = range(4)


def measure(binary: Path, folder: Path, count: int) -> tuple[float, float]:
    """Gives the peak memory once each minion has read its pillar, and the seconds from a restart to the first pillar."""
    fleet.generate(folder, count)
    minions, cache_dir, salt = declared_grains(folder), folder / "cache", costs.Salt(folder)
    with serving([binary], folder, {}, CONFIG, cache_dir) as server:
        report(server, minions, RUNS)
        reader = Reader(server)
        for declared in minions:
            reader.read(declared["id"], declared["id"])
        server.await_rest()
        peak = server.mebibytes("VmHWM")
    started = time.perf_counter()
    with serving([binary], folder, {}, CONFIG, cache_dir) as server:
        [(minion, expected)], reader = salt.pillars.items(), Reader(server)
        oldest = hashlib.sha256(real_grains(salt.inventory[minion], RUNS[0])).hexdigest()
        reader.connection.request("GET", f"/minions/{minion}/pillar", headers={"Grains-Digest": oldest})
        answer, ready = json.load(reader.connection.getresponse()), time.perf_counter() - started
        if json.dumps(answer) != json.dumps(expected):
            sys.exit("an answer differs from Salt's")
        reader.await_compiles(count)
        size, compiled = len(real_grains(minions[0], 0)), time.perf_counter() - started
        print(f"{count:,} minions with reports of {size:,} bytes: at most {peak:.0f} MiB")
        print(
            f"  after a restart: ready in {ready:.2f} s, all compiled in {compiled:.1f} s and {server.mebibytes():.0f} MiB"
        )
    return peak, ready


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minions", type=int, default=10_000, help="the second run has ten times as many")
    args, found = parser.parse_args(), []
    for count in [args.minions, 10 * args.minions]:
        with tempfile.TemporaryDirectory() as name:
            found.append(measure(args.binary, Path(name), count))
    [(usual, _), (large, ready)] = found
    conclude(
        {
            "10,000 minions with four reports each: 400 MiB": usual / 400,
            "100,000 of them: ten times that": large / 4000,
            "ready after a restart with 100,000: 5 s": ready / 5,
        }
    )


if __name__ == "__main__":
    main()
