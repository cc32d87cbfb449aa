"""A pillar that reads the mine and the cached grains: from the master's files, and from what the master sends.

The tests of one release share a site, and each goes on from the one before. Salt compiles the pillar itself
in the first, and takes it from pillard in the others.
"""

import hashlib
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import msgpack
import pytest

from example_site import RELEASE
from salt_site import MINION, eventually

CACHE = "master/var/cache/salt/master"
NAME = "salt1"
PILLAR = """
{% set runner = salt['saltutil.runner'] %}
seen:
{% for function in ('open', 'for_web', 'for_db') %}
  {{ function }}: {{ runner('mine.get', tgt='*', fun=function) | json }}
{% endfor %}
  by_grain: {{ runner('mine.get', tgt='role:db', fun='open', tgt_type='grain') | json }}
  roles:
{% for id, grains in runner('cache.grains', tgt='*').items() %}
    {{ id }}: {{ grains.get('role') | json }}
{% endfor %}
"""
# `mine.send` does not wait for the master's reply, so only this shows whether a write was acknowledged.
WRITER = """
import salt.channel.client

def send(value):
    with salt.channel.client.ReqChannel.factory(__opts__) as channel:
        load = {"cmd": "_mine", "id": __opts__["id"], "data": {"open": value}, "tok": channel.auth.gen_token(b"salt")}
        return channel.send(load) is True
"""
# Writes as a master's worker does, for minions that do not run.
STORE = """
import sys
import salt.cache, salt.config
from saltext.pillard import releases

opts = salt.config.master_config("salt/master")
opts.get("pillard_client", {})["shadow"] = "shadow" in sys.argv
cache = salt.cache.Cache(opts)

def store(kind, minion, data):
    if kind == "grains" and releases.MAJOR < 3008:
        data = {"grains": data, "pillar": {"password": "marker"}}
    cache.store(*releases.minion_data_entry(kind, minion), data)

exec(sys.argv[1])
"""


@pytest.fixture(scope="module", params=[RELEASE] if RELEASE else ["3006", "3008"])
def releases(request):
    return request.param, request.param


@pytest.fixture(scope="module")
def site(example):
    example.write("pillar/top.sls", f"base: {{{MINION}: [mine]}}")
    example.write("pillar/mine.sls", "{}")
    example.write("modules/writer.py", WRITER)
    example.write("store.py", STORE)
    example.sources = {"pillar_roots": example.sources["pillar_roots"]}
    example.start_master(example.sources | {"rotate_aes_key": False})
    example.start_minion({"grains": {"role": "web"}})
    add_minion(example, "db1")
    return example


def add_minion(site, minion):
    site.write(f"master/pki/minions/{minion}", site.read(f"master/pki/minions/{MINION}"))
    store(site, f"store('grains', '{minion}', {{'role': 'db'}}); store('mine', '{minion}', {{'open': 5432}})")


def store(site, code, *more):
    site.check(str(site.masters_programs / "python"), "store.py", code, *more)


def start_remote_pillard(site, name="pillard", masters=(NAME,)):
    """Its configuration names neither the master's cache nor its keys."""
    site.own_keys.pop("minion_keys", None)
    own_keys = {
        "mine_masters": list(masters),
        "listen": f"127.0.0.1:{site.ports[name]}",
        "cache_dir": f"{name}-cache",
    }
    settings = site.sources | {"root_dir": str(site.folder / "elsewhere"), "pillard": own_keys}
    site.start_pillard(settings, f"{name}.yaml", name)


def configure_master(site, engines, **client):
    client = site.client | {"token": site.token("master"), "name": NAME, "timeout": 3} | client
    settings = site.master_settings(cache="pillard", engines=engines, pillard_client=client)
    site.configure_master(settings | {"rotate_aes_key": False})


def seen(site):
    return site.ask_pillard(f"/minions/{MINION}/preview", {"id": MINION})["seen"]


def copy(site):
    return site.ask_pillard(f"/masters/{NAME}/cache")


def mine_file(site, minion):
    return site.folder / CACHE / (f"mine/{minion}.p" if site.release >= 3008 else f"minions/{minion}/mine.p")


def mine_on_disk(site, minion=MINION):
    return msgpack.unpackb(mine_file(site, minion).read_bytes())


def doctors_findings(site):
    return "\n".join(site.runner("pillard.doctor", "nobody")["master"])


def test_the_masters_files_give_salts_answer(site):
    site.job("mine.send", "open", "mine_function=test.echo", "first")
    site.job("mine.send", "for_web", "mine_function=test.echo", "allowed", "allow_tgt=web*")
    site.job("mine.send", "for_db", "mine_function=test.echo", "hidden", "allow_tgt=db*")
    site.write("pillar/mine.sls", PILLAR)
    site.salts_answer = site.job("pillar.items")["seen"]
    assert site.salts_answer == {
        "open": {"db1": 5432, MINION: "first"},
        "for_web": {MINION: "allowed"},
        "for_db": {},
        "by_grain": {"db1": 5432},
        "roles": {"db1": "db", MINION: "web"},
    }
    site.start_pillard(json.loads(site.read("salt/master")))
    assert seen(site) == site.salts_answer


