"""Measures what a pillar with secrets from Vault costs pillard and Salt, in CPU and in requests to Vault.

Each minion reads two shared secrets and one of its own, under Salt's default policies. pillard's costs are those of a
revalidation, and of a minute in which every minion waits and nothing changes. Salt's is a compile in a warm process, on
a sample. The two take turns, so that the machine's changing speed cancels out. Vault's own CPU counts for neither, and
its audit log gives the requests.
"""

import argparse
import contextlib
import http.client
import json
import logging
import os
import random
import resource
import select
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import salt.config
import salt.pillar

from aims import conclude
from salt_site import eventually
from serving import Reader, Server, serving

ROUNDS, SAMPLE = 5, 2
ROOT_TOKEN = "a-token-that-only-the-benchmark-uses"
LONGEST_WAIT_SECONDS = 300

SLS = """
database: {{ salt['vault.read_secret']('secret/shared/database', 'password') }}
monitoring: {{ salt['vault.read_secret']('secret/shared/monitoring', 'password') }}
own: {{ salt['vault.read_secret']('secret/minions/' ~ grains.id, 'password') }}
"""


@dataclass
class Cost:
    cpu: float
    requests: float
    tokens: float


class Vault:
    def __init__(self, address: str, audit_log: Path) -> None:
        self.address, self.audit_log = address, audit_log

    def post(self, path: str, body: object) -> Any:
        with contextlib.closing(http.client.HTTPConnection(self.address)) as connection:
            connection.request("POST", f"/v1/{path}", json.dumps(body), {"X-Vault-Token": ROOT_TOKEN})
            answer = connection.getresponse()
            text = answer.read()
        if answer.status not in (200, 204):
            sys.exit(f"Vault refuses {path}: {text!r}")
        return json.loads(text or "null")

    def allow(self, policy: str, path: str, *capabilities: str) -> None:
        rules = {"path": {path: {"capabilities": capabilities}}}
        self.post(f"sys/policies/acl/{policy}", {"policy": json.dumps(rules)})

    def write_secret(self, path: str) -> None:
        self.post(f"secret/data/{path}", {"data": {"password": f"p{os.urandom(16).hex()}"}})

    def fill(self, minions: list[str]) -> str:
        """Writes the secrets and the policies, and then starts the audit log. Gives the master's token."""
        self.write_secret("shared/database")
        self.write_secret("shared/monitoring")
        self.allow("saltstack/minions", "secret/data/shared/*", "read")
        for minion in minions:
            self.write_secret(f"minions/{minion}")
            self.allow(f"saltstack/{minion}", f"secret/data/minions/{minion}", "read")
        self.allow("master", "auth/token/create", "update", "sudo")
        token = self.post("auth/token/create", {"policies": ["master"]})["auth"]["client_token"]
        self.post("sys/audit/file", {"type": "file", "options": {"file_path": str(self.audit_log)}})
        return str(token)

    def cost_of(self, work: Callable[[], object], cpu_seconds: Callable[[], float], units: float) -> Cost:
        """What `work` costs for each of its units. Vault logs a request before it answers, so none is missed."""
        with self.audit_log.open() as log:
            log.seek(0, os.SEEK_END)
            before = cpu_seconds()
            work()
            cpu = cpu_seconds() - before
            # Vault may be in the middle of a line for a request that began after the work had ended.
            entries = (json.loads(line) for line in log if line.endswith("\n"))
            paths = [entry["request"]["path"] for entry in entries if entry.get("type") == "request"]
        return Cost(cpu / units, len(paths) / units, paths.count("auth/token/create") / units)


@contextlib.contextmanager
def running_vault(folder: Path) -> Iterator[Vault]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"127.0.0.1:{listener.getsockname()[1]}"
    options = ["-dev-no-store-token", f"-dev-root-token-id={ROOT_TOKEN}", f"-dev-listen-address={address}"]
    log = folder / "vault.log"
    with (
        log.open("w") as file,
        subprocess.Popen(["vault", "server", "-dev", *options], stdout=file, stderr=file) as process,
    ):
        try:
            # Vault prints its token once it has mounted `secret/`.
            eventually(lambda: "Root Token" in log.read_text() or process.poll() is not None)
            if process.poll() is not None:
                sys.exit(log.read_text())
            yield Vault(address, folder / "audit.log")
        finally:
            process.kill()


def write_site(folder: Path, minions: list[str], vault: Vault, token: str) -> None:
    config = {
        "pillar_roots": {"base": [f"{folder}/pillar"]},
        "vault": {"server": {"url": f"http://{vault.address}"}, "auth": {"method": "token", "token": token}},
        "pillard": {"inventory": "inventory.json"},
        **{option: f"{folder}/salt" for option in ["cachedir", "sock_dir", "pki_dir"]},
    }
    for name in ["pillar", "salt/proc"]:
        (folder / name).mkdir(parents=True)
    (folder / "pillar/top.sls").write_text("base: {'*': [secrets]}\n")
    (folder / "pillar/secrets.sls").write_text(SLS)
    (folder / "inventory.json").write_text(json.dumps({minion: {"id": minion} for minion in minions}))
    (folder / "master.yaml").write_text(json.dumps(config))
    # saltext.vault signs its request for a minion's token with the master's key.
    for words in ["genrsa -out master.pem 2048", "rsa -in master.pem -pubout -out master.pub"]:
        subprocess.run(["openssl", *words.split()], cwd=folder / "salt", check=True, capture_output=True)


