"""Running the programs that these tests drive, and waiting for them."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.error
import urllib.request
from dataclasses import dataclass
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target"))
BINARY = TARGET / "debug/pillard"


def run(*command, check=True, **options):
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, check=False, **options
    )
    assert not check or done.returncode == 0, f"{command}:\n{done.stdout[-1000:]}{done.stderr[-4000:]}"
    return done.stdout.strip() if check else done


def leave_out(why):
    """CI leaves out nothing."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(why)


def need(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        leave_out(f"this needs {' and '.join(missing)}; see CONTRIBUTING.md")


def eventually(has_happened, explain=str, seconds=240):
    """For what happens in the background. Never use it for what a read must see at once.

    The default deadline only ends a test that hangs, so it allows for a very busy machine.
    """
    deadline = time.monotonic() + seconds
    while not (result := has_happened()):
        assert time.monotonic() < deadline, f"it did not happen in {seconds} s\n{explain()}"
        time.sleep(0.1)
    return result


def copy_compiled_dependencies(target):
    """Makes a Cargo target directory in which a `dev` build has only pillard itself left to compile."""
    messages = run("cargo", "build", "--locked", "--message-format=json", cwd=PROJECT).splitlines()
    # Cargo ends the name of each artifact with a hash, by which the dependencies' files can be told from all others.
    of_dependencies = [line for line in messages if '"package_id":"registry+' in line]
    hashes = set(re.findall(r"-([0-9a-f]{16})\b", "".join(of_dependencies)))
    for name in [".fingerprint", "build", "deps"]:
        (target / "debug" / name).mkdir(parents=True)
        paths = [path for path in (TARGET / "debug" / name).iterdir() if path.stem[-16:] in hashes]
        run("cp", "--archive", *paths, target / "debug" / name)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass
class Reply:
    """The status is 0 if there was no answer."""

    status: int
    text: str
    etag: str = ""

    def json(self):
        assert 200 <= self.status < 300, self
        return json.loads(self.text)


def request(url, method="GET", body=None, headers=None, tls=None):
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    data = None if body is None else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", **(headers or {})}
    try:
        with opener.open(urllib.request.Request(url, data, headers, method=method), timeout=60) as answer:
            return Reply(answer.status, answer.read().decode(), answer.headers.get("ETag", ""))
    except urllib.error.HTTPError as answer:
        return Reply(answer.code, answer.read().decode())
    except OSError as error:
        return Reply(0, str(error))


def write(folder, files):
    """Makes files that any uid can read."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    run("chmod", "-R", "a+rX", folder)
    return folder
