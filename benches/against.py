"""Compares two builds of pillard on what the other benchmarks measure, and exits 1 if the second is 5% worse.

The machine's speed changes by far more than 5% from one second to the next. So for CPU time both builds work at once,
on the same cores. For wall time they take turns in many short rounds, and go first in turn. Each ratio is the median
of the rounds' ratios.
"""

import argparse
import contextlib
import json
import random
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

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


class Measurement(NamedTuple):
    one_round: Callable[[], Figures]
    rounds: int
    is_cpu_time: bool = False


# Sets one build up in a folder of its own, and gives what can be measured of it.
Benchmark = Callable[[Path, Path], contextlib.AbstractContextManager[list[Measurement]]]


def minions_of(folder: Path) -> list[str]:
    return list(json.loads((folder / "inventory.json").read_text()))


@contextlib.contextmanager
def compiling(binary: Path, folder: Path) -> Iterator[list[Measurement]]:
    commit_and_edit(folder)
    config, out = f"--config={folder}/master.yaml", folder / "out"
    first, grains = next(iter(json.loads((folder / "inventory.json").read_text()).items()))
    (folder / "grains.json").write_text(json.dumps(grains))
    one: list[str | Path] = [binary, "compile", config, f"--grains={folder}/grains.json", first]
    everyone: list[str | Path] = [binary, "compile", config, "--all"]
    diff: list[str | Path] = [binary, "diff", config, "--against=HEAD"]
    yield [
        Measurement(
            lambda: {"compile --all, CPU s": costs.of_command(everyone, out).cpu}, 21, is_cpu_time=True
        ),
        Measurement(lambda: {"compile of one, CPU ms": costs.of_command(one, out).cpu * 1e3}, 301),
        Measurement(lambda: {"diff, CPU s": costs.of_command(diff, out).cpu}, 11, is_cpu_time=True),
    ]


@contextlib.contextmanager
def revalidating(binary: Path, folder: Path) -> Iterator[list[Measurement]]:
    (folder / "requests.lua").write_text(revalidation.SCRIPT)
    with contextlib.ExitStack() as running:
        valkey, servers = running.enter_context(revalidation.peer(folder, revalidation.valkey)), {}
        for way, (variables, tokens) in revalidation.ways_in(folder, valkey).items():
            pinned: list[str | Path] = [*revalidation.on_core(-1), binary]
            servers[way] = running.enter_context(serving(pinned, folder, variables))
            (folder / way).write_text(revalidation.revalidations(servers[way], tokens))

        def one_round(way: str) -> Figures:
            return {
                f"a 304 ({way}), CPU µs": revalidation.microseconds_a_request(servers[way], folder / way, 1)
            }

        yield [Measurement(partial(one_round, way), 15, is_cpu_time=True) for way in servers]


@contextlib.contextmanager
def editing(binary: Path, folder: Path) -> Iterator[list[Measurement]]:
    minions, editor = minions_of(folder), Editor(folder)
    own_file = folder / "pillar/hosts" / f"{minions[0].split('.')[0]}.sls"
    with serving([binary], folder, {}) as server:
        reader = Reader(server)
        for minion in minions:
            reader.read(minion, minion)
        server.await_rest()
        peak = server.mebibytes("VmHWM")

        def small_edit() -> Figures:
            before, marker = server.cpu_seconds(), random.getrandbits(32)
            own_file.write_text(f"own: {marker}\n")
            reader.read(minions[0], str(marker))
            server.await_rest(0.02)
            return {"an edit for one minion, CPU ms": (server.cpu_seconds() - before) * 1e3}

        def first_reads() -> Figures:
            seconds = median(reader.read(random.choice(minions), editor.edit()) for _ in range(41))
            reader.read(minions[0], editor.edit())
            busy = paced_reads(reader, minions, 0.6)
            server.await_rest()
            return {"the read after an edit, ms": seconds * 1e3, "p99 while recompiling, ms": p99(busy) * 1e3}

        def large_edit() -> Figures:
            before = server.cpu_seconds()
            editor.edit()
            server.await_rest(0.1)
            return {"all recompiled, CPU s": server.cpu_seconds() - before}

        yield [
            Measurement(lambda: {"peak memory, MiB": peak}, 1),
            Measurement(small_edit, 301),
            Measurement(first_reads, 41),
            Measurement(large_edit, 21, is_cpu_time=True),
        ]


@contextlib.contextmanager
def pushing(binary: Path, folder: Path) -> Iterator[list[Measurement]]:
    url, edited = push.put_in_git(folder), folder / "pillar/common/sysctl.sls"
    original = edited.read_text()
    with serving([binary], folder, {}) as server:

        def one_round() -> Figures:
            edited.write_text(f"{original}round: {random.getrandbits(32)}\n")
            [time_taken] = push.measure(folder, url, server.address, 1)["hook to fresh read"]
            server.await_rest()
            return {"a webhook and a fresh read, ms": time_taken}

        yield [Measurement(one_round, 61)]


@contextlib.contextmanager
def waiting(binary: Path, folder: Path) -> Iterator[list[Measurement]]:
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

        def wake_one() -> Figures:
            return {"one waiter woken, ms": agents.milliseconds_to_wake(edit_own_file, {minions[0]}, "own")}

        def wake_all() -> Figures:
            time_taken = agents.milliseconds_to_wake(editor.edit, set(agents.tokens), "edit")
            server.await_rest()
            return {"all woken, ms": time_taken}

        yield [
            Measurement(lambda: {"memory with waiters, MiB": memory}, 1),
            Measurement(wake_one, 41),
            Measurement(wake_all, 21),
        ]


BENCHMARKS: dict[str, Benchmark] = {
    "compile": compiling,
    "revalidation": revalidating,
    "edits": editing,
    "push": pushing,
    "waiters": waiting,
}


def measure_both(old: Measurement, new: Measurement) -> Iterator[tuple[Figures, Figures]]:
    with ThreadPoolExecutor(2 if old.is_cpu_time else 1) as threads:
        for number in range(old.rounds):
            if number % 2:
                of_old, of_new = threads.submit(old.one_round), threads.submit(new.one_round)
            else:
                of_new, of_old = threads.submit(new.one_round), threads.submit(old.one_round)
            yield of_old.result(), of_new.result()


def compare(benchmark: Benchmark, binaries: list[Path]) -> bool:
    """Prints a line for each figure, and gives whether the second build is good enough in all."""
    ratios: list[float] = []
    with contextlib.ExitStack() as running:
        builds = []
        for binary in binaries:
            folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
            fleet.generate(folder, 10_000)
            builds.append(running.enter_context(benchmark(binary, folder)))
        for of_old, of_new in zip(*builds, strict=True):
            rounds = list(measure_both(of_old, of_new))
            for what in rounds[0][0]:
                old, new = ([figures[what] for figures in build] for build in zip(*rounds, strict=True))
                ratios.append(median(b / a for a, b in zip(old, new, strict=True)))
                verdict = "WORSE" if ratios[-1] > ALLOWED_RATIO else ""
                print(
                    f"{what:34} {median(old):9.2f} {median(new):9.2f} {ratios[-1]:6.3f} {verdict}", flush=True
                )
    return max(ratios) <= ALLOWED_RATIO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS))
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    are_good = [compare(BENCHMARKS[name], [args.old.resolve(), args.new.resolve()]) for name in args.only]
    sys.exit(not all(are_good))


if __name__ == "__main__":
    main()
