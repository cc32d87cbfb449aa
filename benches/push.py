"""Times the way from a push's webhook to a fresh read, on the fleet in git, beside a bare `git fetch`.

Each push edits a file that every minion reads. Exits 1 if a read is stale or the aim is missed: less
than twice the bare fetch, plus one compile.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fleet
from serving import serving

SECRET = "benchmark"


def git(folder: Path, *args: str) -> str:
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    done = subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True, text=True)
    return done.stdout.strip()


def put_in_git(folder: Path) -> str:
    """Moves the fleet's pillar into a repository, and gives its URL."""
    url = f"file://{folder}/origin.git"
    git(folder / "pillar", "init", "--initial-branch", "master")
    git(folder / "pillar", "add", "--all")
    git(folder / "pillar", "commit", "--message", "fleet")
    git(folder, "clone", "--bare", "pillar", "origin.git")
    git(folder, "clone", "--mirror", url, "plain.git")
    own_keys = {"inventory": "inventory.json", "webhook_secret": SECRET}
    config = {"pillar_roots": {}, "ext_pillar": [{"git": [f"master {url}"]}], "pillard": own_keys}
    (folder / "master.yaml").write_text(json.dumps(config))
    return url


def milliseconds(action: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    action(*args)
    return (time.perf_counter() - start) * 1e3


def measure(folder: Path, url: str, address: str, pushes: int) -> dict[str, list[float]]:
    connection = http.client.HTTPConnection(address)

    def ask(method: str, path: str, body: str | None = None) -> Any:
        connection.request(method, path, body and body.encode(), {"X-Gitlab-Token": SECRET})
        return json.loads(connection.getresponse().read())

    def hook_then_read(minion: str, commit: str, expected: int) -> None:
        hook = {"ref": "refs/heads/master", "after": commit, "project": {"git_http_url": url}}
        ask("POST", "/hooks/gitlab", json.dumps(hook))
        if ask("GET", f"/minions/{minion}/pillar")["pushed"] != expected:
            sys.exit("a read was stale")

    minions = [minion["id"] for minion in ask("GET", "/minions")["minions"]]
    edited = folder / "pillar/common/sysctl.sls"
    original = edited.read_text()
    times: dict[str, list[float]] = {"bare git fetch": [], "one compile": [], "hook to fresh read": []}
    for n in range(pushes):
        minion = minions[-1 - n % len(minions)]
        # These end once the first fetch and the last push's recompiles have, so the machine is quiet.
        ask("GET", f"/minions/{minion}/pillar")
        ask("GET", "/status")
        # A saltenv that is new here makes a pillar of its own, which has to be compiled.
        times["one compile"].append(milliseconds(ask, "GET", f"/minions/{minion}/pillar?saltenv=e{n}"))
        edited.write_text(f"{original}pushed: {n}\n")
        git(folder / "pillar", "commit", "--all", "--message", "next")
        git(folder / "pillar", "push", url, "master")
        commit = git(folder / "pillar", "rev-parse", "HEAD")
        times["bare git fetch"].append(milliseconds(git, folder / "plain.git", "fetch"))
        times["hook to fresh read"].append(milliseconds(hook_then_read, minion, commit, n))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minions", type=int, default=10_000)
    parser.add_argument("--pushes", type=int, default=15)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fleet.generate(folder, args.minions)
        url = put_in_git(folder)
        with serving([args.binary], folder, {}) as server:
            times = measure(folder, url, server.address, args.pushes)

    for what, samples in times.items():
        print(
            f"{what:20} {statistics.median(samples):6.1f} ms (median; {min(samples):.1f} to {max(samples):.1f})"
        )
    fetch, one_compile, hook_to_read = map(statistics.median, times.values())
    print(f"{'the aim':20} {2 * fetch + one_compile:6.1f} ms")
    sys.exit(hook_to_read >= 2 * fetch + one_compile)


if __name__ == "__main__":
    main()
