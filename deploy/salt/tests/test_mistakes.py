"""What `pillard.doctor`, `pillard.compare` and `pillard.cut_over` say about a site that is not in order."""

import json
import shutil
import time

import pytest

from salt_site import MAKE_CERTIFICATE, MINION, ON_THE_MINION, free_port


@pytest.fixture(scope="module")
def site(example):
    example.write("pillar/top.sls", "base: {'*': [app, more]}")
    example.roots = {"pillar_roots": example.sources["pillar_roots"]}
    example.start_pillard(example.roots)
    configure(example)
    example.start_master()
    example.start_minion({})
    return example


@pytest.fixture(autouse=True)
def in_order_afterwards(site):
    yield
    shutil.rmtree(site.folder / "salt/pillard", ignore_errors=True)
    configure(site)


def configure(site, client=None, **settings):
    """Only `salt-run` sees this, since the master is not restarted."""
    own = site.client | {"token": site.token("master"), "shadow": True} | (client or {})
    site.write("salt/pillard/settings.conf", {"pillard_client": own})
    site.configure_master(
        site.roots | {"ext_pillar": [{"pillard": {}}], "include": "pillard/*.conf"} | settings
    )


def test_doctor_warns_of_a_minion_that_does_not_use_the_extension_yet(site):
    status, report = site.status_and_result("pillard.doctor")
    assert (status, report["summary"]) == (0, "problems: 0, warnings: 2, minions: 1")
    assert "set `module_executors: [pillard, direct_call]`" in str(report["minions"][MINION])


def test_doctor_names_a_mistake_on_the_master(site):
    def found(**client):
        configure(site, client)
        status, report = site.status_and_result("pillard.doctor", "nobody")
        assert status == 1
        assert "PROBLEM: minions: the target matches none; give another" in report["master"]
        return "\n".join(line for line in report["master"] if not line.startswith("ok"))

    def token(*options):
        return site.check(str(site.binary), "token", "--config", "pillard.yaml", *options).strip()

    site.check("sh", "-c", MAKE_CERTIFICATE.replace("tls.", "other."))
    assert "PROBLEM: route: " in found(url=f"https://127.0.0.1:{free_port()}")
    assert "pillard is not at the path /pillard" in found(url=f"{site.url}/pillard")
    assert "PROBLEM: certificate: " in found(ca_file=str(site.folder / "other.crt"))
    assert "PROBLEM: token: it is a minion's" in found(token=token("--minion", MINION))
    assert "refuses it: unauthenticated" in found(token=site.token("master")[:-4])
    date = time.strftime("%Y-%m", time.gmtime(time.time() + 2 * 86400))
    assert f"WARNING: token: it expires on {date}" in found(
        token=token("--master", "salt", "--expires", "2d")
    )


def test_compare_names_the_keys_that_differ_and_whom_it_could_not_compare(site):
    n = site.edit()
    site.write("other/top.sls", "base: {'*': [app]}")
    site.write("other/app.sls", f"app: {{n: '{n}', password: marker-other}}")
    site.write("master/pki/minions/never-seen", site.read(f"master/pki/minions/{MINION}"))
    status, report = site.status_and_result("pillard.compare")
    (site.folder / "master/pki/minions/never-seen").unlink()
    assert (status, report["equal"], list(report["not_compared"])) == (1, [MINION], ["never-seen"])

    site.start_pillard({"pillar_roots": {"base": ["other"]}})
    status, report = site.status_and_result("pillard.compare", "web*")
    differences = {"app:n": "the types differ", "app:password": "the values differ"}
    assert (status, report["different"]) == (1, {MINION: differences})
    assert "marker" not in json.dumps(report)

    site.stop("pillard")
    status, report = site.status_and_result("pillard.compare")
    site.start_pillard(site.roots)
    assert status == 1
    assert "cannot be reached" in report["not_compared"][MINION]
    for mistake in ("nobody", "pilarenv=dev"):
        assert site.status_and_result("pillard.compare", mistake)[0] == 1
    assert site.runner("pillard.compare", f"[{MINION}]", "tgt_type=list")["equal"] == [MINION]


def test_compare_takes_the_settings_of_a_site_that_has_split_them_from_pillards_file(site):
    configure(site, {"shadow": False}, pillar_roots={"base": []})
    status, report = site.status_and_result("pillard.compare")
    assert (status, "`config=PATH`" in report["error"]) == (1, True)
    assert site.runner("pillard.compare", f"config={site.folder}/pillard.yaml")["equal"] == [MINION]


@pytest.mark.parametrize(
    ("client", "settings", "words"),
    [
        ({}, {"include": []}, "would not read the cut-over file"),
        ({}, {"include": ["pillard/*.conf", "roots.conf"]}, "roots.conf sets `pillar_roots`"),
        ({}, {"renderer_blacklist": ["jinja"], "renderer": "yaml"}, "the guard that reports a missing"),
        ({"shadow": False}, {}, "not in shadow mode"),
        ({"token": "spoiled"}, {}, "PROBLEM: token"),
    ],
)
def test_the_cut_over_writes_nothing_that_would_not_work(site, client, settings, words):
    site.write("salt/roots.conf", site.roots)
    # Without an `include`, the settings have to be in the main file.
    own = {"pillard_client": site.client | {"token": site.token("master"), "shadow": True}}
    configure(site, client, **own, **settings)
    status, result = site.status_and_result("pillard.cut_over")
    assert (status, words in json.dumps(result)) == (1, True), result
    assert not list(site.folder.glob("salt/**/pillard-cut-over.conf"))


def test_the_guard_works_whatever_the_masters_environment_and_doctor_sees_it_undone(site):
    unusual = {"saltenv": "prod", "pillar_source_merging_strategy": "none"}
    configure(site, **unusual)
    assert "written" in site.runner("pillard.cut_over")
    configure(site, **unusual, exclude_ext_pillar=["pillard"])
    assert "cannot load pillard's" in site.runner("pillar.show_pillar", MINION, "saltenv=None")["_errors"][0]

    configure(site, state_top="another.sls")
    assert "PROBLEM: mode: the guard" in str(site.runner("pillard.doctor", "nobody"))
    configure(site)
    site.write("salt/pillard/more.conf", {"ext_pillar": [{"cmd_yaml": "true"}]})
    assert "PROBLEM: mode: `ext_pillar` is not as" in str(site.runner("pillard.doctor", "nobody"))


def test_doctor_names_a_mistake_on_a_minion(site):
    def found():
        status, report = site.status_and_result("pillard.doctor", "timeout=10")
        assert status == 1
        return "\n".join(report["minions"][MINION])

    client = site.client | {"url": f"https://127.0.0.1:{free_port()}"}
    engines = [{"pillard": {"splay": "soon"}}]
    site.start_minion(
        {"module_executors": ["direct_call", "pillard"], "engines": engines, "pillard_client": client}
    )
    problems = found()
    for words in ("executor: `direct_call` runs jobs before it", "engine: it is not running", "route: "):
        assert f"PROBLEM: {words}" in problems

    site.start_minion(ON_THE_MINION | {"disable_modules": ["pillard"]})
    assert "install or upgrade saltext.pillard" in found()
    site.stop("minion")
    assert "the minion did not answer" in found()
