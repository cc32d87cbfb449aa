"""What needs no daemon."""

import math
from unittest import mock

import pytest

from saltext.pillard import grains, masters
from saltext.pillard.backoff import Backoff
from saltext.pillard.daemon import PillarCopy
from saltext.pillard.digests import changed_keys, top_level_digests
from saltext.pillard.mine import MineUpdater
from saltext.pillard.settings import PillardError, Settings, is_exempt
from saltext.pillard.shadow import _is_expected_difference, differences


@pytest.mark.parametrize(
    ("own", "words"),
    [
        (None, "has no `url`"),
        ({"url": "salt:8476"}, "`url` in `pillard_client` is not valid"),
        ({"url": ["http://a", "http://b:port"]}, "`url` in `pillard_client` is not valid"),
        ({"url": "http://user:marker@a"}, "`url` in `pillard_client` is not valid"),
        ({"url": "http://a", "on_eror": "stale"}, "`on_eror` in `pillard_client` is unknown"),
        ({"url": "http://a", "on_error": "ignore"}, "neither `refuse` nor `stale`"),
        ({"url": "http://a", "timeout": "5s"}, "give a number of seconds"),
        ({"url": "http://a", "timeout": 0}, "out of range"),
        ({"url": {"master": []}}, "`url` in `pillard_client` is not valid"),
        ({"url": "http://a", "wait": 301}, "`wait` in `pillard_client` is out of range"),
        ({"url": "http://a", "exempt": "cmd.run"}, "`exempt` in `pillard_client` is of the wrong type"),
        ({"url": "http://a", "shadow": "no"}, "give true or false"),
        ({"url": "http://a", "token": "marker", "token_file": "b"}, "remove one"),
    ],
)
def test_a_mistake_in_the_settings_is_named(own, words):
    with pytest.raises(PillardError, match=words) as raised:
        Settings.read({"pillard_client": own, "conf_file": "/etc/salt/minion"})
    assert "marker" not in str(raised.value)


@pytest.mark.parametrize("url", [["http://a:1", "http://b:1"], {"x": "http://a:1", "b": ["http://b:1"]}])
def test_the_pillard_of_the_jobs_master_is_asked_first(url):
    settings = Settings.read({"pillard_client": {"url": url}, "__role": "minion", "master": "b"})
    assert [it.hostname for it in settings.urls] == ["b", "a"]


@pytest.mark.parametrize("own", [None, {"exempt": "a mistake"}, {"url": "a mistake"}])
def test_a_mistake_in_the_settings_leaves_the_functions_that_repair_it(own):
    assert is_exempt({"pillard_client": own}, "saltutil.sync_all")
    assert not is_exempt({"pillard_client": own}, "state.apply")


def test_a_key_has_changed_if_its_value_type_or_order_has():
    old = {"same": [1], "removed": 1, "type": 1, "order": {"a": 1, "b": 2}, 80: "http"}
    new = {"same": [1], "added": None, "type": True, "order": {"b": 2, "a": 1}, 80: "www"}
    assert changed_keys(top_level_digests(old), top_level_digests(new)) == [
        "80",
        "added",
        "order",
        "removed",
        "type",
    ]


def test_what_the_daemon_writes_into_its_pillar_is_no_change():
    job = {"function": "test.ping", "seconds": 2}
    running = job | {"name": "ping", "maxrunning": 1, "splay": None, "run": True, "_next_fire_time": 5}
    assert top_level_digests({"schedule": {"ping": running}}) == top_level_digests(
        {"schedule": {"ping": job}}
    )
    assert top_level_digests({"schedule": {"ping": job | {"splay": 9}}}) != top_level_digests(
        {"schedule": {"ping": job}}
    )
    assert top_level_digests({"schedule": {}, "_pillard": "tag", "_errors": ["down"]}) == {}


def test_a_report_keeps_the_order_and_holds_any_grain():
    given = {"os": "X", "pid": 1, "saltversion": b"3008", "odd": {80: (1, {"b", "a"}), None: 1.5}}
    assert (
        grains.build_report(given)
        == '{"os": "X", "saltversion": "3008", "odd": {"80": [1, ["a", "b"]], "null": 1.5}}'
    )
    assert grains.build_report({"fqdn": "web1", "os": "X"}) is None


@pytest.mark.parametrize(
    ("salts", "pillards", "found"),
    [
        ({"a": (b"x", 2**70, math.nan, b"\xff")}, {"a": ["x", str(2**70), float("nan"), b"\xff"]}, []),
        ({"a": [1, True, 1.0]}, {"a": [True, 1, 1]}, [(("a", n), "the types differ") for n in range(3)]),
        ({"a": [1]}, {"a": [1, 2]}, [(("a",), "the lists differ in length")]),
        ({"a": {"b": 1, "c": 2}}, {"a": {"c": 2, "b": 1}}, [(("a",), "the keys are in a different order")]),
        ({"a": None}, {"b": None}, [(("a",), "only Salt has it"), (("b",), "only pillard has it")]),
    ],
)
def test_shadow_mode_compares_what_a_minion_would_get(salts, pillards, found):
    assert list(differences(salts, pillards)) == found


@pytest.mark.parametrize(
    ("states", "updates"),
    [
        ([{"a": "1"}, {"a": "2", "b": "1"}, {"a": "2", "b": "2"}], [0, 0, 1]),
        ([{"a": "1"}, {"a": "1", "b": "2"}, {"a": "2", "b": "2"}], [0, 0, 1]),
        ([{"a": "1"}, {"a": "2", "b": "2"}, {"a": "2", "b": "2"}], [0, 1, 1]),
        ([{"a": "1"}, {"a": "1", "b": "1"}], [0, 0]),
        ([{"a": "1"}, {"b": "1"}], [0, 1]),
    ],
)
def test_a_master_that_joins_during_a_change_causes_no_second_update_of_the_mine(
    states, updates, tmp_path, monkeypatch
):
    monkeypatch.setattr(masters, "is_reachable", lambda uri: True)
    daemon = mock.Mock()
    updater = MineUpdater({"mine_enabled": True, "cachedir": tmp_path}, daemon)
    for etags, expected in zip(states, updates, strict=True):
        updater.update_if_changed([PillarCopy(uri, uri, etag) for uri, etag in etags.items()])
        assert daemon.run_job.call_count == expected


def test_pauses_grow_to_the_longest():
    backoff = Backoff(1, 4)
    for ceiling in (1, 2, 4, 4):
        assert ceiling / 2 <= backoff.delay() <= ceiling
        backoff.increase()


def test_a_difference_inside_a_set_or_below_a_bytes_key_is_no_crash():
    message = "-----BEGIN PGP MESSAGE-----"
    pillar = {"set": {1}, b"bytes": {"list": [1]}, "list": [message]}
    opts = {"decrypt_pillar": ["list"]}
    paths = [("set", 0), ("bytes", "list", 0), ("list", 1), ("list", 0)]
    assert [_is_expected_difference(opts, pillar, path) for path in paths] == [False, False, False, True]
