"""Two masters, of which one dies. The tests of one release share a site, and each goes on from the one before."""

import shutil

import pytest

from example_site import RELEASE
from salt_site import MASTERS, MINION, ON_THE_MINION, eventually

# On Salt 3006, a minion answers nobody while it updates the mine on a master that is down.
RELEASES = [RELEASE] if RELEASE else ["3006", "3008"]
ADDRESSES = [address for address, _ in MASTERS.values()]
MINE = {"number": [{"mine_function": "probe.counted"}, "mine-updates"]}


@pytest.fixture(scope="module", params=RELEASES)
def releases(request):
    return request.param, request.param


@pytest.fixture(scope="module")
def site(example):
    example.start_pillard(example.sources)
    example.start_master(example.master_settings())
    # A minion trusts one key for all its masters.
    (example.folder / "master2/pki").mkdir(parents=True)
    for name in ("master.pem", "master.pub"):
        shutil.copy(example.folder / "master/pki" / name, example.folder / "master2/pki")
    example.configure_master(example.master_settings(), "master2")
    return example


def start_minion(site, awaited_master="master", **settings):
    own = {"master": ADDRESSES, "engines": [{"pillard": {"splay": 0}}], "pillard_client": site.client}
    # By default a minion takes minutes to give up on a master, or to try it again.
    own |= {"auth_timeout": 5, "auth_tries": 2}
    site.start_minion(ON_THE_MINION | own | settings, awaited_master)


def waiting_reads(site):
    return site.ask_pillard("/status")["counts"]["waiting"]


def assert_the_copy_follows(site, n, master):
    eventually(lambda: site.daemons_copy("app:n", master) == n, seconds=60)


def test_one_engine_keeps_both_copies_and_the_mine_current(site):
    # The scheduler belongs to the master that answers first, which makes its death the harder case.
    start_minion(site, mine_functions=MINE)
    site.start_master(name="master2")
    site.await_minion("master2")
    eventually(lambda: site.job("mine.get", MINION, "number") and waiting_reads(site))
    with site.listening("pillard/changed") as heard, site.listening("pillard/changed", "master2") as heard2:
        n = site.edit()
        for master in MASTERS:
            assert_the_copy_follows(site, n, master)
            eventually(
                lambda master=master: site.job("mine.get", MINION, "number", master=master) == {MINION: n}
            )
        assert site.read("mine-updates").split().count(str(n)) == 1
        assert [event["data"] for event in heard() + heard2()] == [{"keys": ["app"]}] * 2
    eventually(lambda: waiting_reads(site) == 1, seconds=10)
    for master in MASTERS:
        assert site.edit() == site.get("app:n", master=master)
    for master in MASTERS:
        assert_the_copy_follows(site, site.get("app:n"), master)
    eventually(lambda: site.job("mine.get", MINION, "number") == {MINION: site.get("app:n")})


def test_the_minion_keeps_answering_and_following_with_a_master_down(site):
    site.stop("master")
    with site.listening("pillard/changed", "master2") as heard:
        for count in (1, 2):
            n = site.edit()
            assert_the_copy_follows(site, n, "master2")
            eventually(lambda count=count: len(heard()) == count)
    # No job gets the copy of the master that is down, so that copy does not hold up a rollout.
    assert site.rollout("1m") == (0, {"current": [MINION]})
    assert site.edit() == site.get("app:n", master="master2")

    job = ["function=pillard.call", "job_args=[probe.note, noted]", "days=9", "run_on_start=False"]
    site.job("schedule.add", "noting", *job, "return_job=False", master="master2")
    n = site.edit()
    site.job("--module-executors=[direct_call]", "schedule.run_job", "noting", master="master2")
    eventually(lambda: site.read("noted"), seconds=40)
    assert site.read("noted").split()[0] == str(n)
    assert "Unable to send mine data" not in site.read("minion.log") or site.release >= 3008


def test_a_master_that_comes_back_gets_the_pillar_and_the_mine(site):
    n = site.edit()
    assert_the_copy_follows(site, n, "master2")
    site.start_master()
    site.await_minion()
    assert_the_copy_follows(site, n, "master")
    eventually(lambda: site.job("mine.get", MINION, "number") == {MINION: n})


def test_each_master_may_have_a_pillard_of_its_own(site):
    site.write("own/top.sls", "base: {'*': [app]}")
    site.write("own/app.sls", "app: {n: first}")
    address = f"127.0.0.1:{site.ports['pillard2']}"
    own_keys = {"listen": address, "cache_dir": "cache2", "minion_keys": "master2/pki/minions"}
    site.start_pillard({"pillar_roots": {"base": ["own"]}, "pillard": own_keys}, "pillard2.yaml", "pillard2")
    client = site.client | {"url": f"https://{address}", "token": site.token("master")}
    site.start_master(site.master_settings(pillard_client=client), "master2")
    urls = dict(zip(ADDRESSES, [site.url, client["url"]], strict=True))
    start_minion(site, pillard_client=site.client | {"url": urls})
    site.await_minion("master2")

    site.write("own/app.sls", "app: {n: second}")
    assert site.get("app:n", master="master2") == "second"
    assert site.edit() == site.get("app:n")
    site.write("own/app.sls", "app: {n: third}")
    assert_the_copy_follows(site, "third", "master2")


def test_a_minion_follows_after_a_failover(site):
    site.stop("pillard2")
    site.start_master(site.master_settings(), "master2")
    site.write("minion.log", "")
    start_minion(site, master_type="failover", retry_dns=0, master_alive_interval=3, log_level="info")
    eventually(lambda: waiting_reads(site))
    with site.listening("pillard/changed", "master2") as heard:
        site.stop("master")
        n = site.edit()
        site.await_minion("master2")
        assert_the_copy_follows(site, n, "master2")
        eventually(lambda: [event["data"] for event in heard()] == [{"keys": ["app"]}])
    assert site.edit() == site.get("app:n", master="master2")
    assert "Invalid function" not in site.read("minion.log")
    assert "Traceback" not in site.read("minion.log")


def test_the_engine_outlives_a_start_without_a_master_and_ends_with_the_daemon(site):
    site.stop("master2")
    start_minion(site, None, master=ADDRESSES[0], auth_tries=1)
    # Salt 3006 ends the engines at this error. Later releases keep waiting for the master.
    if site.release == 3006:
        eventually(lambda: "Error while bringing up minion" in site.read("minion.log"))
    site.start_master()
    site.await_minion()
    assert_the_copy_follows(site, site.edit(), "master")

    eventually(lambda: waiting_reads(site))
    site.terminate("minion")
    # The daemon of Salt 3007 stays until its last jobs have given up on returning.
    eventually(lambda: not waiting_reads(site))
