import json
import math
import re
from pathlib import Path

from tests.kafka.deployment import until
from tests.kafka.scrape import get, scrape
from tests.kafka.traffic import assert_once, transactions
from worker.engine import snapshot
from worker.kafka.commands import status
from worker.kafka.state.topic import chunk_key

ROOT = Path(__file__).parents[3]
ODD = "[red]x\x1b[2J"


def test_metrics_status_and_forget_on_a_running_worker(site):
    sent = transactions(0, 300, ["acme"]) + transactions(0, 20, [ODD])
    site.produce("transactions", [*sent, sent[0], b"{"])
    worker = site.start()
    assert_once(site, sent)
    until(lambda: scrape(worker).get(("oddsmith_tenants", "no_fit")) == 1)
    assert get(worker, "/healthz") == get(worker, "/readyz") == (200, "ok\n")

    samples = scrape(worker)
    assert samples["oddsmith_consumed_total", "transactions"] == 322
    assert samples["oddsmith_published_total", "decisions"] == 320
    assert (
        samples["oddsmith_rejected_total", "duplicate"] == samples["oddsmith_rejected_total", "not_json"] == 1
    )
    assert samples["oddsmith_tenants", "warming"] == 1
    assert samples["oddsmith_latency_seconds_sum", "transactions"] > 0
    assert math.isnan(samples["oddsmith_fit_age_seconds",])
    # No page needs a token, on any address, because there is none that names a tenant.
    assert "acme" not in get(worker, "/metrics")[1]
    assert {get(worker, path)[0] for path in ("/", "/router/", "/table/", "/graph/")} == {404}

    known = {name for name, *_ in samples}
    for path in ("deploy/prometheus/alerts.yaml", "deploy/grafana/dashboard.json", "docs/operating.md"):
        named = set(re.findall(r"\b(?:oddsmith|process)_\w+", (ROOT / path).read_text()))
        assert named
        assert {name for name in named if not {name, f"{name}_bucket"} & known} == set(), path

    table = site.command("status")
    assert r"[red]x\x1b[2J (warming): Send 80 more" in table
    assert "\x1b" not in table
    assert "acme (no_fit): A fit needs judgments" in table

    assert "no tenant 'acne'" in site.command("forget", "acne", "--yes", code=1)
    site.command("forget", "acme", code=1)  # nobody confirms it
    own = sum(row["account"] == "card-0" for row in sent[:300])
    assert f"with {own} remembered" in site.command("forget", "acme", "--account=card-0")
    worker.wait_for("snapshot written")
    assert "with 20 remembered" in site.command("forget", ODD, "--yes")
    worker.wait_for("snapshot written", 2)
    (left,) = map(json.loads, site.command("status", "--json").splitlines())
    assert left["tenant"] == "acme"
    state = {record.key(): record.value() for record in site.records("state")}
    prefix = chunk_key("")
    chunks = {key.removeprefix(prefix).decode(): value for key, value in state.items() if value}
    engines = [
        snapshot.restore(v, chunks)
        for key, v in state.items()
        if v and key.startswith((b"1/snapshot/", b"1/checkpoint/"))
    ]
    remembered = {(name, len(each.decisions)) for engine in engines for name, each in engine.tenants.items()}
    assert ("acme", 300 - own) in remembered
    assert ("acme", 300) not in remembered
    assert worker.events("partition interrupted") == []


def test_a_worker_that_is_restoring_is_not_ready_and_one_that_stays_so_is_not_healthy(site):
    worker = site.start({"kafka.stall_timeout": "8s"}, hang=["worker.kafka.runtime.scoring_task:recover"])
    until(lambda: "log[0]: restoring" in get(worker, "/readyz")[1])
    assert (get(worker, "/healthz")[0], get(worker, "/readyz")[0]) == (200, 503)
    until(lambda: get(worker, "/healthz")[0] == 503, 10)
    assert "log[0]: no progress" in get(worker, "/healthz")[1]


def test_a_step_that_never_commits_is_not_counted(site):
    site.produce("transactions", [*transactions(0, 50), b"{"])
    worker = site.start({"kafka.transaction_timeout": "1s"}, hang=["worker.kafka.client.writer:Writer._end"])
    until(lambda: scrape(worker).get(("oddsmith_interruptions_total",)))
    samples = scrape(worker)
    assert samples["oddsmith_lag_offsets", "transactions"] == 51
    assert samples["oddsmith_consumed_total", "transactions"] == 0
    assert samples["oddsmith_published_total", "rejected"] == 0


def test_check_previews_a_topic_through_the_mapping_and_commits_nothing(site):
    assert "holds no committed record" in site.command("check", code=1)
    site.produce("transactions", [{"card": row.pop("account"), **row} for row in transactions(0, 30)])
    assert "account is missing" in site.command("check", code=1)
    assert "30 transactions read, 0 rejected" in site.command("check", "--map=account=card")
    assert site.lag("transactions") == 30


def test_status_restores_only_what_no_worker_has_told(site, monkeypatch):
    restored, recover = [], status.recover
    monkeypatch.setattr(status, "recover", lambda *given: restored.append(given[2]) or recover(*given))

    def seen():
        restored.clear()
        return [json.loads(line) for line in site.command("status", "--json").splitlines()]

    site.produce("transactions", transactions(0, 300, ["acme"]))
    worker = site.start()
    until(lambda: ("oddsmith_tenants", "no_fit") in scrape(worker) and seen() and not restored)
    site.produce("transactions", transactions(300, 450, ["acme"]))
    site.drain()
    (live,) = seen()
    assert (live["transactions"], restored) == (450, [])
    worker.stop()
    assert (seen(), restored) == ([live], [])
    site.command("apply", "--set=review.share=0.02")
    assert (seen(), restored) == ([live], [0, 1])
