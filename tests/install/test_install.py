"""pillard as a new user gets it: from the crate, from a git URL, and by the README's commands."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tarfile
import urllib.request
from pathlib import Path

import pytest

from serving import serving

PROJECT = Path(__file__).parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target"))
README = (PROJECT / "README.md").read_text()


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def copy_project(folder):
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=PROJECT).split("\0")[:-1]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(PROJECT / name, folder / name)
    return folder


def from_the_crate(folder):
    run(
        "cargo",
        "package",
        "--locked",
        "--no-verify",
        "--target-dir",
        folder,
        cwd=copy_project(folder / "source"),
    )
    [crate] = folder.glob("package/*.crate")
    with tarfile.open(crate) as archive:
        archive.extractall(folder, filter="data")
    return ["--path", folder / crate.stem]


def from_git(folder):
    git = ["git", "-C", copy_project(folder), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for words in [["init"], ["add", "--all"], ["commit", "--message=all"]]:
        run(*git, *words)
    return ["--git", folder.as_uri(), "pillard"]


@pytest.mark.parametrize("source", [from_the_crate, from_git])
def test_an_installed_pillard_has_its_page_and_its_python_worker(tmp_path, source):
    # A copy of the build folder saves compiling the dependencies again.
    (tmp_path / "target/debug").mkdir(parents=True)
    run(
        "cp",
        "-a",
        *(TARGET / "debug" / name for name in [".fingerprint", "build", "deps"]),
        tmp_path / "target/debug",
    )
    options = ["--debug", "--locked", "--root", tmp_path, "--target-dir", tmp_path / "target"]
    run(
        "cargo",
        "install",
        *options,
        *source(tmp_path / "download"),
        cwd=tmp_path,
        env=os.environ | {"CARGO_INCREMENTAL": "0"},
    )
    shutil.rmtree(tmp_path / "download")
    shutil.rmtree(tmp_path / "target")

    (tmp_path / "pillar").mkdir()
    (tmp_path / "pillar/top.sls").write_text("base: {'*': [main]}")
    (tmp_path / "pillar/main.sls").write_text("#!py\ndef run(): return {'sum': 1 + 1}")
    (tmp_path / "inventory.yaml").write_text("web1: {}")
    config = {
        "pillar_roots": {"base": ["pillar"]},
        "pillard": {"python": sys.executable, "inventory": "inventory.yaml"},
    }
    (tmp_path / "master.yaml").write_text(json.dumps(config))
    with serving([tmp_path / "bin/pillard"], tmp_path, {}) as server:
        for path, words in [
            ("minions/web1/pillar", '{"sum":2}'),
            ("ui", "<title>pillard"),
            ("ui/main.js", "import"),
        ]:
            assert words in urllib.request.urlopen(f"http://{server.address}/{path}").read().decode()


def test_the_readmes_commands_give_what_it_shows(tmp_path):
    """With the debug build, and on a free port."""
    clone = copy_project(tmp_path / "clone")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"localhost:{listener.getsockname()[1]}"
    variables = os.environ | {"PILLARD_LISTEN": address, "PILLARD_CACHE_DIR": str(tmp_path / "cache")}
    variables["PATH"] = f"{TARGET}/debug:{variables['PATH']}"
    for words in [["init"], ["add", "--all"], ["commit", "--message=all"]]:
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words, cwd=clone)
    [serve] = re.findall(r"^cargo run --release -- (.*?) +#", README, re.MULTILINE)
    command = [TARGET / "debug/pillard", *serve.split()]
    with subprocess.Popen(command, cwd=clone, env=variables, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("listening on" in line for line in server.stderr)
            sessions = "".join(re.findall(r"```console\n(.*?)```", README, re.DOTALL))
            steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", sessions, re.MULTILINE)
            assert len(steps) >= 7
            for line, shown in steps:
                printed = run(
                    "bash", "-ec", line.replace("localhost:8476", address), cwd=clone, env=variables
                )
                assert printed.strip() == shown.strip(), line
        finally:
            server.kill()