class DiscardEvents(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        self.rfile.read()


def start_event_bus(sock_dir: Path) -> None:
    """Each look-up fires two events. With no master to take them, Salt would spin for a second on each."""
    bus = socketserver.ThreadingUnixStreamServer(str(sock_dir / "master_event_pull.ipc"), DiscardEvents)
    bus.daemon_threads = True
    threading.Thread(target=bus.serve_forever, daemon=True).start()


class Salt:
    """Compiles in this process, as a warm worker of a master does."""

    def __init__(self, folder: Path, minions: list[str]) -> None:
        extensions = subprocess.check_output([Path(__file__).parents[1] / "tools/salt-extensions"], text=True)
        sys.path.append(extensions.strip())
        # Each look-up calls a runner, which warns of the sockets that Salt itself leaves open.
        logging.disable(logging.WARNING)
        start_event_bus(folder / "salt")
        self.options = salt.config.master_config(str(folder / "master.yaml"))
        self.minions, self.random = minions, random.Random(2)
        self.pillars: dict[str, Any] = {}
        self.compile(1)

    def compile(self, sample: int) -> None:
        for minion in self.random.sample(self.minions, sample):
            compiler = salt.pillar.Pillar(self.options, {"id": minion}, minion, None)
            self.pillars[minion] = compiler.compile_pillar()

    @staticmethod
    def cpu_seconds() -> float:
        """Children count once they have ended, so Vault and pillard do not."""
        times = os.times()
        return time.process_time() + times.children_user + times.children_system


def path_of(minion: str) -> str:
    return f"/minions/{minion}/pillar"


def revalidate(reader: Reader, minions: list[str]) -> None:
    if any(reader.get(path_of(minion)) for minion in minions):
        sys.exit("a revalidation was not answered with 304")


def cost_of_idle_minute(
    server: Server, reader: Reader, vault: Vault, minions: list[str], seconds: int
) -> Cost:
    with contextlib.ExitStack() as stack:
        answers = select.poll()
        for minion in minions:
            connection = http.client.HTTPConnection(server.address)
            stack.callback(connection.close)
            headers = {"If-None-Match": reader.etags[path_of(minion)]}
            connection.request("GET", f"{path_of(minion)}?wait={LONGEST_WAIT_SECONDS}", headers=headers)
            answers.register(connection.sock, select.POLLIN)
        eventually(lambda: f"\npillard_waiters {len(minions)}\n".encode() in reader.get("/metrics"))
        server.await_rest(0.5)
        cost = vault.cost_of(lambda: time.sleep(seconds), server.cpu_seconds, seconds / 60)
        if answers.poll(0):
            sys.exit("a waiting read was answered, although nothing has changed")
        return cost


def show(label: str, costs: list[Cost]) -> None:
    times = [cost.cpu * 1e3 for cost in costs]
    spread = f" ({min(times):.3f} to {max(times):.3f})" if len(times) > 1 else ""
    requests, tokens = median(cost.requests for cost in costs), median(cost.tokens for cost in costs)
    print(
        f"{label:26} {median(times):9.3f} ms of CPU{spread}, {requests:.2f} requests, of which {tokens:.2f} create a token"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minions", type=int, default=1000)
    parser.add_argument(
        "--idle-seconds",
        type=int,
        default=60,
        help="a multiple of `poll_interval`, so that whole polls count",
    )
    args = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    minions = [f"web-{index:05d}" for index in range(args.minions)]
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        folder = Path(name)
        vault = running.enter_context(running_vault(folder))
        write_site(folder, minions, vault, vault.fill(minions))
        peer, server = Salt(folder, minions), running.enter_context(serving([args.binary], folder, {}))
        reader, pillars = Reader(server), dict[str, Any]()
        server.await_rest()

        def read_each() -> None:
            pillars.update((minion, json.loads(reader.get(path_of(minion)))) for minion in minions)

        first_read = vault.cost_of(read_each, server.cpu_seconds, len(minions))
        compiles, revalidations = [], []
        for _ in range(ROUNDS):
            compiles.append(vault.cost_of(lambda: peer.compile(SAMPLE), peer.cpu_seconds, SAMPLE))
            revalidations.append(
                vault.cost_of(lambda: revalidate(reader, minions), server.cpu_seconds, len(minions))
            )
        equal = sum(json.dumps(pillars[minion]) == json.dumps(it) for minion, it in peer.pillars.items())
        print(f"{equal} of {len(peer.pillars)} sampled answers equal Salt's")
        if equal != len(peer.pillars):
            sys.exit("an answer is wrong")
        idle_minute = cost_of_idle_minute(server, reader, vault, minions, args.idle_seconds)

    show("Salt, a compile", compiles)
    show("a first read", [first_read])
    show("a revalidation", revalidations)
    show(f"a minute, {len(minions):,} waiting", [idle_minute])
    ratio = median(own.cpu / of_salt.cpu for own, of_salt in zip(revalidations, compiles, strict=True))
    print(f"A revalidation takes 1/{1 / ratio:.0f} of Salt's CPU")
    conclude({"CPU a revalidation with Vault: 1/500 of Salt's": ratio * 500})


if __name__ == "__main__":
    main()
