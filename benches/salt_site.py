"""Real Salt masters, a minion, sshd and pillard on loopback, for the extension's tests and its benchmark."""

import contextlib
import getpass
import itertools
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

PROJECT = Path(__file__).parent.parent
MINION = "web1"
# Each master's address, and its folder of configuration.
MASTERS = {"master": ("127.0.0.1", "salt"), "master2": ("127.0.0.2", "salt2")}
ON_THE_MINION = {"module_executors": ["pillard", "direct_call"]}
# Tests that run side by side draw from separate ranges, which are also below those of the Rust tests. Otherwise one could take
# a port that another has chosen and is not listening on yet.
WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
PORTS = itertools.count(5_000 + 500 * WORKER + random.randrange(200))
MAKE_CERTIFICATE = (
    "openssl req -x509 -days 365 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout tls.key -out tls.crt "
    "-subj /CN=pillard -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
)


def free_port() -> int:
    """One from below the range that the kernel gives to outgoing connections, which could take it at any time."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", next(PORTS))) as server:
            return int(server.getsockname()[1])


def is_listening(port: int, address: str = "127.0.0.1") -> bool:
    with socket.socket() as client:
        return client.connect_ex((address, port)) == 0


def is_free(port: int, address: str) -> bool:
    return not is_listening(port, address)


def eventually(has_happened: Callable[[], object], seconds: float = 240) -> None:
    """For what happens in the background. Never use it for what a job must see at once.

    The default deadline only ends a test that hangs, so it allows for a very busy machine.
    """
    end = time.monotonic() + seconds
    while not has_happened():
        if time.monotonic() > end:
            raise TimeoutError(f"it did not happen in {seconds} s")
        time.sleep(0.1)


class Site:
    """Salt's configuration is in `salt/`, and each daemon's output in `NAME.log`."""

    def __init__(self, folder: Path, binary: Path, minion: str = MINION) -> None:
        self.folder, self.binary, self.minion = folder, binary.absolute(), minion
        # The folders of Salt's programs. The master and the minion may be of different releases.
        self.masters_programs = self.minions_programs = Path(sys.executable).parent
        self.ports = {name: free_port() for name in ("pillard", "pillard2", "publish", "return", "ssh")}
        self.url = f"https://127.0.0.1:{self.ports['pillard']}"
        self.pillards_config = "pillard.yaml"
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        self._variables = os.environ | {"PYTHONPATH": str(folder / "packages"), "HOME": str(folder)}
        # Beside Salt's environment and not in it, where it would add to the functions that pillard's tests list.
        pip = [sys.executable, "-m", "pip", "--quiet"]
        self.check(*pip, "wheel", "--no-index", "--no-build-isolation", str(PROJECT / "deploy/salt"))
        self.check(*pip, "install", "--no-index", "--target", "packages", *map(str, folder.glob("*.whl")))
        self.check("sh", "-c", MAKE_CERTIFICATE)
        (folder / "master/pki/minions").mkdir(parents=True)
        self.own_keys = {
            "listen": f"127.0.0.1:{self.ports['pillard']}",
            "cache_dir": str(folder / "cache"),
            "token_secret": "a secret that only these daemons use",
            "minion_keys": str(folder / "master/pki/minions"),
            "tls_cert": str(folder / "tls.crt"),
            "tls_key": str(folder / "tls.key"),
            "shutdown_delay": "0s",
        }
        self.client = {"url": self.url, "ca_file": str(folder / "tls.crt")}

    def write(self, name: str, content: object) -> None:
        """Text as it is, and anything else as JSON, which is YAML too."""
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def read(self, name: str) -> str:
        return (self.folder / name).read_text() if (self.folder / name).exists() else ""

    def run(self, *command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command,
            cwd=self.folder,
            env=self._variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=180,
            check=False,
        )

    def check(self, *command: str) -> str:
        done = self.run(*command)
        if done.returncode:
            raise RuntimeError(f"{command} ended with {done.returncode}: {done.stdout}{done.stderr}")
        return done.stdout

    def command(self, program: str, *args: str, master: str = "master") -> list[str]:
        """One of Salt's programs, with this site's configuration."""
        programs = self.minions_programs if program in ("salt-minion", "salt-call") else self.masters_programs
        return [str(programs / program), "--config-dir", str(self.folder / MASTERS[master][1]), *args]

    def job(self, *args: str, master: str = "master") -> Any:
        command = self.command("salt", "--out=json", "--timeout=60", self.minion, *args, master=master)
        return json.loads(self.check(*command))[self.minion]

    def start_pillard(
        self, settings: dict[str, Any] | None = None, config: str = "pillard.yaml", name: str = "pillard"
    ) -> None:
        """Without `settings`, from the file as it is."""
        if settings is not None:
            self.write(config, settings | {"pillard": self.own_keys | settings.get("pillard", {})})
        if name == "pillard":
            self.pillards_config = config
        self._start(name, str(self.binary), "serve", "--config", config)
        eventually(lambda: is_listening(self.ports[name]))

    def token(self, role: str, config: str = "pillard.yaml") -> str:
        return self.check(str(self.binary), "token", "--config", config, f"--{role}", "test").strip()

    def configure_master(self, settings: dict[str, Any], name: str = "master") -> None:
        address, config_dir = MASTERS[name]
        own = {
            "interface": address,
            "publish_port": self.ports["publish"],
            "ret_port": self.ports["return"],
            "auto_accept": True,
            "worker_threads": 3,
            "file_roots": {"base": [str(self.folder / "states")]},
        }
        self.write(f"{config_dir}/master", self._common(name) | own | settings)

    def start_master(self, settings: dict[str, Any] | None = None, name: str = "master") -> None:
        if settings is not None:
            self.configure_master(settings, name)
        self._start(name, *self.command("salt-master", master=name))
        eventually(lambda: is_listening(self.ports["return"], MASTERS[name][0]))
        # The port opens before the workers are ready, and until then each sign-in of a minion times out.
        ping = self.command("salt", "--timeout=60", "nobody", "test.ping", master=name)
        eventually(lambda: "No minions matched" in self.run(*ping).stdout)

    def start_minion(self, settings: dict[str, Any], awaited_master: str | None = "master") -> None:
        self.write("salt/minion", self._minion_options(self.minion, "minion") | settings)
        self._start("minion", *self.command("salt-minion"))
        if awaited_master:
            self.await_minion(awaited_master)

    def start_other_minion(self, minion: str, settings: dict[str, Any]) -> None:
        """Its id is also the name of its daemon, and of the folder of its configuration."""
        self.write(f"{minion}/minion", self._minion_options(minion, minion) | settings)
        self._start(
            minion, str(self.minions_programs / "salt-minion"), "--config-dir", str(self.folder / minion)
        )

    def await_minion(self, master: str = "master") -> None:
        # The status is no help, since it is also 0 while the master does not answer yet.
        ping = self.command("salt", "--out=txt", "--timeout=2", self.minion, "test.ping", master=master)
        eventually(lambda: f"{self.minion}: True" in self.run(*ping).stdout)

    def start_sshd(self) -> None:
        """For salt-ssh, which knows it as `ssh1`."""
        for name in ("host-key", "user-key"):
            self.check("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", name)
        # Only root's sshd needs this, and only root can make it.
        with contextlib.suppress(OSError):
            Path("/run/sshd").mkdir()
        self.write(
            "sshd.conf",
            f"ListenAddress 127.0.0.1:{self.ports['ssh']}\nHostKey {self.folder}/host-key\nStrictModes no\n"
            f"AuthorizedKeysFile {self.folder}/user-key.pub\nPidFile none\nSubsystem sftp internal-sftp\n",
        )
        target = {
            "host": "127.0.0.1",
            "port": self.ports["ssh"],
            "user": getpass.getuser(),
            "priv": str(self.folder / "user-key"),
            "thin_dir": str(self.folder / "thin"),
            "set_path": f"{self.masters_programs}:$PATH",
            "ssh_options": ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"],
            "grains": {"role": "from-the-roster"},
        }
        self.write("salt/roster", {"ssh1": target})
        self._start("sshd", "/usr/sbin/sshd", "-D", "-e", "-f", str(self.folder / "sshd.conf"))
        eventually(lambda: is_listening(self.ports["ssh"]))

    def signal(self, name: str, number: signal.Signals) -> None:
        """To the daemon and all that it has started."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._daemons[name].pid, number)

    def terminate(self, name: str) -> None:
        """Stops the daemon as Salt's systemd units do, which signal only its main process."""
        self._daemons[name].terminate()

    def stop(self, *names: str) -> None:
        for name in names or list(self._daemons):
            if name in self._daemons:
                self.signal(name, signal.SIGKILL)
                self._daemons.pop(name).wait()
                # While it names a process that has yet to be reaped, Salt does not start again.
                for file in (self.folder / name).glob("process_responsibility_*.pid"):
                    file.unlink()
                for port in ("publish", "return") if name in MASTERS else ():
                    eventually(partial(is_free, self.ports[port], MASTERS[name][0]))

    def _start(self, name: str, *command: str) -> None:
        self.stop(name)
        with (self.folder / f"{name}.log").open("a") as log:
            self._daemons[name] = subprocess.Popen(
                command, cwd=self.folder, env=self._variables, stdout=log, stderr=log, start_new_session=True
            )

    def _minion_options(self, minion: str, name: str) -> dict[str, Any]:
        return self._common(name) | {
            "id": minion,
            "master": "127.0.0.1",
            "master_port": self.ports["return"],
            "publish_port": self.ports["publish"],
            "acceptance_wait_time": 1,
        }

    def _common(self, role: str) -> dict[str, Any]:
        return {
            "root_dir": str(self.folder / role),
            "pki_dir": str(self.folder / role / "pki"),
            "sock_dir": str(self.folder / role / "sock"),
            "pidfile": str(self.folder / role / f"{role}.pid"),
            "user": getpass.getuser(),
            "enable_fqdns_grains": False,
        }
