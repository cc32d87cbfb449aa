"""A running `pillard serve` on the fleet, for a benchmark."""

import contextlib
import http.client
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
        # The id of a process's CPU clock, as clock_getcpuclockid gives it on Linux.
        return time.clock_gettime(~self.pid << 3 | 2)

    def mebibytes(self, field: str = "VmRSS") -> float:
        return int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())[0]) / 1024

    def threads(self) -> int:
        return len(os.listdir(f"/proc/{self.pid}/task"))

    def await_rest(self, seconds: float = 0.05) -> float:
        """Gives the time at which it last used more than a tenth of a core."""
        while True:
            now, used = time.perf_counter(), self.cpu_seconds()
            time.sleep(seconds)
            if self.cpu_seconds() - used < seconds / 10:
                return now


class Reader:
    """One connection, which revalidates as an agent does."""

    def __init__(self, server: Server) -> None:
        self.connection = http.client.HTTPConnection(server.address)
        self.etags: dict[str, str] = {}

    def get(self, path: str) -> bytes:
        """Nothing for a 304."""
        self.connection.request("GET", path, headers={"If-None-Match": self.etags.get(path, '""')})
        answer = self.connection.getresponse()
        body, self.etags[path] = answer.read(), answer.headers.get("ETag", '""')
        if answer.status not in (200, 304):
            sys.exit(f"{path}: {body!r}")
        return body

    def await_compiles(self, count: int) -> None:
        while self.compiles() < count:
            time.sleep(0.5)

    def read(self, minion: str, expected: str = "") -> float:
        """Gives the seconds that it took."""
        started = time.perf_counter()
        body, ended = self.get(f"/minions/{minion}/pillar"), time.perf_counter()
        if expected.encode() not in body:
            sys.exit(f"the pillar of {minion} lacks {expected}")
        return ended - started

    def compiles(self) -> int:
        return int(
            re.findall(r"^pillard_compiles_total (\d+)", self.get("/metrics").decode(), re.MULTILINE)[0]
        )


@contextlib.contextmanager
def serving(
    program: Sequence[str | Path],
    folder: Path,
    variables: dict[str, str],
    config: str = "master.yaml",
    cache_dir: Path | None = None,
) -> Iterator[Server]:
    """Serves a configuration in the folder. The inventory of `master.yaml` counts as complete."""
    own = Path(tempfile.mkdtemp(dir=folder))
    command = [*program, "serve", "--config", folder / config, "--listen", "127.0.0.1:0"]
    variables = {
        **os.environ,
        **variables,
        "PILLARD_CACHE_DIR": str(cache_dir or own),
        "PILLARD_INVENTORY_COMPLETE": str(config == "master.yaml").lower(),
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
