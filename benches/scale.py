"""How time and memory grow with ten times the minions or the files, and that a small edit's cost does not."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from aims import conclude
from serving import Reader, serving

EDITS = 50


def generate(folder: Path, minions: int) -> Path:
    subprocess.run(
        [sys.executable, Path(__file__).with_name("fleet.py"), folder, f"--minions={minions}"], check=True
    )
    return folder


def with_ten_trees(original: Path, folder: Path) -> Path:
    """Each copy is an environment, so every minion reads ten times the files."""
    roots = {env: [str(folder / env)] for env in ["base", *(f"copy{n}" for n in range(9))]}
    for env in roots:
        top = shutil.copytree(original / "pillar", folder / env) / "top.sls"
        top.write_text(top.read_text().replace("base:", f"{env}:"))
    config = {"pillar_roots": roots, "pillard": {"inventory": str(original / "inventory.json")}}
    (folder / "master.yaml").write_text(json.dumps(config))
    return folder


def measure(binary: Path, folder: Path, minions: int) -> dict[str, float]:
    """From a server's start until it has compiled every minion, and then edits of the first minion's own file."""
    with serving([binary], folder, {}) as server:
        while server.await_rest(0.5) and Reader(server).compiles() < minions:
            pass
        found = {"CPU s": server.cpu_seconds(), "peak MiB": server.mebibytes("VmHWM")}
        reader = Reader(server)
        minion = json.loads(reader.get("/minions?target=weba-00000.*"))["minions"][0]["id"]
        path, used = max(folder.glob("*/hosts/weba-00000.sls")), []
        for n in range(EDITS):
            before = server.cpu_seconds()
            path.write_text(f"edit: {n}\n")
            reader.read(minion, f'"edit":{n}')
            # What the background does about it counts too.
            time.sleep(0.02)
            server.await_rest(0.02)
            used.append(server.cpu_seconds() - before)
    return found | {"CPU ms an edit": median(used) * 1e3}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    with tempfile.TemporaryDirectory() as name:
        small, usual, large = (
            measure(binary, generate(Path(name) / str(n), n), n) for n in [1000, 10_000, 100_000]
        )
        wide = measure(binary, with_ten_trees(Path(name) / "10000", Path(name) / "wide"), 10_000)
    for label, found in {"1,000": small, "10,000": usual, "100,000": large, "ten trees": wide}.items():
        print(f"{label:10}", ", ".join(f"{value:.2f} {unit}" for unit, value in found.items()))
    conclude(
        {
            "an edit for one of 100,000 minions: twice that for 1,000": large["CPU ms an edit"]
            / small["CPU ms an edit"]
            / 2,
            "100,000 minions: 12 times the CPU of 10,000": large["CPU s"] / usual["CPU s"] / 12,
            "100,000 minions: 12 times the memory": large["peak MiB"] / usual["peak MiB"] / 12,
            "ten times the files: 12 times the CPU": wide["CPU s"] / usual["CPU s"] / 12,
            "ten times the files: 12 times the memory": wide["peak MiB"] / usual["peak MiB"] / 12,
        }
    )


if __name__ == "__main__":
    main()
