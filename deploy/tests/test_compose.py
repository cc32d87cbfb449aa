"""docker-compose.yml as it is, and then with a git server, under load and with faults."""

import contextlib
import http.client
import itertools
import json
import os
import shutil
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from containers import BUILD_ARGUMENTS, OTHERS, address_of, docker
from programs import PROJECT, eventually, free_port, need, request, run, write
from sites import TOP, commit

REMOTE, REPLICAS = "git://forge/pillar.git", ["pillard-1", "pillard-2"]


class Stack:
    def __init__(self, *overrides):
        self.name, port = f"pillard-test-{uuid.uuid4().hex[:8]}", free_port()
        self.url = f"http://localhost:{port}"
        self.variables = {
            "VALKEY_IMAGE": OTHERS,
            "PROXY_IMAGE": OTHERS,
            "PROXY_PORT": str(port),
            **BUILD_ARGUMENTS,
        }
        self.program = ["docker", "compose"]
        if docker("compose", "version", check=False).returncode:
            need("docker-compose")
            self.program = ["docker-compose"]
        self.files = [f"--file={file}" for file in [PROJECT / "docker-compose.yml", *overrides]]

    def compose(self, *words):
        return run(
            *self.program, "--project-name", self.name, *self.files, *words, env=os.environ | self.variables
        )

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.compose("up", "--build", "--detach")
            self.containers = {name: self.compose("ps", "--quiet", name) for name in REPLICAS}
            self.await_replicas()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        self.compose("down", "--volumes", "--timeout=0", "--rmi=local")

    def await_replicas(self):
        eventually(
            lambda: request(f"{self.url}/all-replicas-ready").status == 200, lambda: self.compose("logs")
        )

    def url_of(self, replica):
        return f"http://{address_of(self.containers[replica], f'{self.name}_front')}:8476"

    @contextlib.contextmanager
    def cut_off(self, replica, network):
        docker("network", "disconnect", f"{self.name}_{network}", self.containers[replica])
        yield
        docker("network", "connect", f"{self.name}_{network}", self.containers[replica])


def override(folder, replica, **more):
    document = {"services": {name: replica for name in REPLICAS} | more.pop("services", {}), **more}
    return write(folder, {"override.yml": json.dumps(document)}) / "override.yml"


def test_the_readme_works_through_the_proxy(images, tmp_path):
    site = shutil.copytree(PROJECT / "examples", tmp_path / "site")
    with Stack(override(tmp_path, {"volumes": [f"{site}:/site:ro"]})) as stack:

        def curl(path):
            return run("curl", "--silent", "--fail-with-body", f"{stack.url}/minions/{path}")

        assert (curl("x/pillar?key=a:b"), curl("web1/pillar?key=nginx:port")) == ('"it works"', "80")
        run("sed", "-i", "s/port: 80/port: 8080/", site / "pillar/base/roles/web.sls")
        assert [curl("web1/pillar?key=nginx:port") for _ in REPLICAS] == ["8080", "8080"]
        published = docker("port", stack.compose("ps", "--quiet", "proxy"), "8476")
        assert published == stack.url.replace("http://localhost", "127.0.0.1")


class Load:
    """Reads from the proxy and from each replica, and compares with what was acknowledged before each read."""

    def __init__(self, stack, repository):
        self.stack, self.repository, self.numbers = stack, repository, itertools.count(1)
        self.acknowledged = {"pushed": 0, "reported": 0}
        self.stale, self.etags, self.statuses, self.is_over = [], {}, Counter(), threading.Event()
        self.urls = {"proxy": stack.url} | {replica: stack.url_of(replica) for replica in REPLICAS}

    def push(self, told):
        n = next(self.numbers)
        after = commit(self.repository, {"main.sls": f"pushed: {n}\nreported: {{{{ grains.n }}}}\n"})
        hook = {"ref": "refs/heads/main", "after": after, "project": {"git_http_url": REMOTE}}
        assert request(f"{self.urls[told]}/hooks/gitlab", "POST", hook, {"X-Gitlab-Token": "hook"}).json()[
            "matched"
        ]
        self.acknowledged["pushed"] = n

    def report(self, told):
        n = next(self.numbers)
        reply = request(f"{self.urls[told]}/minions/web1/grains", "PUT", {"n": n})
        assert reply.status == 204, reply
        self.acknowledged["reported"] = n

    def repeat_report_slowly(self):
        """Sends the proxy the head of the request first and the body later, as a slow network does."""
        body = json.dumps({"n": self.acknowledged["reported"]}).encode()
        with contextlib.closing(
            http.client.HTTPConnection(urlsplit(self.urls["proxy"]).netloc)
        ) as connection:
            connection.request("PUT", "/minions/web1/grains", headers={"Content-Length": str(len(body))})
            time.sleep(0.05)
            connection.send(body)
            return connection.getresponse().status

    def read(self, place):
        least = dict(self.acknowledged)
        reply = request(f"{self.urls[place]}/minions/web1/pillar")
        if reply.status == 200:
            is_old = any(reply.json()[key] < n for key, n in least.items())
            if is_old or self.etags.setdefault(reply.text, reply.etag) != reply.etag:
                self.stale.append((place, least, reply))
        self.statuses[place, reply.status] += 1
        return reply.status

    def change(self, told, times=3):
        for _ in range(times):
            self.push(told)
            self.report(told)
            assert self.read(told) == 200

    def keep_reading(self, place):
        while not self.is_over.wait(0.01):
            self.read(place)

    def lost_by_the_proxy(self):
        return {
            status: n for (place, status), n in self.statuses.items() if place == "proxy" and status != 200
        }


