"""Whether a server's memory stays flat through three minutes of edits, reports, reads and waiting reads.

Each minion also looks itself up in a map of all hosts, and one edit in three is of that map.
"""

import argparse
import json
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import mean

import fleet
import shapes
from aims import conclude
from edits import Editor
from reporting import declared_grains, real_grains, serving_reported
from revalidation import SECRET
from waiters import Agents

WAITERS, READS, REPORTS = 2000, 300, 100


def one_round(
    agents: Agents, folder: Path, editor: Editor, grains: list[dict[str, object]], number: int
) -> None:
    """Wakes every waiter by an edit, and then has some of the other minions report and read."""
    hosts = folder / "pillar/hosts.yaml"
    if number % 3 == 0:
        hosts.write_text(hosts.read_text() + f"spare-{number}: {{}}\n")
    agents.milliseconds_to_wake(editor.edit, set(agents.etags), f'"edit":{editor.count + 1}}}')
    with agents.connect() as connection:
        # The same minions report each time, since the first four reports of any other would rightly take memory.
        for declared in grains[-REPORTS:]:
            body = real_grains(declared, number)
            fields = f"Authorization: Bearer {agents.operator}\r\nContent-Length: {len(body)}\r\n"
            connection.sendall(
                f"PUT /minions/{declared['id']}/grains HTTP/1.1\r\n{fields}\r\n".encode() + body
            )
            assert connection.recv(4096).startswith(b"HTTP/1.1 204")
        for declared in random.sample(grains[WAITERS:], READS):
            agents.ask(connection, f"/minions/{declared['id']}/pillar", agents.operator, "none")
            assert json.loads(agents.answer(connection)[1])["sysctl"]["edit"] == editor.count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--seconds", type=int, default=180)
    args, variables = parser.parse_args(), {"PILLARD_TOKEN_SECRET": SECRET}
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    random.seed(1)
    command = [args.binary, "token", "--operator", "bench"]
    operator = subprocess.check_output(command, env=variables, stderr=subprocess.DEVNULL, text=True).strip()
    with tempfile.TemporaryDirectory() as name:
        folder, sizes = Path(name), list[float]()
        fleet.generate(folder, 10_000)
        grains, editor = declared_grains(folder), Editor(folder)
        hosts = dict(zip((it["id"] for it in grains), shapes.hosts_of(len(grains)).values(), strict=True))
        (folder / "pillar/hosts.yaml").write_text(shapes.as_yaml(hosts))
        with (folder / "pillar/common/identity.sls").open("a") as file:
            file.write(shapes.IMPORT + "cmdb: {{ hosts[grains.id] | json }}\n")
        with serving_reported([args.binary], folder, variables) as server:
            agents = Agents(server, [it["id"] for it in grains[:WAITERS]], operator, None)
            agents.read_each_once()
            agents.start_waiting()
            end = time.perf_counter() + args.seconds
            while time.perf_counter() < end:
                one_round(agents, folder, editor, grains, len(sizes) + 1)
                sizes.append(server.mebibytes())
    thirds = [mean(sizes[n * len(sizes) // 3 : (n + 1) * len(sizes) // 3]) for n in range(3)]
    print(
        f"{len(sizes)} rounds; MiB in each third of them: {', '.join(f'{it:.0f}' for it in thirds)}; at most {max(sizes):.0f}"
    )
    conclude(
        {"memory in the third minute of edits: 1.1 times that in the second": thirds[2] / thirds[1] / 1.1}
    )


if __name__ == "__main__":
    main()
