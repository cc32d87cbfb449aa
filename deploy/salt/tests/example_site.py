"""One small site, served by plain Salt or by pillard. Each test leaves it in working order."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import ssl
import subprocess
import urllib.request
from pathlib import Path

import pytest

from salt_site import MINION, PROJECT, Site, eventually

BINARY = Path(os.environ.get("CARGO_TARGET_DIR", PROJECT / "target")) / "debug/pillard"

# With this variable, the tests that name no release run on that one instead of the reference.
RELEASE = os.environ.get("TEST_SALT_RELEASE")

# A module that reads a nested key while it loads makes Salt copy the options.
PROBE = """
def __virtual__():
    __opts__["pillar"].get("app", {}).get("n")
    return True

def ways():
    template = "{{ pillar.app.n }}"
    return [
        __pillar__["app"]["n"],
        __opts__["pillar"]["app"]["n"],
        __salt__["pillar.get"]("app:n"),
        __salt__["config.get"]("app:n"),
        int(__salt__["slsutil.renderer"](string=template, default_renderer="jinja")),
        __pillar__["app"]["n"] if __salt__["match.pillar"](f"app:n:{__pillar__['app']['n']}") else None,
    ]

def note(path):
    with open(path, "a") as file:
        file.write(f"{__pillar__['app']['n']}\\n")

def counted(path):
    note(path)
    return __pillar__["app"]["n"]
"""


def programs_of(release):
    if not shutil.which("micromamba"):
        # CI leaves out nothing.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs micromamba; see CONTRIBUTING.md")
    return Path(subprocess.check_output([PROJECT / "tools/salt-release", release], text=True).strip())


class Example(Site):
    def __init__(self, folder, masters_release, minions_release):
        super().__init__(folder, BINARY)
        self.release = int((masters_release or "3008")[:4])
        self.own_keys["salt_version"] = self.release
        if masters_release:
            self.masters_programs = programs_of(masters_release)
            self.minions_programs = programs_of(minions_release)
        self.numbers = itertools.count(1)
        self.write("pillar/top.sls", "base: {'*': [app, more, grains]}")
        self.write("pillar/more.sls", "{}")
        self.write("pillar/grains.sls", "role: {{ grains.get('role', 'none') }}\nports: {80: http}")
        self.write("modules/probe.py", PROBE)
        self.write("states/show.sls", "show: {test.nop: [name: 'n={{ pillar.app.n }}']}")
        self.write("repo/top.sls", "base: {'*': [pushed]}")
        self.check("git", "init", "--initial-branch=master", "repo")
        self.edit()
        self.commit()
        self.remote = f"file://{folder}/repo"
        self.sources = {
            "pillar_roots": {"base": [str(folder / "pillar")]},
            "ext_pillar": [{"git": [f"master {self.remote}"]}],
            "git_pillar_update_interval": 3600,
        }
        self.own_keys["webhook_secret"] = "hook"

    def edit(self):
        self.write("pillar/app.sls", f"app: {{n: {(n := next(self.numbers))}, password: marker-{n}}}")
        return n

    def commit(self):
        self.write("repo/pushed.sls", f"pushed: {(n := next(self.numbers))}")
        git = ["git", "-C", "repo", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        self.check(*git, "add", "--all")
        self.check(*git, "commit", "--message", "next")
        return n

    def ask_pillard(self, path, body=None, headers=None):
        credentials = {
            "Authorization": f"Bearer {self.token('operator', self.pillards_config)}",
            "X-Gitlab-Token": "hook",
        }
        headers = credentials | (headers or {})
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.folder / "tls.crt")),
        )
        with opener.open(
            urllib.request.Request(self.url + path, body and json.dumps(body).encode(), headers)
        ) as reply:
            return json.load(reply)

    def rollout(self, timeout, target="*"):
        """The exit status of `pillard rollout`, and the states that have any minions."""
        self.write("operator.token", self.token("operator", self.pillards_config))
        options = ["--server", self.url, "--ca-file", "tls.crt", "--token-file", "operator.token"]
        options += ["--timeout", timeout, "--target", target, "--output", "json"]
        done = self.run(str(BINARY), "rollout", *options)
        return done.returncode, {state: ids for state, ids in json.loads(done.stdout).items() if ids}

    def known_minions(self):
        return [row["id"] for row in self.ask_pillard("/minions")["minions"]]

    @contextlib.contextmanager
    def outage(self):
        self.stop("pillard")
        try:
            yield
        finally:
            self.start_pillard()

    def status_and_result(self, *args):
        done = self.run(*self.command("salt-run", "--out=json", *args))
        assert done.stdout.startswith("{"), done
        return done.returncode, json.loads(done.stdout)

    def runner(self, *args):
        return self.status_and_result(*args)[1]

    def refreshed_pillar(self):
        self.job("saltutil.refresh_pillar", "wait=True")
        return self.job("--module-executors=[direct_call]", "pillar.raw")

    def get(self, key, *options, master="master"):
        # Only 3008.4 masks values, and older releases do not know the argument.
        unmask = ["unmask=True"] if "3008.4" in self.minions_programs.parts else []
        return self.job(*options, "pillar.get", key, *unmask, master=master)

    def daemons_copy(self, key, master="master"):
        return self.get(key, "--module-executors=[direct_call]", master=master)

    @contextlib.contextmanager
    def listening(self, tag, master="master"):
        """Gives a function that lists the data of each such event that the master has had since."""
        command = self.command("salt-run", "state.event", "*", master=master)
        with (self.folder / f"{master}.events").open("w") as output:
            listener = subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL)

        def heard():
            lines = self.read(f"{master}.events").split("\n")[:-1]
            return [json.loads(line.split("\t")[1]) for line in lines if line.startswith(f"{tag}\t")]

        # Each runner fires events, which show that the listener is ready.
        runner = self.command("salt-run", "test.arg", master=master)
        try:
            eventually(lambda: self.check(*runner) and self.read(f"{master}.events"))
            yield heard
        finally:
            listener.kill()
            listener.wait()

    def failure(self, *args):
        done = self.run(*self.command("salt", "--timeout=60", MINION, *args))
        assert done.returncode != 0, done.stdout
        return done.stdout

    def ssh(self, *args):
        return self.run(*self.command("salt-ssh", "--out=json", "ssh1", *args))

    def ssh_get(self, key):
        done = self.ssh("pillar.get", key)
        assert done.returncode == 0, done
        return json.loads(done.stdout)["ssh1"]

    def start_minion(self, settings, awaited_master="master"):
        super().start_minion({"module_dirs": [str(self.folder)]} | settings, awaited_master)

    def master_settings(self, **more):
        """For a site whose pillar settings are in a file of pillard's own. Another external pillar stays here."""
        return {
            "pillar_roots": {"base": []},
            "ext_pillar": [{"cmd_yaml": "echo 'other: source'"}, {"pillard": {}}],
            "pillard_client": self.client | {"token": self.token("master")},
        } | more

    # Each of these four makes a change, and gives the key and its new value.

    def file_edit(self):
        return "app:n", self.edit()

    def git_push(self):
        n = self.commit()
        if self.read("pillard.log"):
            self.ask_pillard(
                "/hooks/gitlab", {"ref": "refs/heads/master", "project": {"git_http_url": self.remote}}
            )
        return "pushed", n

    def grains_change(self):
        self.job("grains.setval", "role", role := f"role{next(self.numbers)}", "refresh_pillar=False")
        return "role", role

    def edit_while_stopped(self):
        self.signal("minion", signal.SIGSTOP)
        try:
            return self.file_edit()
        finally:
            self.signal("minion", signal.SIGCONT)
