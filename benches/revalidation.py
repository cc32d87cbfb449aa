"""Compares the CPU that a 304 costs nginx, an open pillard, one that checks tokens or minion keys, and a replica.

Each pillard has the same fleet, and `wrk` asks for every minion in turn, with that minion's own token and ETag.
nginx has one static file. The servers have one core and `wrk` another, and they take turns in short rounds, so
that the machine's changing speed cancels out. nginx and the open pillard also run unpinned, as users run them.
"""

import argparse
import base64
import contextlib
import hmac
import http.client
import json
import os
import re
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

import fleet
from aims import conclude
from reporting import serving_reported
from serving import Reader, Server

SECRET = "a secret that only the benchmark uses"
KEY = rsa.generate_private_key(public_exponent=65537, key_size=2048)

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  access_log off; keepalive_requests 1000000000; open_file_cache max=1000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server { listen ADDRESS; root .; }
}
"""

SCRIPT = """
local requests, at = {}, 0
function init(args)
  for line in io.lines(args[1]) do table.insert(requests, (line:gsub("|", "\\r\\n"))) end
end
function request() at = at % #requests + 1; return requests[at] end
function response(status) if status ~= 304 then print("not a 304") os.exit(1) end end
"""


def token(algorithm: str, sign: Callable[[bytes], bytes], minion: str) -> str:
    def encoded(data: bytes) -> bytes:
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    claims = {
        "v": 1,
        "role": "minion",
        "sub": minion,
        "jti": os.urandom(12).hex(),
        "exp": int(time.time()) + 7200,
    }
    parts = [json.dumps(part, separators=(",", ":")) for part in ({"typ": "JWT", "alg": algorithm}, claims)]
    signed = b".".join(encoded(part.encode()) for part in parts)
    return (signed + b"." + encoded(sign(signed))).decode()


def on_core(index: int) -> list[str]:
    return ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[index])]


@contextlib.contextmanager
def peer(folder: Path, command: Callable[[int], list[str]], is_pinned: bool = True) -> Iterator[Server]:
    """Runs the command for a free port."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    words = command(port)
    with subprocess.Popen(
        [*on_core(-1), *words] if is_pinned else words, cwd=folder, stdout=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with (
                    contextlib.suppress(ConnectionRefusedError),
                    socket.create_connection(("127.0.0.1", port)),
                ):
                    break
            else:
                sys.exit(f"{words[0]} ended before it listened; is it installed, and on PATH?")
            yield Server(process.pid, f"127.0.0.1:{port}")
        finally:
            process.kill()


def nginx(folder: Path, port: int) -> list[str]:
    (folder / "minions/static").mkdir(parents=True, exist_ok=True)
    (folder / "minions/static/pillar").write_text(json.dumps("x" * 12_000))
    (folder / "nginx.conf").write_text(NGINX.replace("ADDRESS", f"127.0.0.1:{port}"))
    return ["nginx", "-e", "stderr", "-p", str(folder), "-c", "nginx.conf"]


def valkey(port: int) -> list[str]:
    return [
        shutil.which("valkey-server") or "redis-server",
        "--bind",
        "127.0.0.1",
        "--port",
        str(port),
        "--save",
        "",
    ]


def microseconds_a_request(server: Server, requests: Path, seconds: int, is_pinned: bool = True) -> float:
    before, script = server.cpu_seconds(), requests.with_name("requests.lua")
    wrk = ["wrk", "-t1", "-c64", f"-d{seconds}s", "-s", str(script), f"http://{server.address}"]
    report = subprocess.run(
        [*(on_core(0) if is_pinned else []), *wrk, "--", requests], check=True, capture_output=True, text=True
    )
    [count] = re.findall(r"(\d+) requests in", report.stdout)
    return (server.cpu_seconds() - before) * 1e6 / int(count)


def revalidations(server: Server, tokens: dict[str, str]) -> str:
    """Asks once for each minion, and gives the script a line for each."""
    connection, lines = http.client.HTTPConnection(server.address), []
    for minion, own in tokens.items():
        headers = {"Host": server.address} | ({"Authorization": f"Bearer {own}"} if own else {})
        connection.request("GET", f"/minions/{minion}/pillar", headers=headers)
        answer = connection.getresponse()
        answer.read()
        headers["If-None-Match"] = answer.headers["ETag"]
        fields = "".join(f"{field}: {value}|" for field, value in headers.items())
        lines.append(f"GET /minions/{minion}/pillar HTTP/1.1|{fields}|\n")
    return "".join(lines)


def ways_in(folder: Path, shared: Server) -> dict[str, tuple[dict[str, str], dict[str, str]]]:
    """For each, the server's variables and each minion's token. Each minion has a file, of the same key."""
    minions = list(json.loads((folder / "inventory.json").read_text()))
    public = KEY.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    (folder / "keys").mkdir()
    for minion in minions:
        (folder / "keys" / minion).write_bytes(public)
    by_secret = {
        it: token("HS256", lambda text: hmac.digest(SECRET.encode(), text, "sha256"), it) for it in minions
    }
    by_key = {
        it: token("RS256", lambda text: KEY.sign(text, padding.PKCS1v15(), hashes.SHA256()), it)
        for it in minions
    }
    secret = {"PILLARD_TOKEN_SECRET": SECRET}
    return {
        "open": ({}, dict.fromkeys(minions, "")),
        "replica": ({"PILLARD_VALKEY": f"redis://{shared.address}"}, dict.fromkeys(minions, "")),
        "token": (secret, by_secret),
        "minion key": (secret | {"PILLARD_MINION_KEYS": str(folder / "keys")}, by_key),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--minions", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seconds", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as running:
        folder, script = Path(name), Path(name) / "requests.lua"
        fleet.generate(folder, args.minions)
        script.write_text(SCRIPT)
        servers = {"nginx": running.enter_context(peer(folder, lambda port: nginx(folder, port)))}
        servers["nginx, unpinned"] = running.enter_context(
            peer(folder, lambda port: nginx(folder, port), False)
        )
        for way, server in servers.items():
            (folder / way).write_text(revalidations(server, {"static": ""}))
        ways = ways_in(folder, running.enter_context(peer(folder, valkey)))
        for way, (variables, tokens) in ({"open, unpinned": ways["open"]} | ways).items():
            program = [args.binary] if "unpinned" in way else [*on_core(-1), args.binary]
            servers[way] = running.enter_context(serving_reported(program, folder, variables))
            # A replica first moves the reports into Valkey, and refuses reads meanwhile.
            Reader(servers[way]).await_compiles(args.minions)
            servers[way].await_rest(0.5)
            (folder / way).write_text(revalidations(servers[way], tokens))
        rounds = [
            {
                way: microseconds_a_request(server, folder / way, args.seconds, "unpinned" not in way)
                for way, server in servers.items()
            }
            for _ in range(args.rounds)
        ]

    ratios = {way: statistics.median(costs[way] / costs["open"] for costs in rounds) for way in servers}
    for way, ratio in ratios.items():
        costs = [costs[way] for costs in rounds]
        print(
            f"{way:16} {statistics.median(costs):5.1f} µs of CPU a 304 ({min(costs):.1f} to {max(costs):.1f}), {ratio:.3f} of the open one's"
        )
    unpinned = statistics.median(costs["nginx, unpinned"] / costs["open, unpinned"] for costs in rounds)
    print(f"304s a CPU-second, as a share of nginx's: {ratios['nginx']:.2f} pinned, {unpinned:.2f} unpinned")
    conclude(
        {
            "CPU a 304, pinned: nginx's, over 0.9": 0.9 / ratios["nginx"],
            "CPU a 304, unpinned: nginx's, over 0.9": 0.9 / unpinned,
            "CPU a 304 with a token or a key: 1.1 times an open one": max(
                ratios["token"], ratios["minion key"]
            )
            / 1.1,
        }
    )


if __name__ == "__main__":
    main()
