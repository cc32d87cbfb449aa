"""After the cut-over, each job has the current pillar. HTTPS and authentication are on."""

import json

from salt_site import MINION, eventually


def test_the_next_job_has_the_change(cut_over, change):
    key, value = change(cut_over)
    assert cut_over.get(key) == value


def test_each_way_of_reading_has_the_change(cut_over):
    site = cut_over
    assert [site.edit()] * 6 == site.job("probe.ways")
    assert site.edit() == site.job("pillar.item", "app:n")["app:n"]
    assert site.edit() == site.job("pillar.raw")["app"]["n"]
    assert site.edit() == site.job("test.ping,pillar.raw", ",")["pillar.raw"]["app"]["n"]
    assert f"n={site.edit()}" in json.dumps(site.job("state.apply", "show"))
    assert [site.edit()] * 6 == json.loads(
        site.check(*site.command("salt-call", "--out=json", "probe.ways"))
    )["local"]


def test_a_new_copy_is_readable_typed_and_has_the_masters_other_sources(cut_over):
    n = cut_over.edit()
    assert cut_over.get("app:password") == f"marker-{n}"
    assert cut_over.job("slsutil.renderer", "string={{ [pillar.ports[80], pillar.other] }}") == [
        "http",
        "source",
    ]


def test_a_job_brings_the_daemon_up_to_date_and_then_costs_only_a_304(cut_over):
    n = cut_over.edit()
    cut_over.get("app:n")
    eventually(lambda: cut_over.daemons_copy("app:n") == n)
    given = cut_over.read("pillard.log").count("gave a pillar")
    assert cut_over.get("app:n") == n
    assert cut_over.read("pillard.log").count("gave a pillar") == given
    assert f'who="minion:{MINION}"' in cut_over.read("pillard.log")


def test_a_scheduled_job_is_stale_unless_it_goes_through_pillard_call(cut_over):
    site = cut_over
    for name, function, args in [("bare", "probe.note", []), ("wrapped", "pillard.call", ["probe.note"])]:
        site.job(
            "schedule.add",
            name,
            f"function={function}",
            f"job_args={[*args, name]}",
            "days=9",
            "run_on_start=False",
        )
    old = site.get("app:n")
    eventually(lambda: site.daemons_copy("app:n") == old)
    for name, expected in [("bare", old), ("wrapped", site.edit())]:
        site.job("--module-executors=[direct_call]", "schedule.run_job", name)
        eventually(lambda name=name: site.read(name))
        assert site.read(name) == f"{expected}\n"


def test_grains_that_go_back_become_the_latest_again(cut_over):
    for role in ("web", "db", "web"):
        cut_over.job("grains.setval", "role", role, "refresh_pillar=False")
        assert cut_over.get("role") == role
    assert cut_over.ask_pillard(f"/minions/{MINION}/pillar")["role"] == "web"


def test_a_part_of_the_grains_is_not_taken_for_all(cut_over):
    _, role = cut_over.grains_change()
    cut_over.get("role")
    assert role in cut_over.check(*cut_over.command("salt-call", "--skip-grains", "pillar.raw"))
    assert cut_over.ask_pillard(f"/minions/{MINION}/grains")["role"] == role


def test_a_part_of_the_grains_is_not_replaced_by_a_complete_inventory(cut_over):
    site = cut_over
    _, role = site.grains_change()
    site.write("complete.yaml", {MINION: {}})
    site.start_pillard(site.sources | {"pillard": {"inventory": "complete.yaml", "inventory_complete": True}})
    try:
        assert site.get("role") == role
        assert role in site.check(*site.command("salt-call", "--skip-grains", "pillar.raw"))
    finally:
        site.start_pillard(site.sources)


def test_a_report_without_a_required_grain_leaves_the_last_in_force(cut_over):
    site = cut_over
    _, role = site.grains_change()
    site.get("role")
    site.start_pillard(site.sources | {"pillard": {"required_grains": ["role"]}})
    site.job("grains.delkey", "role")
    eventually(lambda: not site.job("grains.has_value", "role"))
    assert (site.edit(), role) == (site.get("app:n"), site.get("role"))
    site.start_pillard(site.sources)


def test_salt_call_local_needs_no_pillard(cut_over):
    with cut_over.outage():
        assert "ran" in cut_over.check(*cut_over.command("salt-call", "--local", "cmd.run", "echo ran"))


def test_salt_ssh_has_each_change_and_fails_closed(cut_over):
    site = cut_over
    site.start_sshd()
    assert site.ssh_get("role") == "from-the-roster"
    assert site.ask_pillard("/minions/ssh1/grains")["role"] == "from-the-roster"
    assert site.git_push()[1] == site.ssh_get("pushed")
    assert f"n={site.edit()}" in site.ssh("state.apply", "show", "pillar={extra: 1}").stdout
    site.stop("pillard")
    refused = site.ssh("pillar.get", "app:n", "a-default")
    site.start_pillard()
    assert refused.returncode != 0
    assert "cannot be reached" in refused.stdout + refused.stderr
    assert "a-default" not in refused.stdout


def test_without_the_engine_one_job_makes_the_minion_current_in_a_rollout(cut_over):
    cut_over.get("app:n")
    n = cut_over.edit()
    assert cut_over.rollout("0", "web*") == (1, {"behind": ["web1"]})
    assert cut_over.get("app:n") == n
    assert cut_over.rollout("0", "web*") == (0, {"current": ["web1"]})
