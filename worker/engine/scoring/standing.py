"""For a decision that was no alert: how far below the line it was, and what held it down."""

from dataclasses import replace
from typing import Any

import numpy as np

from worker.engine.scoring.causes import passed_on, say, written
from worker.engine.state.layouts import BY_FOREST, FLAGGED, NO_ALERT
from worker.engine.tenant import Tenant
from worker.numeric import Array, bfloat

_ALERTS, _MOST, _LEAST_SHARE = 32, 3, 0.05


def standing(tenant: Tenant, decision: Any, row: int) -> dict[str, Any] | None:
    """None for an alert. `row` is the decision's in the store."""
    if decision["alert"]:
        return None
    if decision["history"] or np.isnan(decision["score"]):
        why = "It was history" if decision["history"] else "The forest was still warming up"
        return {"text": f"{why}, so it could be no alert.", "held_down": []}
    place, line, ranked = float(decision["place"]), float(decision["line"]), tenant.fits.ranker is not None
    review = tenant.settings.review
    by_loss = review.order == "loss" and not np.isnan(decision["probability"])
    needed = tenant.budget.ranking_at(line, ranked) if line and not by_loss else None
    order, limit = "expected loss" if by_loss else "ranking", "per_day" if review.per_day else "share"
    text = f"By {order}, {_percent(place)} of recent transactions were above it"
    if line:
        text += f", and the line was at the top {_percent(line)}."
        text += (
            f" Its ranking was {decision['ranking']:.3f}, and about {needed:.3f} was needed."
            if needed
            else ""
        )
    elif tenant.decisions.rows["no_room"][row]:
        text += ", but the day's capacity was used up."
    else:
        text += f", but no alert could be spared just then, under review.{limit}."
    held_down = _held_down(tenant, row)
    return {"text": text, "above": place, "line": line, "ranking_needed": needed, "held_down": held_down}


def _held_down(tenant: Tenant, row: int) -> list[dict[str, Any]]:
    """The facts in which it falls furthest short of the latest alerts, by mean Shapley value against each."""
    store, ranker, features = tenant.decisions, tenant.fits.ranker, tenant.aggregates.features.inventory
    alerts = np.flatnonzero(~np.isin(store.rows["alert"][:row], (NO_ALERT, BY_FOREST, FLAGGED)))[-_ALERTS:]
    if not len(alerts):
        return []
    inputs = bfloat.unpack(store.features(np.append(alerts, row), tenant.aggregates.columns))
    values = np.ascontiguousarray(inputs[:, 1:])
    points = tenant.axes.coordinates(values)
    lack: Array = tenant.axes.attribute(
        values[:-1], tenant.model.forest.explain(points[:-1], points[-1])
    ).clip(0)
    if ranker:
        lack = passed_on(replace(ranker, baseline=inputs[-1]).explain(inputs[:-1]), lack)
    totals, facts = lack.sum(axis=0), np.array([feature.cite.fact or feature.name for feature in features])
    pooled = {fact: totals[facts == fact].sum() for fact in dict.fromkeys(facts)}
    found, whole = [], sum(max(each, 0) for each in pooled.values())
    for fact in sorted(pooled, key=lambda fact: -pooled[fact])[:_MOST]:
        if pooled[fact] > _LEAST_SHARE * whole:
            column = int(np.where(facts == fact, totals, -np.inf).argmax())
            feature, theirs = features[column], values[lack[:, column].argsort()[-1], column]
            text = say(feature, float(values[-1, column]))
            text += "" if np.isnan(theirs) else f" A recent alert had {written(feature, float(theirs))}."
            found.append(
                {"feature": feature.name, "share": round(float(pooled[fact] / whole), 4), "text": text}
            )
    return found


def _percent(share: float) -> str:
    return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"
