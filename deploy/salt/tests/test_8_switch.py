"""The steps of docs/guides/salt.md on each release: shadow mode, the cut-over with one file, and going back.

The tests of one pair of releases share a site, and each goes on from the one before.
"""

import contextlib
import json

import pytest

from example_site import RELEASE
from salt_site import MINION, ON_THE_MINION, eventually

PAIRS = [(RELEASE, RELEASE)] if RELEASE else [("3006", "3006"), ("3008", "3008"), ("3008", "3006")]
CUT_OVER_FILE = "salt/pillard/pillard-cut-over.conf"
FIREWALL = "rule: {test.nop: [name: \"allow {{ salt['pillar.get']('network', 'any') }}\"]}"


@pytest.fixture(scope="module", params=PAIRS, ids="master {0[0]}, minion {0[1]}".format)
def releases(request):
    return request.param


@pytest.fixture(scope="module")
def site(example):
    example.write("states/firewall.sls", FIREWALL)
    example.write("pillar/more.sls", "network: 10.0.0.0/8")
    # A drop-in's lists are merged with those of other drop-ins, so no drop-in could cut this site over.
    example.write(
        "salt/master.d/pillar.conf", {"ext_pillar": [*example.sources["ext_pillar"], {"pillard": {}}]}
    )
    example.configure_master({"pillar_roots": example.sources["pillar_roots"], "include": "pillard/*.conf"})
    configure_pillard(example)
    example.write("salt/pillard/token", example.token("master", "salt/master"))
    example.start_pillard(config="salt/master")
    example.start_master()
    start_minion(example)
    eventually(lambda: example.get("pushed"))
    return example


def configure_pillard(site, **own_keys):
    client = site.client | {"token_file": "pillard/token", "shadow": True}
    site.write("salt/pillard/settings.conf", {"pillard": site.own_keys | own_keys, "pillard_client": client})


def start_minion(site):
    site.start_minion(ON_THE_MINION | {"engines": [{"pillard": {"splay": 0}}], "pillard_client": site.client})


def restart_master(site):
    site.start_master()
    # The minion would find the master again by itself, but only after Salt's long time-outs.
    start_minion(site)


def whole_pillar(site):
    return {key: value for key, value in site.job("pillar.items").items() if key != "_pillard"}


@contextlib.contextmanager
def broken_external_pillar(site):
    file = "packages/saltext/pillard/pillar/pillard.py"
    source = site.read(file)
    site.write(file, "import a_module_that_this_release_lacks")
    try:
        yield
    finally:
        site.write(file, source)


def test_in_shadow_mode_salt_compiles_and_all_is_equal(site):
    assert site.edit() == site.get("app:n")
    assert not {"_pillard", "_pillard_fetch", "_pillard_shadow"} & site.job("pillar.raw").keys()
    assert site.known_minions() == [MINION]
    assert "differs" not in site.read("master.log")

    status, report = site.status_and_result("pillard.doctor")
    assert (status, report["summary"]) == (0, "problems: 0, warnings: 0, minions: 1"), report
    assert "ok: pillar: it comes from Salt in shadow mode" in report["minions"][MINION]
    for check in ("release", "external pillar", "route", "certificate", "token", "clock"):
        assert any(line.startswith(f"ok: {check}: ") for line in report["master"])

    # Neither side has fetched this commit yet.
    site.commit()
    status, report = site.status_and_result("pillard.compare")
    assert (status, report["equal"]) == (0, [MINION]), report


def test_the_cut_over_adds_one_file_and_changes_no_pillar(site):
    before = whole_pillar(site)
    own_files = {name: site.read(name) for name in ("salt/master", "salt/master.d/pillar.conf")}
    assert site.runner("pillard.cut_over")["written"] == str(site.folder / CUT_OVER_FILE)
    status, report = site.status_and_result("pillard.doctor")
    assert status == 1
    assert "the master's files say pillard; restart the master" in str(report["minions"])

    restart_master(site)
    assert own_files == {name: site.read(name) for name in own_files}
    assert "_pillard" in site.job("pillar.raw")
    assert json.dumps(whole_pillar(site)) == json.dumps(before)
    assert site.status_and_result("pillard.doctor")[0] == 0
    assert site.git_push()[1] == site.get("pushed")
    assert site.runner("pillard.compare")["equal"] == [MINION]


