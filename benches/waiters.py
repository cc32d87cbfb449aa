"""Holds a waiting read for each minion of the fleet, and measures their memory and how soon one is woken.

Each has its own connection and token. Exits 1 if the wrong one is answered or an aim is missed.
"""

import argparse
import hmac
import http.client
import json
import resource
import selectors
import socket
import ssl
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import fleet
from reporting import serving_reported
from revalidation import SECRET, token
from salt_site import MAKE_CERTIFICATE, eventually
from serving import Server

AIM_MEBIBYTES = 150
AIM_MILLISECONDS = 50


class Agents:
    def __init__(
        self, server: Server, minions: list[str], operator: str, trust: ssl.SSLContext | None
    ) -> None:
        self.server, self.operator, self.trust = server, operator, trust
        self.tokens = {
            it: token("HS256", lambda text: hmac.digest(SECRET.encode(), text, "sha256"), it)
            for it in minions
        }
        self.etags = dict.fromkeys(minions, "none")
        self.waiting = selectors.DefaultSelector()

    def connect(self) -> socket.socket:
        host, port = self.server.address.split(":")
        plain = socket.create_connection((host, int(port)))
        return self.trust.wrap_socket(plain, server_hostname=host) if self.trust else plain

    def ask(self, connection: socket.socket, path: str, own: str, etag: str) -> None:
        fields = f"Host: {self.server.address}\r\nAuthorization: Bearer {own}\r\nIf-None-Match: {etag}\r\n"
        connection.sendall(f"GET {path} HTTP/1.1\r\n{fields}\r\n".encode())

    def answer(self, connection: socket.socket) -> tuple[str, bytes]:
        response = http.client.HTTPResponse(connection)
        response.begin()
        if response.status != 200:
            sys.exit(f"an answer was {response.status}")
        return response.headers["ETag"], response.read()

    def read(self, connection: socket.socket, minion: str, query: str = "") -> None:
        self.ask(connection, f"/minions/{minion}/pillar{query}", self.tokens[minion], self.etags[minion])

    def read_each_once(self) -> None:
        with self.connect() as connection:
            for minion in self.tokens:
                self.read(connection, minion)
                self.etags[minion], _ = self.answer(connection)

    def start_waiting(self) -> None:
        for minion in self.tokens:
            connection = self.connect()
            # A whole pillar has crossed each connection, as it has an agent's.
            self.ask(connection, f"/minions/{minion}/pillar", self.tokens[minion], "none")
            self.answer(connection)
            self.read(connection, minion, "?wait=300")
            self.waiting.register(connection, selectors.EVENT_READ, minion)

    def await_quiet(self) -> None:
        """`/status` answers once every pillar is up to date."""

        def waiting() -> int:
            with self.connect() as connection:
                self.ask(connection, "/status", self.operator, "none")
                return int(json.loads(self.answer(connection)[1])["counts"]["waiting"])

        eventually(lambda: waiting() == len(self.tokens))

    def milliseconds_to_wake(self, change: Callable[[], object], expected: set[str], marker: str) -> float:
        """From before the change until the last of them has its body. Each then waits again."""
        self.await_quiet()
        start, left = time.perf_counter(), set(expected)
        change()
        while left:
            for key, _ in self.waiting.select():
                assert isinstance(key.fileobj, socket.socket)
                self.etags[key.data], body = self.answer(key.fileobj)
                if key.data not in left or marker.encode() not in body:
                    sys.exit(f"{key.data} was woken in vain")
                left.remove(key.data)
                self.read(key.fileobj, key.data, "?wait=300")
        return (time.perf_counter() - start) * 1e3


def measure(agents: Agents, folder: Path, edits: int) -> bool:
    def appending(name: str, key: str) -> Callable[[], object]:
        path = folder / "pillar" / name
        text = f"{path.read_text()}{key}: 1\n"
        return lambda: path.write_text(text)

    agents.read_each_once()
    # The allocator gives back what compiling left over, which would otherwise hide what the waiters take.
    time.sleep(3)
    before = agents.server.mebibytes()
    agents.start_waiting()
    agents.await_quiet()
    more = agents.server.mebibytes() - before
    files = {it: f"hosts/{it.split('.')[0]}.sls" for it in agents.tokens}
    chosen = [it for it, name in files.items() if (folder / "pillar" / name).exists()][-edits:]
    times = [agents.milliseconds_to_wake(appending(files[it], "edited"), {it}, "edited") for it in chosen]
    everyone = agents.milliseconds_to_wake(appending("common/sysctl.sls", "shared"), set(files), "shared")
    print(
        f"  {len(files)} waiters take {more:.0f} MiB more than the {before:.0f} before; the aim is {AIM_MEBIBYTES}"
    )
    print(
        f"  one is woken in {statistics.median(times):.1f} ms (median; at most {max(times):.1f}); the aim is {AIM_MILLISECONDS}"
    )
    print(f"  all are woken in {everyone / 1e3:.1f} s")
    return more <= AIM_MEBIBYTES and statistics.median(times) <= AIM_MILLISECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minions", type=int, default=10_000)
    parser.add_argument("--edits", type=int, default=20)
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    are_met = []
    for scheme in ("http", "https"):
        with tempfile.TemporaryDirectory() as name:
            folder, variables, trust = Path(name), {"PILLARD_TOKEN_SECRET": SECRET}, None
            fleet.generate(folder, args.minions)
            if scheme == "https":
                subprocess.run(MAKE_CERTIFICATE, shell=True, cwd=folder, check=True, capture_output=True)
                variables |= {"PILLARD_TLS_CERT": f"{folder}/tls.crt", "PILLARD_TLS_KEY": f"{folder}/tls.key"}
                trust = ssl.create_default_context(cafile=folder / "tls.crt")
            operator = subprocess.check_output(
                [args.binary, "token", "--operator", "bench"],
                env=variables,
                stderr=subprocess.DEVNULL,
                text=True,
            )
            minions = list(json.loads((folder / "inventory.json").read_text()))
            print(scheme)
            with serving_reported([args.binary], folder, variables) as server:
                are_met.append(measure(Agents(server, minions, operator.strip(), trust), folder, args.edits))
    sys.exit(not all(are_met))


if __name__ == "__main__":
    main()
