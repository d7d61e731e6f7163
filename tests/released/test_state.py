"""Every release's log and state open whole, and go on."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import worker
from tests.engine.harness import Harness
from worker import Scorer
from worker.engine import entries, snapshot
from worker.engine.entries import Tick, Transactions


def opened(frozen):
    harness = Harness()
    _, manifest, chunks = frozen.snapshot("clean")
    harness.driver.engine = snapshot.restore(manifest, chunks)
    harness.log = [b""] * harness.engine.offset
    return harness


def test_every_entry_of_the_log_is_read(frozen):
    log = [entries.decode(value) for _, value in frozen.log]
    batches = [entry.batch.messages().values() for entry in log if isinstance(entry, Transactions)]
    sent = [(row["id"], row["time"], row["amount"], row["signals"]) for row in frozen.rows[: frozen.sent]]
    assert [
        (row["id"], row["time"], row["amount"], row["signals"]) for rows in batches for row in rows
    ] == sent
    assert any(entry.judgments_watermark for entry in log if isinstance(entry, Tick))


def test_the_state_has_all_that_the_release_said_it_had(frozen):
    engine = opened(frozen).engine
    for now, then in zip(engine.status(), frozen.stops["clean"]["status"], strict=True):
        assert {name: getattr(now, name) for name in then if name != "memory"} | {
            "memory": then["memory"]
        } == then
    kept = engine.tenants["sim-cards"].decisions.rows["kept"]
    assert kept.min() < 1
    assert np.sum(1 / kept) == pytest.approx(engine.status()[0].transactions, rel=0.03)
    tenant, account = frozen.forgotten
    assert engine.hasher.of("account", account) not in engine.tenants[tenant].decisions.rows["account"]


def test_it_goes_on_with_probabilities_knows_a_duplicate_and_joins_what_was_waiting(frozen):
    harness, later = opened(frozen), frozen.rows[frozen.sent :]
    decisions = harness.send([frozen.rows[frozen.sent - 1], *later])
    assert [each["reason"] for each in harness.rejected] == ["duplicate"]
    assert sum(each["probability"] for each in decisions) == pytest.approx(
        sum(r["fraud"] for r in later), rel=0.4
    )
    assert [each.waiting for each in harness.engine.status()] == [0, 0]
    harness.tick()
    assert {fit["tenant"] for fit in harness.fits if fit["fit"]} == set(harness.engine.tenants)


def test_the_migrated_state_scores_as_the_release_did_from_its_checkpoint(frozen):
    start, manifest, chunks = frozen.snapshot("killed")
    engine, ours = snapshot.restore(manifest, chunks), []
    for offset, value in frozen.log:
        if offset >= start and not isinstance(entry := entries.decode(value), entries.Refit):
            ours += made.lines.values() if (made := engine.apply(offset, entry).decisions) else []
    published = list(map(json.loads, (frozen.folder / "whole/decisions/0-0.jsonl").read_text().splitlines()))
    theirs = published[-len(ours) :]
    assert [(each["id"], each["shape"]) for each in ours] == [(each["id"], each["shape"]) for each in theirs]
    for name, rows in (("score", 2000), ("probability", 200)):  # until the first refit
        assert np.mean([abs(a[name] - b[name]) for a, b in zip(ours[:rows], theirs, strict=False)]) < 0.003


GO_ON = """
import json, sys
from worker import Scorer

scorer, rows = Scorer.load(sys.argv[1]), json.load(sys.stdin)
decisions = scorer.score(rows)
scorer.judge([row | {"productive": row["fraud"]} for row in rows])
scorer.configure({"forest.trees": 30})
tenant = scorer._driver.engine.tenants["sim-cards"]
print(json.dumps({
    "decisions": decisions,
    "fits": scorer.fits,
    "feature": tenant.aggregates.columns[1],
    "visits": float(tenant.aggregates.features.entities["parties"].used["visits"].max()),
    "field": tenant.decisions.rows.dtype.names[1],
}))
"""
ADDITIONS = {
    "features/built_in.py": ("BUILT_IN = (", 'BUILT_IN = (Feature("visits", "count", 0, "", "{} visits."),'),
    "features/aggregates.py": (
        'PARTY = np.dtype(\n    [("key", "<u8"),',
        'PARTY = np.dtype(\n    [("key", "<u8"), ("visits", "<f8"),',
        "    out.account_novelty =",
        "    party.visits += 1\n    out.visits = party.visits\n    out.account_novelty =",
    ),
    "engine/state/layouts.py": (
        '        ("account", "<u8"),',
        '        ("added", "<u8"),\n        ("account", "<u8"),',
    ),
}


def test_a_release_that_adds_a_feature_and_fields_needs_no_migration(frozen, tmp_path):
    """The source is copied and edited, with the additions put first so that all else moves."""
    later = tmp_path / "later"
    shutil.copytree(Path(worker.__file__).parent, later / "worker")
    for name, edits in ADDITIONS.items():
        text = (later / "worker" / name).read_text()
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert text.count(old) == 1
            text = text.replace(old, new)
        (later / "worker" / name).write_text(text)
    scorer, rows = Scorer(), frozen.rows[frozen.sent :][:150]
    scorer._driver.engine = opened(frozen).engine
    scorer.refit()
    scorer.save(tmp_path / "scorer")

    command, environment = (
        [sys.executable, "-c", GO_ON, tmp_path / "scorer"],
        os.environ | {"PYTHONPATH": str(later)},
    )
    result = json.loads(
        subprocess.check_output(command, input=json.dumps(rows), text=True, cwd=later, env=environment)
    )
    assert (result["feature"], result["visits"] >= 1, result["field"]) == ("visits", True, "added")
    assert result["decisions"] == scorer.score(rows)
    assert any(fit["fit"] and fit["ranker"] for fit in result["fits"])
