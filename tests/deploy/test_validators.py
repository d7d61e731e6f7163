"""Each file in deploy/ under its own validator. tests/kafka/test_operating.py checks the metrics' names."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from worker.settings import load

DEPLOY = Path(__file__).parents[2] / "deploy"


def validate(program, *arguments):
    found = shutil.which(program, path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program}")
    result = subprocess.run([found, *arguments], cwd=DEPLOY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_dockerfile_passes_hadolint():
    validate("hadolint", "Dockerfile")


def test_compose_accepts_its_file_and_publishes_only_on_loopback():
    validate("docker-compose", "-f", "compose.yaml", "config", "--quiet")
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.split(":")[0] for port in ports} == {"127.0.0.1"}
    assert load(environ=services["worker"]["environment"]).kafka.broker == "kafka:19092"


def test_the_manifests_match_the_kubernetes_schemas_and_name_real_settings():
    assert validate("kubernetes-validate", "--strict", "kubernetes/oddsmith.yaml").count("passed") == 3
    variables = next(yaml.safe_load_all((DEPLOY / "kubernetes/oddsmith.yaml").read_text()))["data"]
    assert load(environ=variables).web.host == "0.0.0.0"


def test_every_alert_fires_when_it_should():
    validate("promtool", "test", "rules", "prometheus/alerts.test.yaml")
    rules, tests = (
        yaml.safe_load((DEPLOY / f"prometheus/alerts{x}.yaml").read_text()) for x in ("", ".test")
    )
    tested = {test["alert_rule_test"][0]["alertname"] for test in tests["tests"]}
    assert tested == {rule["alert"] for rule in rules["groups"][0]["rules"]}


def test_every_query_of_the_dashboard_parses(tmp_path):
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    queries = [target["expr"].replace("$__rate_interval", "1m") for p in panels for target in p["targets"]]
    rules = [{"record": f"query{n}", "expr": query} for n, query in enumerate(queries)]
    (path := tmp_path / "queries.yaml").write_text(json.dumps({"groups": [{"name": "all", "rules": rules}]}))
    assert f"{len(rules)} rules found" in validate("promtool", "check", "rules", path)
