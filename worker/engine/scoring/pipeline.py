"""The path of a run of transactions through one tenant: admit, describe, score, rank, calibrate, select."""

from typing import TYPE_CHECKING

import numpy as np
import orjson

from worker.engine import deciding
from worker.engine.scoring import causes
from worker.engine.scoring.buffer import Sheet
from worker.engine.scoring.deduplicate import admit
from worker.engine.state.decision_store import unpack
from worker.engine.state.layouts import BY_FOREST, BY_RANKING, LIVE
from worker.numeric import Array
from worker.wire.json_column import JsonColumn

if TYPE_CHECKING:
    from worker.engine.tenant import Tenant


def run(tenant: "Tenant", sheet: Sheet, picks: Array, sequence: int) -> tuple[int, int, bool]:
    """Decide as many of `picks`, all within one window, as waiting judgments allow.

    Gives how many were taken and accepted, and whether judgments are still due.
    """
    memory, waiting, settings = tenant.memory, tenant.waiting, tenant.settings
    memory.reserve(len(picks))
    waiting.reserve(1)
    first, table, admitted = len(memory), memory.table, sheet.admitted[sheet.count :]
    taken, accepted, made, more = admit(
        *(sheet.batch.rows, sheet.hashes, picks, sheet.at),
        *(tenant.clocks, table.rows, table.index, waiting.heap, waiting.counts),
        *(sheet.fates, admitted, sheet.events, sheet.verdicts),
    )
    events, admitted = sheet.events[:accepted], admitted[:accepted]
    events["limit"] = settings.features.reporting_limit
    for currency, limit in tenant.limits.items():
        events["limit"][events["currency"] == currency] = limit
    signals = sheet.signals(admitted["row"], settings.features.signals) if settings.features.signals else None
    values = tenant.features.observe(events, sheet.verdicts[:made], signals)
    if accepted:
        _decide(tenant, sheet, values, admitted, slice(first, first + accepted), sequence)
        sheet.count += accepted
    return taken, accepted, more


def _decide(
    tenant: "Tenant", sheet: Sheet, values: Array, admitted: Array, places: slice, sequence: int
) -> None:
    model, settings = tenant.model, tenant.settings
    decisions = sheet.decisions[sheet.count : sheet.count + len(values)]
    rows, inputs = tenant.memory.table.rows[places], tenant.memory.inputs[places]

    scores = model.forest.score_learn(tenant.features.coordinates(values))
    deciding.begin(decisions, scores, values, inputs, sequence, len(sheet.stamps), model.reason)
    sheet.stamps.append(model.stamp)
    ranked = model.ranker is not None
    if model.warm:
        if model.ranker:
            decisions["ranking"] = model.ranker.rank(unpack(inputs))
        if model.reading:
            model.reading.read(decisions)
        alerts = model.budget.select(
            tenant.features.leads(values),
            decisions,
            rows,
            settings.review,
            ranked,
            sheet.history == LIVE,
            tenant.salt,
        )
        if alerts and not sheet.silent:
            _explain(tenant, sheet, decisions, values, inputs)
    max_age = int(settings.calibration.max_age)
    deciding.finish(decisions, admitted, rows, model.vouched_at, max_age, ranked, sheet.history)

    model.learned += len(values)
    if model.forest.filled == len(values):
        model.window_seen = None
    if sheet.watched:
        _show(tenant, sheet, values, admitted)


def _explain(tenant: "Tenant", sheet: Sheet, decisions: Array, values: Array, inputs: Array) -> None:
    model, features = tenant.model, tenant.features
    by_forest = np.flatnonzero(decisions["alert"] == (BY_FOREST if model.ranker else BY_RANKING))
    if len(by_forest):
        found = causes.of_forest(model.forest, features, values[by_forest])
        sheet.causes.update(zip((sheet.count + by_forest).tolist(), found, strict=True))
    if model.ranker and len(own := np.flatnonzero(decisions["alert"] == BY_RANKING)):
        found = causes.of_ranker(
            model.ranker, features, unpack(inputs[own]), decisions["score"][own], values[own]
        )
        sheet.causes.update(zip((sheet.count + own).tolist(), found, strict=True))


def _show(tenant: "Tenant", sheet: Sheet, values: Array, admitted: Array) -> None:
    for place, row in enumerate(admitted["row"].tolist()):
        if row in sheet.watched:
            names = [feature.name for feature in tenant.features.inventory]
            sheet.watched[row] |= {
                "transaction": sheet.batch.take(np.array([row])).messages().values()[0],
                "features": dict(zip(names, JsonColumn.of_array(values[place]).values(), strict=True)),
                "fit": orjson.loads(tenant.model.fit) if tenant.model.fit else None,
                "settings": tenant.settings.to_dict(),
            }
