"""The metrics, the alert rules and the dashboard agree with each other, and with promtool."""

import json
import re
import subprocess

import pytest
import yaml

from programs import BINARY, PROJECT, eventually, free_port, need, request, run, write
from sites import TOP, commit

FOLDER = PROJECT / "deploy/monitoring"
RULES = yaml.safe_load((FOLDER / "alerts.yaml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
METRICS_PAGE = (PROJECT / "docs/reference/metrics.md").read_text()
OPERATIONS_PAGE = (PROJECT / "docs/guides/operations.md").read_text()


@pytest.fixture(scope="module")
def metrics(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("site"), f"127.0.0.1:{free_port()}"
    commit(folder / "pillar.git", {"top.sls": TOP, "main.sls": "a: 1"})
    config = f"ext_pillar: [git: [main file://{folder}/pillar.git]]\npillard: {{cache_dir: cache, valkey: 'unix://{folder}/absent'}}"
    command = [BINARY, "serve", "--config", write(folder, {"master": config}) / "master", "--listen", address]
    with subprocess.Popen(command) as server:
        try:
            eventually(lambda: request(f"http://{address}/readyz").status == 200)
            return request(f"http://{address}/metrics").text
        finally:
            server.kill()


def test_promtool_takes_the_metrics(metrics):
    need("promtool")
    assert run("promtool", "check", "metrics", input=metrics) == ""


def test_each_alert_fires_when_it_should_and_not_before():
    need("promtool")
    assert f"{len(RULES)} rules found" in run(
        "promtool", "check", "rules", "--lint-fatal", FOLDER / "alerts.yaml"
    )
    cases = PROJECT / "deploy/tests/alerts.yaml"
    assert "SUCCESS" in run("promtool", "test", "rules", cases)
    assert [rule["alert"] for rule in RULES if f'"{rule["alert"]}"' not in cases.read_text()] == []


def test_the_dashboards_queries_parse(tmp_path):
    need("promtool")
    rules = [
        {"record": f"q{n}", "expr": it.replace("$__rate_interval", "1m")} for n, it in enumerate(QUERIES)
    ]
    write(tmp_path, {"rules.yaml": json.dumps({"groups": [{"name": "dashboard", "rules": rules}]})})
    assert f"{len(QUERIES)} rules found" in run("promtool", "check", "rules", tmp_path / "rules.yaml")


def test_alerts_and_panels_use_only_metrics_that_exist(metrics):
    used = set(re.findall(r"\b(?:pillard|process)_\w+", " ".join([rule["expr"] for rule in RULES] + QUERIES)))
    assert used and used - set(re.findall(r"^\w+", metrics, re.MULTILINE)) == set()


def test_the_manual_has_each_metric_and_each_alert(metrics):
    names = re.findall(r"^# TYPE (pillard_\w+)", metrics, re.MULTILINE)
    assert [name for name in names if f"`{name}`" not in METRICS_PAGE] == []
    assert [rule["alert"] for rule in RULES if f"`{rule['alert']}`" not in OPERATIONS_PAGE] == []
