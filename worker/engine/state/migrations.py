"""Brings what an earlier release stored up to today's formats, a version at a time.

A migration works on plain values and arrays, and spells out the old format itself, so that it never changes.
An added field, feature or setting needs none.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from worker.numeric.hashing import combine, derive
from worker.numeric.records import describe

Stored = dict[str, Any]


def log_entry(version: int, entry: Stored) -> Stored:
    return _migrated(entry, version, {1: _entry_from_1})


def tenant_state(version: int, state: Stored, tenant: str, secret: bytes) -> Stored:
    return _migrated(state, version, {1: partial(_tenant_from_1, tenant=tenant, secret=secret)})


def _migrated(stored: Stored, version: int, steps: dict[int, Callable[[Stored], Stored]]) -> Stored:
    while version in steps:
        stored, version = steps[version](stored), version + 1
    return stored


def _layout(text: str) -> np.dtype[np.void]:
    """A record of fields written like `<u8: key account; <f4: score`."""
    groups = (group.split(":") for group in text.split(";"))
    return np.dtype([(name, kind.strip()) for kind, names in groups for name in names.split()])


# Format 1 stored arrays as bare bytes. Its fields are listed under the names that format 2 gave them.
_TRANSACTION_1 = _layout("<u4: tenant origin; <i8: offset time; <f8: amount")
_JUDGMENT_1 = _layout("<u4: tenant origin; <i8: offset time; <f4: weight; u1: label; ?: outcome")
_PARTY_1 = _layout(
    "<u8: key; <i8: last; <f4: age burst day month near_limit links_day links_month productive unproductive"
    " run run_surprise; <i4: run_began last_productive last_unproductive"
)
_FLOW_1 = _layout(
    "<u8: key; <i8: last; <u8: owner; <f4: day_count day_sum week_count week_sum month_count month_sum"
)
_LINK_1 = _layout("<u8: key; <i8: last; <u8: owner; <f4: uses")
_REMEMBERED_1 = _layout(
    "<u8: key account counterparty device category; <i8: time judged_at; <u4: body;"
    " <f4: score ranking probability propensity kept weight delay;"
    " u1: label; ?: outcome; u1: alert; ?: sampled; u1: plausible history; ?: ranked; u1: spare"
)
_WAITING_1 = _layout(
    "<i8: due serial; <u8: key; <i8: time arrived offset; <f4: weight; <u4: origin; u1: label;"
    " ?: outcome early; (69,)u1: id"
)
_CLOCK_1 = _layout("<i8: now; (5,)<i8: recent; <f8: pace; <i8: accepted judged joined_at last_judgment")
_BUDGET_1 = _layout("<i8: seen alerts; <f8: credit leads; (2,512)<f4: mass; (2,513)<f4: above")
_FEATURES_1 = """
    amount_over_tenant amount_over_account day_mean_over_account week_mean_over_account day_mean_over_tenant
    day_volume day_count burst near_limit counterparty_novelty account_novelty device_novelty device_accounts
    fan_in amount amount_over_counterparty amount_over_category account_mean counterparty_mean
    counterparty_traffic category_traffic account_rate account_gap hour account_productive
    account_productive_share account_run account_run_age account_run_surprise account_since_productive
    account_since_unproductive counterparty_productive counterparty_productive_share counterparty_run
    counterparty_run_age counterparty_run_surprise counterparty_since_productive
    counterparty_since_unproductive device_productive device_productive_share category_productive
    category_productive_share