def test_jobs_and_the_daemon_are_fresh_and_one_event_names_the_keys(site):
    assert [site.edit()] * 6 == site.job("probe.ways")
    assert f"n={site.edit()}" in json.dumps(site.job("state.apply", "show", "pillar={extra: 1}"))
    with site.listening("pillard/changed") as heard:
        n = site.edit()
        eventually(lambda: site.daemons_copy("app:n") == n and heard()[-1:])
        site.write("pillar/more.sls", "network: 10.0.0.0/8\nadded: marker-value")
        eventually(lambda: heard()[-1]["data"] == {"keys": ["added"]})
        site.job("saltutil.refresh_pillar", "wait=True")
        site.edit()
        eventually(lambda: heard()[-1]["data"] == {"keys": ["app"]})
        assert [event["data"]["keys"] for event in heard()][-3:] == [["app"], ["added"], ["app"]]
        assert heard()[-1]["id"] == MINION
        assert "marker" not in str(heard())


def test_an_outage_refuses_jobs_and_leaves_the_last_copy(site):
    n = site.get("app:n")
    site.stop("pillard")
    try:
        assert "cannot be reached" in site.failure("state.apply", "firewall")
        pillar = site.refreshed_pillar()
    finally:
        site.start_pillard(config="salt/master")
    assert pillar["app"]["n"] == n
    assert "cannot be reached" in pillar["_errors"][0]


def test_orchestration_and_salt_ssh_have_each_change(site):
    assert f"n={site.edit()}" in json.dumps(site.runner("state.orchestrate", "show"))
    # salt-ssh is slow, and runs on the master alone.
    if site.masters_programs == site.minions_programs:
        site.start_sshd()
        assert site.edit() == site.ssh_get("app:n")


def test_a_master_of_another_release_is_told_so_and_gets_no_pillar(site):
    configure_pillard(site, salt_version=3007 if site.release != 3007 else 3008)
    site.start_pillard(config="salt/master")
    n = site.edit()
    try:
        assert "`salt_version" in site.failure("pillar.get", "app:n")
        assert f"marker-{n}" not in str(site.job("--module-executors=[direct_call]", "pillar.items"))
        status, report = site.status_and_result("pillard.compare")
        assert status == 1
        assert "salt-version-mismatch" in report["not_compared"][MINION]
    finally:
        configure_pillard(site)
        site.start_pillard(config="salt/master")


def test_a_broken_extension_gives_an_error_and_no_empty_pillar(site):
    with broken_external_pillar(site):
        restart_master(site)
        for options in ([], ["pillarenv=base"], ["saltenv=base", "pillarenv=dev"]):
            refusal = site.failure("--module-executors=[direct_call]", "state.apply", "firewall", *options)
            assert "cannot load pillard's external pillar" in refusal
            assert "allow any" not in refusal
        assert "cannot load pillard's external pillar" in site.failure("pillar.get", "network")
        status, report = site.status_and_result("pillard.doctor")
        assert status == 1
        assert any(line.startswith("PROBLEM: external pillar") for line in report["master"])


def test_going_back_removes_the_file_and_needs_no_pillard(site):
    site.stop("pillard")
    pushed = site.commit()
    (site.folder / CUT_OVER_FILE).unlink()
    site.check(*site.command("salt-run", "git_pillar.update"))
    site.start_master()
    site.await_minion()
    site.job("saltutil.refresh_pillar", "wait=True")
    pillar = site.job("pillar.raw")
    assert (pillar["pushed"], "_pillard" in pillar) == (pushed, False)
    assert "allow 10.0.0.0/8" in json.dumps(site.job("state.apply", "firewall"))
    assert site.edit() == site.get("app:n")
    assert site.runner("pillard.delete_last_copies")["deleted"] > 0
    assert not list((site.folder / "master").rglob("*pillard-*.p"))
