"""What a running server does after an edit of a file that all 10,000 minions read, and the memory that it takes."""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median, quantiles

import costs
import fleet
from aims import conclude
from reporting import serving_reported
from serving import Reader, Server

ROUNDS, EDITS = 5, 10_000
PAUSE = 0.001


def p99(times: list[float]) -> float:
    return quantiles(times, n=100)[98]


def paced_reads(reader: Reader, minions: list[str], seconds: float) -> list[float]:
    times, end = [], time.perf_counter() + seconds
    while time.perf_counter() < end:
        times.append(reader.read(random.choice(minions)))
        time.sleep(PAUSE)
    return times


class Editor:
    def __init__(self, folder: Path) -> None:
        self.path, self.count = folder / "pillar/common/sysctl.sls", 0
        self.original = self.path.read_text()

    def edit(self) -> str:
        """Gives the text that a fresh pillar then holds."""
        self.count += 1
        self.path.write_text(f"{self.original}  edit: {self.count}\n")
        return f'"edit":{self.count}}}'


def one_round(server: Server, reader: Reader, editor: Editor, minions: list[str]) -> dict[str, float]:
    compiles, started = reader.compiles(), time.perf_counter()
    first = reader.read(random.choice(minions), editor.edit())
    whole = server.await_rest() - started
    if reader.compiles() - compiles != len(minions):
        sys.exit("not every minion was recompiled once")
    for minion in minions:
        reader.read(minion)
    idle = paced_reads(reader, minions, 2)
    editor.edit()
    busy = paced_reads(reader, minions, whole * 0.8)
    server.await_rest()
    return {"first read": first, "all done": whole, "idle p99": p99(idle), "busy p99": p99(busy)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    args, rounds, sizes = parser.parse_args(), [], []
    random.seed(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fleet.generate(folder, 10_000)
        salt, editor = costs.Salt(folder), Editor(folder)
        minions = list(salt.inventory)
        with serving_reported([args.binary], folder, {}) as server:
            reader = Reader(server)
            for minion in minions:
                reader.read(minion, minion)
            server.await_rest()
            peak = server.mebibytes("VmHWM")
            for _ in range(ROUNDS):
                rounds.append(
                    {"Salt, a minion": salt.seconds_a_minion(10)} | one_round(server, reader, editor, minions)
                )
            for _ in range(10):
                for _ in range(EDITS // 10):
                    reader.read(random.choice(minions), editor.edit())
                server.await_rest()
                sizes.append(server.mebibytes())

    for what in rounds[0]:
        times = [it[what] * 1e3 for it in rounds]
        print(f"{what:16} {median(times):9.3f} ms ({min(times):.3f} to {max(times):.3f})")
    print(f"peak memory {peak:.0f} MiB; after each 1,000 edits: {' '.join(f'{size:.0f}' for size in sizes)}")

    def ratio(what: str, peer: str) -> float:
        return median(it[what] / it[peer] for it in rounds)

    conclude(
        {
            "the read after an edit: 1/20 of Salt's compile": ratio("first read", "Salt, a minion") * 20,
            "all recompiled: 1/1000 of Salt's time": ratio("all done", "Salt, a minion")
            / len(minions)
            * 1000,
            "p99 while all recompile: 5 times the idle p99": ratio("busy p99", "idle p99") / 5,
            "peak memory: 200 MiB": peak / 200,
            "memory after 10,000 edits: 1.1 times that after 1,000": sizes[-1] / sizes[0] / 1.1,
        }
    )


if __name__ == "__main__":
    main()