"""
_AXES_1 = [
    ("amount_over_tenant", 0, 1, 32, 1),
    ("amount_over_account", 1, 1, 32, 1),
    ("week_mean_over_account", 2, 1, 32, 1),
    ("day_count", 3, 3, 24, 1),
    ("burst", 3, 2, 10, 1),
    ("near_limit", 3, 1, 4, 1),
    ("counterparty_novelty", 3, 0.5, 1, 0.05),
    ("account_novelty", 3, 0.25, 1, 0.1),
    ("device_novelty", 3, 0.25, 1, 0.15),
    ("device_accounts", 3, 2, 12, 1),
    ("fan_in", 3, 2, 10, 1),
    ("counterparty_mean", 2, 1, 32, 1),
]


def _entry_from_1(entry: Stored) -> Stored:
    match entry.get("type"):
        case "Batch":
            return entry | {"layout": describe(_JUDGMENT_1 if entry["judgments"] else _TRANSACTION_1)}
        case "Tick":
            return {name.replace("_heard", "_watermark"): value for name, value in entry.items()}
        case "Refit":  # no engine applies another's refits, so its inputs need no names
            return entry | {"inputs": ()}
    return entry


def _tenant_from_1(old: Stored, tenant: str, secret: bytes) -> Stored:
    settings, model, waiting = old["settings"], old["model"], old["waiting"]
    forest, signals = settings["forest"], settings["features"]["signals"]
    deviations = [f"signals.{name}.deviation" for name in signals]
    columns = ["score", *_FEATURES_1.split(), *(f"signals.{name}" for name in signals), *deviations]
    shape = {name: forest[name] for name in ("trees", "depth", "window", "blend")} | {
        "arithmetic": 1,
        "geometry": int.from_bytes(derive(secret, "geometry", tenant, str(forest["seed"]))[:8]),
        "axes": [*_AXES_1, *((name, 3, 2, 16, 1) for name in deviations)],
        "features": settings["features"],
        "revision": 0,
        "digest": model["shape"],
    }
    return {
        "settings": settings,
        "clock": old | {"record": old["clock"].view(_CLOCK_1)},
        "aggregates": _aggregates_from_1(old["features"], signals),
        "decisions": _decisions_from_1(old["memory"], model["shape"], columns),
        "judgments": old
        | waiting
        | {"heap": waiting["heap"].view(_WAITING_1), "counts": waiting["counts"].view("<i8")},
        "model": model | {"shapes": [shape]},
        "budget": {"record": model["budget"].view(_BUDGET_1)},
        "fits": model | {"trees": model["ranker"], "inputs": columns, "conformal_state": model["handover"]},
    }


def _aggregates_from_1(old: Stored, signals: list[str]) -> Stored:
    """An account's count of amounts near the limit moves from its own record to a link."""
    parties = old["parties"].view(_PARTY_1)
    moments = old["moments"].view("<f8").reshape(-1, 3)
    first_values = np.repeat(moments[:, 1:2], 30, axis=1)  # the mean stands in
    near = parties[parties["near_limit"] > 0]
    moved = np.zeros(len(near), _LINK_1)
    moved["key"] = [combine(key, np.uint64(0)) for key in near["key"]]
    moved["last"], moved["owner"], moved["uses"] = near["last"], near["key"], near["near_limit"]
    return {
        "compared": [f"signals.{name}" for name in signals],
        "moments": np.hstack([moments, first_values, np.zeros((len(moments), 1))]),
        "tables": {
            "parties": parties,
            "flows": old["flows"].view(_FLOW_1),
            "links": np.concatenate([old["links"].view(_LINK_1), moved]),
        },
    }


def _decisions_from_1(old: Stored, shape: str, columns: list[str]) -> Stored:
    """A change of shape zeroed the features of all earlier rows. Those get a block with no columns."""
    rows = old["rows"].view(_REMEMBERED_1)
    values = old["inputs"].view("<u2").reshape(len(rows), len(columns))
    voided = int(np.count_nonzero(np.isnan(rows["score"]) & (values[:, 0] == 0)))
    blocks = [
        {"shape": "", "columns": [], "start": 0, "values": values[:voided, :0]},
        {"shape": shape, "columns": columns, "start": voided, "values": values[voided:]},
    ]
    return {"rows": rows, "blocks": blocks if voided else blocks[1:]}
