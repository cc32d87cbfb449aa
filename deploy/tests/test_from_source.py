"""pillard as it is built from its source: from the crate, from a git URL, and by the README's commands."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
import urllib.request

import pytest

from programs import BINARY, PROJECT, TARGET, copy_compiled_dependencies, free_port, run
from serving import serving

README = (PROJECT / "README.md").read_text()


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
    copy_compiled_dependencies(tmp_path / "target")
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
    """On a free port, and with the binary that `cargo run` has no need to build again."""
    clone = copy_project(tmp_path / "clone")
    address = f"localhost:{free_port()}"
    variables = os.environ | {"PILLARD_LISTEN": address, "PILLARD_CACHE_DIR": str(tmp_path / "cache")}
    (clone / "target").symlink_to(TARGET)
    for words in [["init"], ["add", "--all"], ["commit", "--message=all"]]:
        run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words, cwd=clone)
    [serve] = re.findall(r"^cargo run -- (.*?) +#", README, re.MULTILINE)
    command = [BINARY, *serve.split()]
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
