"""With the engine, the daemon follows by itself. No job here passes the executor, so none can help it."""

import json
import signal
import time

import pytest

from salt_site import MINION, eventually


@pytest.fixture(scope="module")
def site(example):
    example.start_pillard(example.sources)
    example.start_master(example.master_settings())
    example.start_minion({"engines": [{"pillard": {"splay": 0.5}}], "pillard_client": example.client})
    await_waiting(example)
    return example


def await_waiting(site):
    eventually(lambda: site.ask_pillard("/status")["counts"]["waiting"] > 0)


def refreshes(site):
    return site.read("pillard.log").count('gave a pillar who="master:')


def test_the_daemon_follows(site, change):
    key, value = change(site)
    eventually(lambda: site.get(key) == value, seconds=40)


def test_it_waits_with_the_grains_that_the_daemon_has_now(site):
    _, role = site.grains_change()
    eventually(lambda: site.get("role") == role)
    site.write("pillar/more.sls", f"{{% if grains.get('role') == '{role}' %}}only_for_it: 1{{% endif %}}")
    eventually(lambda: site.get("only_for_it") == 1, seconds=40)


def test_targeting_schedules_beacons_and_the_mine_follow(site):
    site.write("watched", "")
    more = {
        "mine_functions": {"number": [{"mine_function": "pillar.get"}, "app:n"]},
        "schedule": {"noting": {"function": "probe.note", "args": ["noted"], "seconds": 2}},
        "beacons": {"status": [{"interval": 1}, {"time": ["all"]}]},
    }
    site.write("pillar/more.sls", more)
    eventually(lambda: site.read("noted"))
    site.check(*site.command("salt-run", "state.event", f"salt/beacon/{MINION}/status/*", "count=1"))
    n = site.edit()
    eventually(lambda: site.read("noted").endswith(f"\n{n}\n"))
    eventually(lambda: site.job("mine.get", MINION, "number") == {MINION: n})
    assert MINION in site.check(*site.command("salt", "-I", f"app:n:{n}", "test.ping"))
    site.write("pillar/more.sls", "{}")
    eventually(lambda: not site.get("beacons"))
    eventually(lambda: "__pillard" not in json.dumps(site.job("schedule.list", "show_all=True")))
    assert "Traceback" not in site.read("minion.log")


def test_an_outage_costs_no_refresh_and_a_change_in_it_comes_after(site):
    n = site.edit()
    eventually(lambda: site.get("app:n") == n)
    before = refreshes(site)
    site.start_pillard()
    await_waiting(site)
    assert refreshes(site) == before
    site.stop("pillard")
    later = site.edit()
    assert site.get("app:n") == n
    site.start_pillard()
    eventually(lambda: site.get("app:n") == later, seconds=40)


def test_it_repairs_a_copy_that_was_refreshed_in_an_outage(site):
    site.stop("pillard")
    site.job("saltutil.refresh_pillar", "wait=True")
    assert "_errors" in site.job("pillar.raw")
    site.start_pillard()
    eventually(lambda: "_errors" not in site.job("pillar.raw"), seconds=40)


def test_it_tries_again_when_the_master_could_not_answer(site):
    await_waiting(site)
    site.stop("master")
    n = site.edit()
    eventually(lambda: site.ask_pillard("/status")["counts"]["waiting"] == 0)
    site.start_master()
    site.await_minion()
    eventually(lambda: site.get("app:n") == n)


def test_it_follows_after_sleeping_through_a_restart(site):
    site.signal("minion", signal.SIGSTOP)
    site.start_pillard()
    n = site.edit()
    site.signal("minion", signal.SIGCONT)
    eventually(lambda: site.get("app:n") == n, seconds=40)


def test_it_follows_into_a_blackout_and_out_again(site):
    def is_blacked_out():
        return "blackout" in site.run(*site.command("salt", "--timeout=60", MINION, "test.ping")).stdout

    site.write("pillar/more.sls", "minion_blackout: true")
    eventually(is_blacked_out)
    site.write("pillar/more.sls", "{}")
    eventually(lambda: not is_blacked_out(), seconds=60)


def assert_refreshes_slow_down(site):
    site.write("pillar/more.sls", "random: {{ salt.random.get_str(20) | sha256 }}")
    times = []
    for _ in range(5):
        before = refreshes(site)
        eventually(lambda before=before: refreshes(site) > before)
        times.append(time.monotonic())
    assert times[4] - times[3] >= 4


def test_a_pillar_that_is_new_at_each_read_is_refreshed_ever_more_slowly(site):
    assert_refreshes_slow_down(site)


def test_a_volatile_key_is_not_announced_for_each_job_and_hides_no_edit(site):
    with site.listening("pillard/changed") as heard:
        for _ in range(3):
            site.job("saltutil.refresh_pillar", "wait=True")
        site.edit()
        site.job("saltutil.refresh_pillar", "wait=True")
        eventually(heard, seconds=40)
        assert [event["data"] for event in heard()] == [{"keys": ["app", "random"]}]


def test_a_start_in_an_outage_announces_only_what_has_changed(site):
    site.write("pillar/more.sls", "{}")
    site.job("saltutil.refresh_pillar", "wait=True")
    with site.listening("pillard/changed") as heard:
        with site.outage():
            site.write("minion.log", "")
            site.start_minion({"engines": [{"pillard": {"splay": 0}}], "pillard_client": site.client})
            eventually(lambda: "is not followed for now" in site.read("minion.log"))
            before = len(heard())
            site.edit()
        eventually(lambda: heard()[before:])
        assert [event["data"] for event in heard()[before:]] == [{"keys": ["app"]}]


def test_a_volatile_pillar_is_refreshed_ever_more_slowly_in_shadow_mode_too(site):
    client = site.client | {"token": site.token("master"), "shadow": True}
    site.start_master(site.master_settings(pillar_roots=site.sources["pillar_roots"], pillard_client=client))
    site.start_minion({"engines": [{"pillard": {"splay": 0}}], "pillard_client": site.client})
    assert_refreshes_slow_down(site)
