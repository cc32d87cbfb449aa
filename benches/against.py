"""Compares two builds of pillard on what the other benchmarks measure, and exits 1 if the second is 5% worse.

The builds take turns, and go first in turn, so that the machine's changing speed cancels out. Each ratio is the
median of the rounds' ratios.
"""

import argparse
import contextlib
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import costs
import fleet
import push
import revalidation
import waiters
from compile import commit_and_edit
from edits import Editor, p99, paced_reads
from serving import Reader, serving

ALLOWED_RATIO = 1.05

Figures = dict[str, float]

# Sets one build up in a folder of its own, and gives a function that measures one round.
Benchmark = Callable[[Path, Path], contextlib.AbstractContextManager[Callable[[], Figures]]]


def minions_of(folder: Path) -> list[str]:
    return list(json.loads((folder / "inventory.json").read_text()))


@contextlib.contextmanager
def compiling(binary: Path, folder: Path) -> Iterator[Callable[[], Figures]]:
    commit_and_edit(folder)
    config, out = f"--config={folder}/master.yaml", folder / "out"
    first, grains = next(iter(json.loads((folder / "inventory.json").read_text()).items()))
    (folder / "grains.json").write_text(json.dumps(grains))
    one: list[str | Path] = [binary, "compile", config, f"--grains={folder}/grains.json", first]
    yield lambda: {
        "compile --all, CPU s": costs.of_command([binary, "compile", config, "--all"], out).cpu,
        "compile of one, CPU ms": median(costs.of_command(one, out).cpu for _ in range(20)) * 1e3,
        "diff, s": costs.of_command([binary, "diff", config, "--against=HEAD"], out).wall,
    }


@contextlib.contextmanager
def revalidating(binary: Path, folder: Path) -> Iterator[Callable[[], Figures]]:
    (folder / "requests.lua").write_text(revalidation.SCRIPT)
    with contextlib.ExitStack() as running:
        valkey, servers = running.enter_context(revalidation.peer(folder, revalidation.valkey)), {}
        for way, (variables, tokens) in revalidation.ways_in(folder, valkey).items():
            pinned: list[str | Path] = [*revalidation.on_core(-1), binary]
            servers[way] = running.enter_context(serving(pinned, folder, variables))
            (folder / way).write_text(revalidation.revalidations(servers[way], tokens))
        yield lambda: {
            f"a 304 ({way}), CPU µs": revalidation.microseconds_a_request(server, folder / way, 1)
            for way, server in servers.items()
        }


@contextlib.contextmanager
def editing(binary: Path, folder: Path) -> Iterator[Callable[[], Figures]]:
    minions, editor = minions_of(folder), Editor(folder)
    own_file = folder / "pillar/hosts" / f"{minions[0].split('.')[0]}.sls"
    with serving([binary], folder, {}) as server:
        reader = Reader(server)
        for minion in minions:
            reader.read(minion, minion)
        server.await_rest()
        peak = server.mebibytes("VmHWM")

        def cpu_of_small_edit() -> float:
            before, marker = server.cpu_seconds(), random.getrandbits(32)
            own_file.write_text(f"own: {marker}\n")
            reader.read(minions[0], str(marker))
            server.await_rest(0.02)
            return server.cpu_seconds() - before

        def one_round() -> Figures:
            small_edit = median(cpu_of_small_edit() for _ in range(15))
            first_reads = [reader.read(random.choice(minions), editor.edit()) for _ in range(25)]
            server.await_rest()
            before = server.cpu_seconds()
            editor.edit()
            started = time.perf_counter()
            whole = server.await_rest() - started
            recompile_cpu = server.cpu_seconds() - before
            editor.edit()
            busy = paced_reads(reader, minions, whole * 0.8)
            server.await_rest()
            return {
                "an edit for one minion, CPU ms": small_edit * 1e3,
                "the read after an edit, ms": median(first_reads) * 1e3,
                "all recompiled, s": whole,
                "all recompiled, CPU s": recompile_cpu,
                "p99 meanwhile, ms": p99(busy) * 1e3,
                "peak memory, MiB": peak,
            }

        yield one_round


@contextlib.contextmanager
def pushing(binary: Path, folder: Path) -> Iterator[Callable[[], Figures]]:
    url, edited = push.put_in_git(folder), folder / "pillar/common/sysctl.sls"
    original = edited.read_text()
    with serving([binary], folder, {}) as server:

        def one_round() -> Figures:
            edited.write_text(f"{original}round: {random.getrandbits(32)}\n")
            [time_taken] = push.measure(folder, url, server.address, 1)["hook to fresh read"]
            server.await_rest()
            return {"a webhook and a fresh read, ms": time_taken}

        yield one_round


@contextlib.contextmanager
def waiting(binary: Path, folder: Path) -> Iterator[Callable[[], Figures]]:
    minions, editor = minions_of(folder), Editor(folder)
    variables = {"PILLARD_TOKEN_SECRET": revalidation.SECRET}
    command: list[str | Path] = [binary, "token", "--operator", "bench"]
    operator = subprocess.check_output(command, env=variables, stderr=subprocess.DEVNULL, text=True).strip()
    own_file = folder / "pillar/hosts" / f"{minions[0].split('.')[0]}.sls"
    with serving([binary], folder, variables) as server:
        # Both builds' connections are open at once, so each has half of the fleet.
        agents = waiters.Agents(server, minions[: len(minions) // 2], operator, None)
        agents.read_each_once()
        agents.start_waiting()
        agents.await_quiet()
        memory = server.mebibytes()

        def edit_own_file() -> None:
            own_file.write_text(f"own: {random.getrandbits(32)}\n")

        def one_round() -> Figures:
            one = median(agents.milliseconds_to_wake(edit_own_file, {minions[0]}, "own") for _ in range(5))
            everyone = agents.milliseconds_to_wake(editor.edit, set(agents.tokens), "edit")
            server.await_rest()
            return {
                "one waiter woken, ms": one,
                "all woken, ms": everyone,
                "memory with waiters, MiB": memory,
            }

        yield one_round


BENCHMARKS: dict[str, tuple[Benchmark, int]] = {
    "compile": (compiling, 9),
    "revalidation": (revalidating, 21),
    "edits": (editing, 9),
    "push": (pushing, 15),
    "waiters": (waiting, 7),
}


def compare(benchmark: Benchmark, rounds: int, binaries: list[Path]) -> bool:
    """Prints a line for each figure, and gives whether the second build is good enough in all."""
    with contextlib.ExitStack() as running:
        builds = []
        for binary in binaries:
            folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
            fleet.generate(folder, 10_000)
            builds.append(running.enter_context(benchmark(binary, folder)))
        results: list[list[Figures]] = [[], []]
        for number in range(rounds):
            for index in (0, 1) if number % 2 else (1, 0):
                results[index].append(builds[index]())
    ratios = []
    for what in results[0][0]:
        old, new = ([figures[what] for figures in build] for build in results)
        ratios.append(median(b / a for a, b in zip(old, new, strict=True)))
        verdict = "WORSE" if ratios[-1] > ALLOWED_RATIO else ""
        print(f"{what:34} {median(old):9.2f} {median(new):9.2f} {ratios[-1]:6.3f} {verdict}", flush=True)
    return max(ratios) <= ALLOWED_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    are_good = [compare(*BENCHMARKS[name], [args.old.resolve(), args.new.resolve()]) for name in args.only]
    sys.exit(not all(are_good))


if __name__ == "__main__":
    main()