@pytest.fixture(scope="module")
def stack_with_git(images, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    commit(folder / "forge/pillar.git", {"top.sls": TOP, "main.sls": "{pushed: 0, reported: 0}"})
    # Polling is so slow that only a hook can explain a fresh answer.
    config = f"""
        ext_pillar: [git: [main {REMOTE}]]
        git_pillar_base: main
        git_pillar_update_interval: 9999
        pillard: {{webhook_secret: hook}}
    """
    replica = {
        "volumes": [f"{write(folder / 'site', {'master.yaml': config})}:/site:ro"],
        "networks": ["forge"],
    }
    forge = {
        "image": OTHERS,
        "command": ["git", "daemon", "--export-all", "--base-path=/srv"],
        "volumes": [f"{folder}/forge:/srv:ro"],
        "networks": ["forge"],
    }
    with Stack(
        override(folder, replica, services={"forge": forge}, networks={"forge": {"internal": True}})
    ) as stack:
        yield stack, folder / "forge/pillar.git"


@pytest.fixture
def load(stack_with_git):
    stack, repository = stack_with_git
    stack.await_replicas()
    load = Load(stack, repository)
    load.change("proxy")
    with ThreadPoolExecutor() as pool:
        readers = [pool.submit(load.keep_reading, place) for place in ["proxy", *load.urls]]
        yield load
        load.is_over.set()
    assert [reader.exception() for reader in readers] == [None] * 4
    assert load.stale == []
    assert all(load.statuses[place, 200] > 3 for place in load.urls), load.statuses


def test_a_replica_cut_off_from_valkey_refuses_and_the_proxy_asks_the_other(load):
    with load.stack.cut_off("pillard-2", "shared"):
        load.change("pillard-1")
        assert load.read("pillard-2") == 503
        load.report("proxy")
        assert [load.repeat_report_slowly() for _ in range(10)] == [204] * 10
    eventually(lambda: load.read("pillard-2") == 200)
    load.change("pillard-2")
    assert load.lost_by_the_proxy() == {}


def test_a_replica_cut_off_from_git_refuses_once_there_is_a_push(load):
    with load.stack.cut_off("pillard-2", "forge"):
        assert load.read("pillard-2") == 200
        load.change("pillard-1")
        assert load.read("pillard-2") == 503
    eventually(lambda: load.read("pillard-2") == 200)
    load.change("pillard-2")
    assert load.lost_by_the_proxy() == {}


def test_a_killed_replica_comes_back_with_all_that_it_missed(load):
    docker("kill", load.stack.containers["pillard-2"])
    load.change("proxy")
    docker("start", load.stack.containers["pillard-2"])
    load.stack.await_replicas()
    load.urls["pillard-2"] = load.stack.url_of("pillard-2")
    eventually(lambda: load.read("pillard-2") == 200)
    load.change("pillard-2")


def test_a_rolling_restart_loses_no_request(load):
    with ThreadPoolExecutor() as pool:
        for replica in REPLICAS:
            restart = pool.submit(load.stack.compose, "restart", replica)
            while not restart.done():
                load.change("proxy", times=1)
            restart.result()
            load.stack.await_replicas()
    assert load.lost_by_the_proxy() == {}


def test_a_crash_of_valkey_loses_no_report(load):
    valkey = load.stack.compose("ps", "--quiet", "valkey")
    docker("kill", valkey)
    assert load.read("proxy") == 503
    docker("start", valkey)
    eventually(lambda: all(load.read(replica) == 200 for replica in REPLICAS))
    load.change("proxy")