def test_the_doctor_names_what_keeps_the_mine_from_pillard(site):
    site.stop("master", "minion")
    start_remote_pillard(site)
    configure_master(site, engines=[], name="salt2")
    findings = doctors_findings(site)
    assert "PROBLEM: engine: `cache: pillard` needs it" in findings
    assert "PROBLEM: mine: it cannot be sent as 'salt2'" in findings
    assert "`mine_masters` does not name this master" in findings
    configure_master(site, engines=[{"pillard": {}}])
    add_minion(site, "db1")
    assert copy(site)["complete"]
    start_remote_pillard(site)
    assert f"PROBLEM: mine: the copy of 'salt1' at {site.url} is not complete" in doctors_findings(site)


def test_a_pillar_request_brings_a_restarted_pillard_the_mine(site):
    """The master is stopped, so the engine cannot explain it."""
    assert not copy(site)["complete"]
    assert site.runner("pillar.show_pillar", MINION)["seen"] == site.salts_answer
    assert set(copy(site)["digests"]) == {"keys", "mine/db1", "mine/web1", "grains/db1", "grains/web1"}


def test_grains_are_sent_without_the_pillar(site):
    store(site, "store('grains', 'db1', {'role': 'db', 'n': 1})")
    grains = msgpack.packb({"role": "db", "n": 1})
    assert copy(site)["digests"]["grains/db1"] == hashlib.sha256(grains).hexdigest()


def test_a_deleted_key_is_gone_when_salt_key_returns(site):
    add_minion(site, "db2")
    assert seen(site)["by_grain"] == {"db1": 5432, "db2": 5432}
    site.check(*site.command("salt-key", "--yes", "--delete", "db2"))
    assert seen(site) == site.salts_answer
    assert "grains/db2" not in copy(site)["digests"]


def test_writes_at_the_same_time_leave_pillard_with_what_the_file_has(site):
    code = "for n in range(30): store('mine', 'db1', {{'open': [{}, n]}})"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda writer: store(site, code.format(writer)), range(3)))
    assert seen(site)["open"]["db1"] == mine_on_disk(site, "db1")["open"]


def test_a_separate_server_gets_each_write_and_later_what_it_has_missed(site):
    second_url = f"https://127.0.0.1:{site.ports['pillard2']}"
    configure_master(site, engines=[], url=[second_url, site.url])
    # These are more entries than one request may have.
    for n in range(1100):
        file = mine_file(site, f"old{n}")
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(msgpack.packb({"open": n}))
    store(site, "store('mine', 'db1', {'open': 1})")
    assert seen(site)["open"]["db1"] == 1
    start_remote_pillard(site, "pillard2")
    store(site, "store('mine', 'db1', {'open': 2})")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(site, "url", second_url)
        assert sum(name.startswith("mine/old") for name in copy(site)["digests"]) == 1100
        assert seen(site)["open"]["db1"] == 2
    assert seen(site)["open"]["db1"] == 2
    site.stop("pillard2")


def test_a_running_master_sends_each_write(site):
    configure_master(site, engines=[{"pillard": {}}])
    site.start_master()
    site.start_minion({"grains": {"role": "proxy"}})
    assert seen(site)["roles"][MINION] == "proxy"
    site.job("mine.send", "open", "mine_function=test.echo", "second")
    assert seen(site)["open"][MINION] == "second"
    assert site.job("pillar.items")["seen"]["open"][MINION] == "second"
    site.job("mine.flush")
    assert MINION not in seen(site)["open"]
    assert site.job("writer.send", "third") is True
    assert seen(site)["open"][MINION] == "third"


def test_the_engine_brings_a_restarted_pillard_the_mine(site):
    before = seen(site)
    start_remote_pillard(site)
    eventually(lambda: copy(site)["complete"], seconds=20)
    assert seen(site) == before


def test_while_pillard_is_down_a_mine_write_is_kept_but_not_acknowledged(site):
    with site.outage():
        assert site.job("writer.send", "kept") is False
        assert mine_on_disk(site)["open"] == "kept"
        store(site, "store('mine', 'db1', {'open': 'in shadow mode'})", "shadow")
    eventually(lambda: copy(site)["complete"], seconds=20)
    assert seen(site)["open"] == {"db1": "in shadow mode", MINION: "kept"}


def test_a_pillard_that_hangs_holds_up_only_the_first_write(site):
    """It keeps its copy, which it calls complete, so only the master knows that grains are missing."""
    site.signal("pillard", signal.SIGSTOP)
    try:
        started = time.monotonic()
        store(site, "for n in range(20): store('grains', 'db1', {'role': f'db{n}'})")
        assert time.monotonic() - started < 30
    finally:
        site.signal("pillard", signal.SIGCONT)
    eventually(lambda: seen(site)["roles"]["db1"] == "db19", seconds=20)
