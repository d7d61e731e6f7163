"""A transaction's path through its tenant: deduplicate, describe, score, rank, calibrate, select."""

import numpy as np
import orjson

from worker.engine.scoring import causes
from worker.engine.scoring.buffer import RUN, Buffer
from worker.engine.scoring.deduplicate import admit
from worker.engine.scoring.standing import standing
from worker.engine.state.layouts import BACKFILL, BY_FOREST, FLAGGED, HISTORY_COVERED, LIVE
from worker.engine.state.retention import sweep
from worker.engine.tenant import Tenant
from worker.numeric import Array, bfloat, inner
from worker.numeric.portable import six_places
from worker.wire.outgoing import BACKFILLED, STALE


def score(tenant: Tenant, buffer: Buffer, picks: Array) -> None:
    """Decide these rows of the buffer's batch."""
    clock, start, more = tenant.clock, 0, True
    clock.note_transaction()
    if tenant.model.successor and not tenant.fits.fit:
        tenant.reshape()  # it has no probabilities to keep
    if buffer.history == HISTORY_COVERED:
        tenant.judgments.note_history()
    while more or start < len(picks):
        # Runs end where a window does or the state is swept, so that batch cuts move neither.
        before = clock["accepted"]
        room = min(tenant.model.room, RUN - before % RUN)
        taken, accepted, more = _score_run(tenant, buffer, picks[start : start + room], before)
        start += taken
        if accepted and (before + accepted) % RUN == 0:
            sweep(tenant)


def _score_run(tenant: Tenant, buffer: Buffer, picks: Array, sequence: int) -> tuple[int, int, bool]:
    """Decide as many of `picks`, all within one window, as waiting judgments allow.

    Gives how many were taken and accepted, and whether judgments are still due.
    """
    table, admitted = tenant.decisions.writable(len(picks)), buffer.admitted[buffer.count :]
    first, declaration = len(table), tenant.aggregates.features.declaration
    keys = buffer.keys(picks, declaration.keys)
    heap, counts, forgotten = tenant.judgments.writable()
    taken, accepted, made, more, backfill = admit(
        *(buffer.batch.rows, buffer.hashes, keys, picks, buffer.at, buffer.disorder),
        *(tenant.clock.writable(), tenant.decisions.arrays, heap, counts),
        forgotten,
        *(buffer.fates, admitted, buffer.events, buffer.verdicts),
    )
    admitted = admitted[:accepted]
    declared = buffer.declared(admitted["row"].copy(), declaration) if any(declaration) else {}
    values = tenant.aggregates.observe(
        buffer.events[:accepted], buffer.verdicts[:made], keys=keys[:accepted], **declared
    )
    if accepted:
        _decide(tenant, buffer, values, admitted, first, sequence, BACKFILL if backfill else buffer.history)
        buffer.count += accepted
    return taken, accepted, more


def _decide(
    tenant: Tenant, buffer: Buffer, values: Array, admitted: Array, first: int, sequence: int, history: int
) -> None:
    """`first` is the row of the store at which these decisions are remembered."""
    model, fits, features, settings = tenant.model, tenant.fits, tenant.aggregates.features, tenant.settings
    decisions = buffer.decisions[buffer.count : buffer.count + len(values)]
    rows, inputs = tenant.decisions.table.rows[first:], tenant.decisions.features_from(first)
    warm, reason, ranked = model.warm, tenant.reason, fits.ranker is not None

    points = tenant.axes.coordinates(values)
    if history == BACKFILL:
        # Its features compare it with a later time, so it teaches no model and no fit speaks for it.
        scores, reason = model.score(points), BACKFILLED
    else:
        scores = model.score_learn(points)
    _begin(decisions, scores, values, inputs, sequence, len(buffer.stamps), reason)
    buffer.stamps.append((fits.digest, model.shape.digest))
    if buffer.flagged is not None and history == LIVE:
        flagged = buffer.flagged[admitted["row"]]
        decisions["alert"][flagged], decisions["propensity"][flagged] = FLAGGED, 1
    if warm and history != BACKFILL:
        if fits.ranker:
            decisions["ranking"] = fits.ranker.rank(bfloat.unpack(inputs))
        if fits.calibrator:
            fits.calibrator.read(decisions)
            _withdraw_stale(decisions, admitted, fits.vouched_at, int(settings.calibration.max_age))
        given = decisions, rows, buffer.events, values, features.leads(values)
        if (
            tenant.budget.select(*given, settings.review, ranked, history == LIVE, tenant.salt)
            and not buffer.silent
        ):
            _explain(tenant, buffer, decisions, values, inputs, admitted["row"])
    _remember(decisions, rows, ranked, history)
    if buffer.watched:
        _show(tenant, buffer, decisions, values, admitted, first)


