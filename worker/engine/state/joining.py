"""Applies one judgment: to its decision, to that decision's stub, or by the identifiers that it carries."""

from typing import Any

import numpy as np

from worker.engine.state.decision_store import Remembered
from worker.engine.state.layouts import NO_ALERT
from worker.engine.state.stubs import Forgotten, search
from worker.features import PARTY_FIELDS
from worker.numeric import Array, bfloat, inner
from worker.numeric.table import find, upsert
from worker.settings.duration import MINUTE, SECOND
from worker.wire.batch import PRODUCTIVE, UNJUDGED, UNPRODUCTIVE

RECENT = 10_000
"""The shares of judgments that are found and placed are of about this many latest."""


@inner
def is_known(judgment: Any, row: int, forgotten: Forgotten, clock: Any) -> bool:
    """Whether it need not wait for its transaction. `row` is that one's in the decision store, or -1."""
    if row >= 0 or search(forgotten[0], judgment.key) >= 0:
        return True
    return bool(judgment.carries and clock.lost_before > 0 and judgment.made_at <= clock.lost_before)


@inner
def join(
    judgment: Any, row: int, remembered: Remembered, forgotten: Forgotten, clock: Any, verdict: Any
) -> bool:
    """Says whether it filled `verdict` with news for the features."""
    (rows, _, keys), (stubs, parties, placed, index) = remembered, forgotten
    verdict.before = 0
    for slot in range(len(verdict.parties)):
        verdict.parties[slot] = 0
    if row >= 0:
        tally(clock, 1, 0)
        for slot in range(keys.shape[1]):
            verdict.parties[len(PARTY_FIELDS) + slot] = np.uint64(keys[row, slot]) << np.uint64(32)
        return _join_decision(judgment, rows[row], clock, verdict)
    at = search(stubs, judgment.key)
    tally(clock, at >= 0, at < 0)
    if at >= 0:
        return _join_stub(judgment, stubs[at], parties[at], clock, verdict)
    known = find(placed, index, judgment.key) >= 0
    stub = placed[upsert(placed, index, judgment.key)]
    if not known:
        stub.minute, stub.probability = clock.now // MINUTE, bfloat.NAN
    changed = _join_stub(judgment, stub, judgment.parties, clock, verdict)
    verdict.time = min(judgment.made_at or judgment.time, judgment.time)
    return changed


@inner
def tally(clock: Any, found: int, placed: int) -> None:
    """Count a judgment that has come to its end."""
    clock.concluded += 1
    step = 1 / min(clock.concluded, RECENT)
    clock.found += step * (found - clock.found)
    clock.placed += step * (placed - clock.placed)


@inner
def _join_decision(judgment: Any, row: Any, clock: Any, verdict: Any) -> bool:
    delay = max(judgment.time - row.time, 0) / SECOND
    answers, before = not judgment.outcome and np.isnan(row.delay), row.label
    if answers:
        row.delay = delay
    outranks = judgment.time >= row.judged_at if judgment.outcome == row.outcome else judgment.outcome
    if before == UNJUDGED or outranks:
        row.label, row.outcome, row.weight = judgment.label, judgment.outcome, judgment.weight
        row.judged_at = judgment.time
    if row.label == PRODUCTIVE and before != PRODUCTIVE:
        row.reported = max(delay, 1)
        clock.reports += row.alert == NO_ALERT and not row.sampled
    if answers or row.label != before:
        clock.judged += 1
        clock.joined_at = max(clock.now, 1)
    verdict.parties[0], verdict.parties[1] = row.account, row.counterparty
    verdict.parties[2], verdict.parties[3] = row.device, row.category
    verdict.time, verdict.probability = row.time - int(row.late * SECOND), row.probability
    return _changed(before, row.label, verdict)


@inner
def _join_stub(judgment: Any, stub: Any, parties: Array, clock: Any, verdict: Any) -> bool:
    """A stub has no time of judgment, so among reviews, or outcomes, the last to come stands."""
    before = stub.label
    if judgment.outcome or not stub.outcome:
        stub.label, stub.outcome = judgment.label, judgment.outcome
    if stub.label != before:
        clock.joined_at = max(clock.now, 1)
    for slot in range(len(parties)):
        verdict.parties[slot] = np.uint64(parties[slot]) << np.uint64(32)
    verdict.time, verdict.probability = np.int64(stub.minute) * MINUTE, bfloat.value(stub.probability)
    return _changed(before, stub.label, verdict)


@inner
def _changed(before: int, after: int, verdict: Any) -> bool:
    verdict.productive = np.int64(after == PRODUCTIVE) - (before == PRODUCTIVE)
    verdict.unproductive = np.int64(after == UNPRODUCTIVE) - (before == UNPRODUCTIVE)
    return bool(after != before)
