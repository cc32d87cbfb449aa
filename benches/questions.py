"""How soon `query`, `rollout` and `log` answer on the fleet, and what a schema adds to a compile."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

import costs
import fleet
from aims import conclude
from serving import Reader, serving

MINIONS = 10_000
COMMITS = 1000
ROUNDS = 5

SCHEMA = {
    "required": ["users", "packages"],
    "properties": {
        "users": {"additionalProperties": {"required": ["uid"], "properties": {"uid": {"type": "integer"}}}},
        "packages": {"properties": {"installed": {"minItems": 1, "items": {"type": "string"}}}},
    },
}


def timed(label: str, *command: str | Path) -> tuple[float, Any]:
    """Gives the median wall time of a command, and the JSON that it prints."""
    seconds = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        done = subprocess.run([*command, "--output", "json"], capture_output=True, check=True)
        seconds.append(time.perf_counter() - started)
    print(f"{median(seconds):6.3f} s  {label}")
    return median(seconds), json.loads(done.stdout)


def ask_server(binary: Path, folder: Path, minions: list[str]) -> float:
    """Gives the time of the slowest query."""
    with serving([binary], folder, {}) as server:
        reader = Reader(server)
        for minion in minions + minions:
            reader.read(minion)
        url = f"--server=http://{server.address}"
        _, states = timed("rollout", binary, "rollout", url)
        if len(states["current"]) != MINIONS:
            sys.exit("not every minion is current")
        times = []
        for key in ["stage", "users", "host", "users:*:shell"]:
            seconds, answer = timed(f"query {key}", binary, "query", url, key)
            if {minion for group in answer["groups"] for minion in group["minions"]} != set(minions):
                sys.exit(f"not every minion has {key}")
            times.append(seconds)
        return max(times)


def make_history(folder: Path, branch: str, every: int) -> None:
    """One commit in `every` edits a file that all minions read, and the others add or edit another host's file."""
    git = ["git", "-C", str(folder), "-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    if not (folder / ".git").exists():
        for words in [
            ["init", "--initial-branch=first"],
            ["add", "pillar", "master.yaml"],
            ["commit", "-m", "-"],
        ]:
            subprocess.run(git + words, check=True, capture_output=True)
    sysctl = fleet.COMMON["common/sysctl.sls"]
    stream = f"reset refs/heads/{branch}\nfrom refs/heads/first\n"
    for number in range(1, COMMITS):
        shared = ("common/sysctl.sls", f"{sysctl}  edited: {number}\n")
        path, text = shared if number % every == 0 else (f"hosts/other{number % 500}.sls", f"n: {number}\n")
        stream += f"commit refs/heads/{branch}\ncommitter bench <bench@example.com> {number} +0000\ndata 0\n"
        stream += f"M 100644 inline pillar/{path}\ndata {len(text)}\n{text}\n"
    subprocess.run([*git, "fast-import", "--quiet"], input=stream.encode(), check=True)
    for words in [["checkout", branch], ["gc"]]:
        subprocess.run(git + words, check=True, capture_output=True)


def read_history(binary: Path, folder: Path, minion: str) -> float:
    """Gives the time of the slowest log."""
    times = []
    for every in [20, 1]:
        make_history(folder, f"every{every}", every)
        remote = {f"every{every} file://{folder}": [{"root": "pillar"}, {"env": "base"}]}
        own = {"inventory": "inventory.json", "inventory_complete": True, "cache_dir": "cache"}
        config = {"pillar_roots": {}, "ext_pillar": [{"git": [remote]}], "pillard": own}
        (folder / "remote.yaml").write_text(json.dumps(config))
        for kind, name in [("a work tree", "master.yaml"), ("a remote", "remote.yaml")]:
            label = f"log of {kind}, in which one commit in {every} changes the pillar"
            seconds, entries = timed(label, binary, "log", "--config", folder / name, minion)
            if len(entries) != 1 + (COMMITS - 1) // every:
                sys.exit(f"the log has {len(entries)} commits")
            times.append(seconds)
    return max(times)


def cost_of_schema(binary: Path, folder: Path) -> float:
    """The CPU time of compiling all minions with a schema, as a multiple of that without."""
    command: list[str | Path] = [binary, "compile", "--all", "--config", folder / "master.yaml"]
    schemas, ratios = folder / "pillar/pillard-schemas.yaml", []
    for _ in range(ROUNDS):
        without = costs.of_command(command, folder / "out").cpu
        schemas.write_text(json.dumps({"*": SCHEMA}))
        ratios.append(costs.of_command(command, folder / "out").cpu / without)
        schemas.unlink()
    return median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary.resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fleet.generate(folder, MINIONS)
        minions = list(json.loads((folder / "inventory.json").read_text()))
        query = ask_server(binary, folder, minions)
        timed("query stage, without a server", binary, "query", "--config", folder / "master.yaml", "stage")
        print(f"{cost_of_schema(binary, folder):6.2f} times the CPU with a schema")
        log = read_history(binary, folder, minions[0])
    conclude({"a query of 10,000 minions: 1 s": query, "the log of 1,000 commits: 2 s": log / 2})


if __name__ == "__main__":
    main()
