"""`pillard rollout` with a real master and three minions, each of which runs the engine."""

import signal

import pytest

from salt_site import ON_THE_MINION, eventually

ALL = ["web1", "web2", "web3"]


@pytest.fixture(scope="module")
def site(example):
    example.start_pillard(example.sources)
    example.start_master(example.master_settings())
    settings = ON_THE_MINION | {"engines": [{"pillard": {"splay": 0}}], "pillard_client": example.client}
    for minion in ALL[1:]:
        example.start_other_minion(minion, settings)
    example.start_minion(settings)
    eventually(lambda: example.rollout("0") == (0, {"current": ALL}))
    return example


def test_it_names_the_minion_that_is_paused_and_succeeds_once_that_resumes(site):
    site.signal("web2", signal.SIGSTOP)
    try:
        key, value = site.git_push()
        only_web2 = (1, {"current": ["web1", "web3"], "behind": ["web2"]})
        eventually(lambda: site.rollout("0") == only_web2)
        assert site.daemons_copy(key) == value

        # The master's read for the paused minion does not count.
        assert site.runner("pillar.show_pillar", "web2")
        assert site.rollout("2s") == only_web2
    finally:
        site.signal("web2", signal.SIGCONT)
    assert site.rollout("2m") == (0, {"current": ALL})
    get = ["--out=txt", "--timeout=60", "web2", "--module-executors=[direct_call]", "pillar.get", key]
    assert site.check(*site.command("salt", *get)).strip() == f"web2: {value}"


def test_a_value_that_breaks_a_schema_reaches_no_minion_and_fails_the_rollout(site):
    site.write("pillar/pillard-schemas.yaml", {"web1": {"properties": {"more": {"type": "integer"}}}})
    site.write("pillar/more.sls", "more: text")
    eventually(lambda: site.rollout("0") == (1, {"current": ALL[1:], "failing": ["web1"]}))
    assert "schema" in site.failure("state.apply", "show")
    assert site.daemons_copy("more") != "text"
    site.write("pillar/more.sls", "more: 1")
    assert site.rollout("2m") == (0, {"current": ALL})
    assert site.daemons_copy("more") == 1
