"""A running `pillard serve` on the fleet, for a benchmark."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Server:
    pid: int
    address: str

    def cpu_seconds(self) -> float:
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def mebibytes(self) -> float:
        return (
            int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        )


@contextlib.contextmanager
def serving(program: Sequence[str | Path], folder: Path, variables: dict[str, str]) -> Iterator[Server]:
    """Serves `master.yaml` in the folder, whose inventory counts as complete."""
    own = Path(tempfile.mkdtemp(dir=folder))
    command = [*program, "serve", "--config", folder / "master.yaml", "--listen", "127.0.0.1:0"]
    variables = {
        **os.environ,
        **variables,
        "PILLARD_CACHE_DIR": str(own),
        "PILLARD_INVENTORY_COMPLETE": "true",
    }
    with (own / "log").open("w") as log, subprocess.Popen(command, stderr=log, env=variables) as process:
        try:
            while not (found := re.findall(r"listening on https?://(.*)\n", (own / "log").read_text())):
                if process.poll() is not None:
                    sys.exit((own / "log").read_text())
                time.sleep(0.05)
            yield Server(process.pid, found[0])
        finally:
            process.terminate()