def _explain(
    tenant: Tenant, buffer: Buffer, decisions: Array, values: Array, inputs: Array, batch_rows: Array
) -> None:
    ranker, features = tenant.fits.ranker, tenant.aggregates.features
    alerts = decisions["alert"]
    own = alerts.nonzero()[0]
    by_forest = alerts[own] == BY_FOREST
    for picks, model in (own[by_forest], None), (own[~by_forest], ranker):
        if len(picks):
            seen = values.take(picks, axis=0)
            credit = causes.credit_of_forest(tenant.model.forest, tenant.axes, seen)
            shown = np.concatenate(
                (seen, features.shares_of_limit(buffer.events.take(picks))[:, None]), axis=1
            )
            found = causes.of(
                features.layout, shown, credit, decisions.take(picks), model, inputs.take(picks, axis=0)
            )
            buffer.causes.update(zip(batch_rows[picks].tolist(), found, strict=True))


def _show(
    tenant: Tenant, buffer: Buffer, decisions: Array, values: Array, admitted: Array, first: int
) -> None:
    for place, row in enumerate(admitted["row"].tolist()):
        if row in buffer.watched:
            buffer.watched[row] |= {
                "transaction": buffer.batch.take(np.array([row])).messages().values()[0],
                "features": causes.worded(tenant.aggregates.features.inventory, values[place]),
                "standing": standing(tenant, decisions[place], first + place),
                "fit": orjson.loads(tenant.fits.fit) if tenant.fits.fit else None,
                "settings": tenant.settings.to_dict(),
            }


@inner
def _begin(
    decisions: Array, scores: Array, values: Array, inputs: Array, sequence: int, stamp: int, reason: int
) -> None:
    """Give each decision its score and no probability. Pack the score and feature `values` into `inputs`."""
    for i, decision in enumerate(decisions):
        decision.sequence, decision.stamp, decision.reason = sequence + i, stamp, reason
        decision.score = decision.ranking = six_places(scores[i])
        decision.probability = decision.low = decision.high = np.nan
        inputs[i, 0] = bfloat.pack(decision.score)
        for column in range(values.shape[1]):
            inputs[i, column + 1] = bfloat.pack(values[i, column])


@inner
def _withdraw_stale(decisions: Array, admitted: Array, vouched_at: int, max_age: int) -> None:
    for i, decision in enumerate(decisions):
        if admitted[i].now - min(admitted[i].joined_at, vouched_at) > max_age:
            decision.probability = decision.low = decision.high = np.nan
            decision.reason, decision.plausible = STALE, 0


@inner
def _remember(decisions: Array, rows: Array, ranked: bool, history: int) -> None:
    for i, decision in enumerate(decisions):
        row, decision.history = rows[i], history != LIVE
        row.score, row.ranking, row.probability = decision.score, decision.ranking, decision.probability
        row.propensity, row.alert, row.sampled = decision.propensity, decision.alert, decision.sampled
        row.plausible, row.ranked, row.history = decision.plausible, ranked, history
