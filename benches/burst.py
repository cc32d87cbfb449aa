"""The memory and the threads of a server when 5,000 reads arrive at once, and what an open swap file costs a 304.

Each read has a connection of its own, and all are sent right after an edit of a file that every minion reads.
"""

import argparse
import http.client
import json
import resource
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path
from statistics import median

import fleet
from aims import conclude
from edits import Editor
from reporting import serving_reported
from revalidation import SCRIPT, microseconds_a_request, on_core, revalidations
from serving import Reader, Server

READS, ROUNDS, SWAP_FILE_ROUNDS = 5000, 3, 15


def connect(server: Server) -> socket.socket:
    host, port = server.address.split(":")
    return socket.create_connection((host, int(port)))


def request_for(minion: str) -> bytes:
    return f"GET /minions/{minion}/pillar HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


def burst(server: Server, editor: Editor, minions: list[str]) -> tuple[int, float]:
    """Gives the most threads that the server had, and the seconds until the last answer was read."""
    connections = [connect(server) for _ in minions]
    thread_counts, is_done = [server.threads()], threading.Event()

    def count_threads() -> None:
        while not is_done.wait(0.01):
            thread_counts.append(server.threads())

    counter = threading.Thread(target=count_threads, daemon=True)
    counter.start()
    started, expected = time.perf_counter(), editor.edit()
    for connection, minion in zip(connections, minions, strict=True):
        connection.sendall(request_for(minion))
    for connection in connections:
        answer = http.client.HTTPResponse(connection)
        answer.begin()
        if expected.encode() not in answer.read():
            sys.exit(f"an answer was stale, or was a {answer.status}")
    seconds = time.perf_counter() - started
    is_done.set()
    counter.join()
    for connection in connections:
        connection.close()
    return max(thread_counts), seconds


def cost_of_swap_file(server: Server, folder: Path, minions: list[str]) -> float:
    """The CPU of a 304 while an editor writes to its open swap file, as a multiple of that without one."""
    requests, swap_file = folder / "requests", folder / "pillar/.top.sls.swp"
    (folder / "requests.lua").write_text(SCRIPT)
    requests.write_text(revalidations(server, dict.fromkeys(minions, "")))
    ratios = []
    for _ in range(SWAP_FILE_ROUNDS):
        usual = microseconds_a_request(server, requests, 1)
        with swap_file.open("wb", buffering=0) as file:
            file.write(b"typing")
            ratios.append(microseconds_a_request(server, requests, 1) / usual)
        swap_file.unlink()
        server.await_rest(0.4)
    return median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    binary = parser.parse_args().binary
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fleet.generate(folder, 10_000)
        minions = list(json.loads((folder / "inventory.json").read_text()))
        with serving_reported([binary], folder, {}) as server:
            reader, editor = Reader(server), Editor(folder)
            for minion in minions:
                reader.read(minion, minion)
            server.await_rest()
            print(f"before: {server.mebibytes():.0f} MiB, {server.threads()} threads")
            for count in [READS // 5] + [READS] * ROUNDS:
                threads, seconds = burst(server, editor, minions[-count:])
                server.await_rest()
                peak = server.mebibytes("VmHWM")
                print(f"{count} reads: {seconds:.1f} s, at most {peak:.0f} MiB and {threads} threads")
        with serving_reported([*on_core(-1), binary], folder, {}) as server:
            swap_file = cost_of_swap_file(server, folder, minions)
            print(f"a 304 beside an open swap file: {swap_file:.2f} times the CPU")
    conclude(
        {
            "peak memory with 5,000 reads at once: 300 MiB": peak / 300,
            "CPU a 304 beside an open swap file: 1.1 times the usual": swap_file / 1.1,
        }
    )


if __name__ == "__main__":
    main()
