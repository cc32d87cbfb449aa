"""What 80 git branches of one tree cost a server, and whether a read waits while a mirror with a long history is repacked."""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import fleet
from aims import conclude
from push import SECRET, git
from serving import Reader, serving

BRANCHES, FILES = 80, 1000
HISTORY, PUSHES = 20_000, 45
TOP = "'{{ saltenv }}':\n  '*':\n    - own\n    - files.d0.f0\n"


def commit(branch: str, parent: str | None, files: dict[str, str]) -> str:
    """A commit, as `git fast-import` reads it."""
    head = f"commit refs/heads/{branch}\ncommitter bench <bench@example.com> now\ndata 0\n"
    changes = "".join(f"M 644 inline {name}\ndata {len(text)}\n{text}\n" for name, text in files.items())
    return head + (f"from {parent}\n" if parent else "") + changes


def add_commits(folder: Path, commits: Iterable[str]) -> None:
    command = ["git", "fast-import", "--quiet", "--date-format=now"]
    subprocess.run(command, cwd=folder / "origin.git", input="".join(commits), text=True, check=True)


def data_file(rng: random.Random, number: int) -> dict[str, str]:
    """About 2 kB."""
    return {f"files/d{number % 40}/f{number}.sls": f"f{number}:\n{fleet.settings(rng, 100, 2)}\n"}


def make_site(folder: Path) -> str:
    """Gives the URL of a repository whose branch `master` has a tree of 2 MB."""
    rng, url = random.Random(1), f"file://{folder}/origin.git"
    git(folder, "init", "--bare", "--initial-branch", "master", "origin.git")
    files = {name: text for n in range(FILES) for name, text in data_file(rng, n).items()}
    add_commits(folder, [commit("master", None, {"top.sls": TOP, "own.sls": "own: master\n", **files})])
    config = {
        "pillar_roots": {},
        "ext_pillar": [{"git": [f"__env__ {url}"]}],
        "pillard": {"webhook_secret": SECRET},
    }
    (folder / "git.yaml").write_text(json.dumps(config))
    return url


def read(reader: Reader, environment: str, expected: object) -> float:
    started = time.perf_counter()
    body = reader.get(f"/minions/{environment}/pillar?pillarenv={environment}")
    if json.loads(body)["own"] != expected:
        sys.exit(f"the pillar of {environment} is wrong")
    return time.perf_counter() - started


def many_branches(binary: Path, folder: Path) -> float:
    """Gives the memory that reading all the branches adds."""
    make_site(folder)
    names = [f"branch{n}" for n in range(BRANCHES)]
    add_commits(folder, (commit(it, "refs/heads/master", {"own.sls": f"own: {it}\n"}) for it in names))
    with serving([binary], folder, {}, "git.yaml") as server:
        reader = Reader(server)
        read(reader, "base", "master")
        before, times = server.mebibytes(), [read(reader, name, name) for name in names]
        more = server.mebibytes() - before
    print(
        f"{BRANCHES} branches: {more:.1f} MiB more than the {before:.0f} of one, and {median(times) * 1e3:.1f} ms each"
    )
    return more


def repacking(binary: Path, folder: Path) -> float:
    """Gives the longest time from a webhook to a fresh read, as a multiple of the median."""
    rng, url, times = random.Random(2), make_site(folder), []
    edits = (data_file(rng, rng.randrange(1, FILES)) for _ in range(HISTORY))
    add_commits(
        folder, (commit("master", None if n else "refs/heads/master^0", it) for n, it in enumerate(edits))
    )
    with serving([binary], folder, {}, "git.yaml", folder / "cache") as server:
        reader = Reader(server)
        while not any(folder.glob("cache/git/*/*/mirror.git")):
            time.sleep(0.1)
        read(reader, "base", "master")
        for n in range(PUSHES):
            add_commits(folder, [commit("master", "refs/heads/master^0", {"own.sls": f"own: {n}\n"})])
            tip = git(folder / "origin.git", "rev-parse", "master")
            hook = json.dumps({"ref": "refs/heads/master", "after": tip, "project": {"git_http_url": url}})
            started = time.perf_counter()
            reader.connection.request("POST", "/hooks/gitlab", hook, {"X-Gitlab-Token": SECRET})
            reader.connection.getresponse().read()
            read(reader, "base", n)
            times.append(time.perf_counter() - started)
        while len(list(folder.glob("cache/git/*/*/mirror.git/objects/pack/*.pack"))) > PUSHES:
            time.sleep(0.1)
    print(
        f"{PUSHES} pushes after {HISTORY:,} commits: {median(times) * 1e3:.0f} ms to a fresh read, and at most {max(times) * 1e3:.0f}"
    )
    return max(times) / median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    with (
        tempfile.TemporaryDirectory() as first,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as second,
    ):
        more, longest = many_branches(binary, Path(first)), repacking(binary, Path(second))
    conclude(
        {
            "80 branches: 30 MiB": more / 30,
            "the longest read across a repack: 3 times the median": longest / 3,
        }
    )


if __name__ == "__main__":
    main()
