"""Has the fleet report its grains to a server, as real minions do."""

import contextlib
import hashlib
import http.client
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from serving import Server, serving

CONNECTIONS = 8
CONFIG = "reported.yaml"


def real_grains(declared: dict[str, Any], run: int) -> bytes:
    """About 6 kB, laid out as `grains.items` has them. Each run of a minion's daemon or of salt-call differs a little."""
    minion, address = declared["id"], declared["ipv4"][0]
    noise = hashlib.sha512(minion.encode()).hexdigest()
    link_local, mac = (
        f"fe80::5054:ff:fe{noise[:2]}:{noise[2:6]}",
        f"52:54:00:{noise[:2]}:{noise[2:4]}:{noise[4:6]}",
    )
    python = "/opt/saltstack/salt/lib/python3.10"
    grains = declared | {
        "cpu_flags": [f"feature_{n}" for n in range(130)],
        "cpu_model": "AMD EPYC 7763 64-Core Processor",
        "disks": ["sr0"],
        "ssds": ["vda", "vdb"],
        "dns": {
            "nameservers": ["10.0.0.53", "10.0.1.53"],
            "ip4_nameservers": ["10.0.0.53", "10.0.1.53"],
            "ip6_nameservers": [],
            "search": [f"{declared['site']}.example.com", "example.com"],
            "options": ["edns0", "trust-ad"],
        },
        "fqdns": [minion],
        "fqdn_ip4": [address],
        "fqdn_ip6": [link_local],
        "hwaddr_interfaces": {"lo": "00:00:00:00:00:00", "eth0": mac},
        "ip_interfaces": {"lo": ["127.0.0.1", "::1"], "eth0": [address, link_local]},
        "ip6_interfaces": {"lo": ["::1"], "eth0": [link_local]},
        "ipv6": ["::1", link_local],
        "kernelparams": [
            ["BOOT_IMAGE", "/boot/vmlinuz-6.1.0-28-amd64"],
            ["root", f"UUID={noise[6:42]}"],
            ["ro", None],
            ["quiet", None],
        ],
        "kernelversion": "#1 SMP PREEMPT_DYNAMIC Debian 6.1.119-1 (2024-11-22)",
        "locale_info": {"defaultlanguage": "en_US", "defaultencoding": "UTF-8", "timezone": "UTC"},
        "localhost": minion,
        "nodename": minion,
        "osrelease_info": [int(part) for part in declared["osrelease"].split(".")],
        "path": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
        "pythonexecutable": "/opt/saltstack/salt/bin/python3.10",
        "pythonpath": [f"{python}{end}" for end in ["", ".zip", "/lib-dynload", "/site-packages", "/extras"]],
        "pythonversion": [3, 10, 15, "final", 0],
        "saltpath": f"{python}/site-packages/salt",
        "saltversioninfo": [3008, 7],
        "serialnumber": noise[42:74],
        "systemd": {"version": "252", "features": " ".join(f"+FEATURE{n}" for n in range(36))},
        "systempath": ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"],
        "uuid": noise[74:110],
        "pid": int(noise[110:114], 16) + run,
        "cwd": "/root" if run % 2 else "/",
    }
    return json.dumps(grains).encode()


def report(server: Server, fleet: Sequence[dict[str, Any]], runs: range) -> None:
    """Each minion sends a report for each of the runs."""

    def send(share: int) -> None:
        connection = http.client.HTTPConnection(server.address)
        for declared in fleet[share::CONNECTIONS]:
            for run in runs:
                connection.request("PUT", f"/minions/{declared['id']}/grains", real_grains(declared, run))
                answer = connection.getresponse()
                if answer.read() or answer.status != 204:
                    sys.exit(f"a report was answered with {answer.status}")

    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(send, range(CONNECTIONS)))


def declared_grains(folder: Path) -> list[dict[str, Any]]:
    """Also writes the configuration that has no inventory."""
    (folder / CONFIG).write_text(json.dumps({"pillar_roots": {"base": [str(folder / "pillar")]}}))
    return list(json.loads((folder / "inventory.json").read_text()).values())


@contextlib.contextmanager
def serving_reported(
    program: Sequence[str | Path], folder: Path, variables: dict[str, str]
) -> Iterator[Server]:
    """Serves the fleet without its inventory, once each minion has reported. Later servers start from those reports."""
    first, own = folder / "reports", Path(tempfile.mkdtemp(dir=folder))
    if not first.exists():
        fleet = declared_grains(folder)
        with serving(program, folder, {}, CONFIG, first) as server:
            report(server, fleet, range(1))
    shutil.copytree(first / "grains", own / "grains", copy_function=os.link)
    with serving(program, folder, variables, CONFIG, own) as server:
        yield server
