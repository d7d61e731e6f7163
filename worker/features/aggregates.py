"""Running aggregates on event time: exponentially decayed counts and sums, a few floats an entity."""

from typing import Any

import numpy as np
from numpy import uint64 as u64

from worker.numeric import Array, inner
from worker.numeric.hashing import combine
from worker.numeric.portable import exp
from worker.numeric.table import upsert
from worker.settings.duration import DAY, MINUTE
from worker.settings.engine import MOST_KEYS

_MONTH_DAYS = 28
_BURST_DAYS = 10 / 1440
_PRIOR = 2.0
"""A party's usual amount is shrunk toward the tenant's mean as if by this many transactions."""
_OUTLIER = 100.0
"""No amount adds more than this many times a mean to it, or times the tenant's mean if that is larger."""
_FIRST, _DISBELIEVED = 4, 10.0
"""If a flow's first few amounts prove to be outliers, they count for this many usual ones each."""

EVENT = np.dtype(
    [(name, "u8") for name in ("account", "counterparty", "device", "category", "currency")]
    + [(name, "u8") for name in ("counterparty_as_account", "account_as_counterparty")]  # for transfers
    + [("time", "i8"), ("latest", "i8"), ("amount", "f8")]
)
"""A transaction. Identifiers are hashes, 0 where absent. No time after `latest` is believed."""

PARTY_FIELDS = ("account", "counterparty", "device", "category")
PARTIES = len(PARTY_FIELDS) + MOST_KEYS
"""Of one transaction: those, and the values of the tenant's own keys."""

VERDICT = np.dtype(
    [("parties", "u8", PARTIES), ("before", "i8"), ("time", "i8"), ("probability", "f4")]
    + [(name, "i2") for name in ("productive", "unproductive")]
)
"""A change, of -1, 0 or 1 in each count, in what is known of a transaction made at `time`.

It informs the events from row `before` on. `parties` are hashes, or their top halves, and 0 where absent.
"""

PARTY = np.dtype(
    [("key", "<u8"), ("last", "<i8")]
    + [(name, "<f4") for name in ("age", "burst", "day", "month", "links_day", "links_month")]
    + [(name, "<f4") for name in ("productive", "unproductive", "run", "run_surprise")]
    + [(name, "<i4") for name in ("run_began", "last_productive", "last_unproductive")]  # minutes; 0 is never
    + [("first", "<u4"), ("first_uses", "<f4"), ("shared", "<u4")]
)
"""An account, a counterparty or the value of a key.

Most values have one account, so the `first` to use it, by the top half of its hash, needs no LINK.
"""

FLOW = np.dtype(
    [("key", "<u8"), ("last", "<i8"), ("owner", "<u8")]
    + [(f"{span}_{total}", "<f4") for span in ("day", "week", "month") for total in ("count", "sum")]
)
"""The money of a party, or of the whole tenant, in one currency."""

LINK = np.dtype([("key", "<u8"), ("last", "<i8"), ("owner", "<u8"), ("uses", "<f4")])
"""An account's use of a counterparty or a key's value, or of amounts just under the reporting limit."""

Record = Any
Tables = tuple[Array, Array, Array, Array, Array, Array]
"""For a kernel: the rows and index of the parties, of the flows and of the links."""


@inner
def advance(entity: Record, event: Record) -> tuple[float, float]:
    """Move an entity on to the event. Gives the days passed, and by how many days the event is late."""
    time = min(event.time, event.latest)
    last = min(entity.last, event.latest) if entity.last else time
    entity.last = max(last, time)
    return max(time - last, 0) * (1 / DAY), max(last - time, 0) * (1 / DAY)


@inner
def decays(days: float) -> tuple[float, float, float]:
    """What is left after `days` of a day's, a week's and a month's total."""
    if days == 0:
        return 1.0, 1.0, 1.0
    month = exp(min(days, 600.0) * (-1 / _MONTH_DAYS))
    week = (month * month) * (month * month)
    return (week * week) * (week * week) * (week * week) * week, week, month


@inner
def age(party: Record, event: Record) -> tuple[float, float]:
    days, late = advance(party, event)
    day, _, month = decays(days)
    party.age = party.age + days if month > 1e-3 else 0.0  # after so long, it is new again
    party.day *= day
    party.links_day *= day
    party.month *= month
    party.links_month *= month
    party.first_uses *= month
    party.productive *= month
    party.unproductive *= month
    return days, late


@inner
def _flow(rows: Array, index: Array, owner: u64, event: Record) -> Record:
    flow = rows[upsert(rows, index, combine(owner, event.currency))]
    flow.owner = owner
    return flow


@inner
def _add(flow: Record, event: Record, usual: float) -> tuple[float, float]:
    """Add the event to a flow. Gives the month's earlier sum and count. `usual` is the tenant's mean."""
    size = abs(event.amount)
    days, late = advance(flow, event)
    day, week, month = decays(days)
    total, count = flow.month_sum * month, flow.month_count * month
    likely = max(size, usual) * count
    if count < _FIRST and likely > 0 and total > _OUTLIER * likely:
        # The first amounts had nothing to be measured against, so the next ones measure them.
        shrinking = _DISBELIEVED * likely / total
        flow.day_sum *= shrinking
        flow.week_sum *= shrinking
        total *= shrinking
    mean = max(total / count, usual) if count > 0 else usual
    if mean > 0:
        size = min(size, _OUTLIER * mean)
    in_day, in_week, in_month = decays(late)
    flow.day_count, flow.day_sum = flow.day_count * day + in_day, flow.day_sum * day + in_day * size
    flow.week_count, flow.week_sum = flow.week_count * week + in_week, flow.week_sum * week + in_week * size
    flow.month_count, flow.month_sum = count + in_month, total + in_month * size
    return total, count


@inner
def learn_amount(rows: Array, index: Array, owner: u64, event: Record, usual: float) -> tuple[float, float]:
    """Add the event to a party's flow. Gives that party's usual amount until now, and its recent count."""
    total, count = _add(_flow(rows, index, owner, event), event, usual)
    return shrunk(total, count, usual), count


@inner
def novelty(rows: Array, index: Array, party: Record, event: Record, late: float) -> float:
    """Count the account's use of `party`, `late` days ahead of it: 1 the first time, and less with each."""
    if party.links_month == 0:
        party.first = top(event.account)
    if party.first == top(event.account):
        prior, new = party.first_uses * 1.0, party.first_uses == 0
        in_day, _, in_month = decays(late)
        party.first_uses += in_month
    else:
        link = rows[upsert(rows, index, combine(event.account, party.key))]
        days, late = advance(link, event)
        prior, new = link.uses * decays(days)[2], link.owner == 0
        in_day, _, in_month = decays(late)
        link.owner, link.uses, party.shared = event.account, prior + in_month, 1
    if new:
        party.links_day += in_day
        party.links_month += in_month
    return float(1 / (1 + prior))


@inner
def top(key: u64) -> u64:
    return u64(key) >> u64(32)


@inner
def left(entity: Record, event: Record) -> tuple[float, float, float]:
    """What is left by the event's time of an entity's totals, for reading them without moving it on."""
    return decays(max(min(event.time, event.latest) - entity.last, 0) * (1 / DAY))


@inner
def ratio(value: float, usual: float) -> float:
    return min(value / usual, 1e9) if usual > 0 else 1.0


@inner
def shrunk(total: float, count: float, toward: float) -> float:
    return (total + _PRIOR * toward) / (count + _PRIOR)


@inner
def _daily(month: float, day: float, days: float) -> float:
    """A usual number a day, from a month's decayed count less the last day's."""
    return max(month - day, 0.0) / (1 + days * _MONTH_DAYS / (days + _MONTH_DAYS))


@inner
def judged(party: Record) -> tuple[float, float]:
    judged = party.productive + party.unproductive
    return party.productive, 100 * party.productive / judged if judged > 1e-3 else np.nan


@inner
def _days_since(minute: int, party: Record) -> float:
    return (party.last / MINUTE - minute) / 1440 if minute else np.nan


@inner
def _run(party: Record) -> tuple[float, float, float, float, float]:
    return (
        float(party.run),
        _days_since(party.run_began, party),
        float(party.run_surprise) if party.run_began else np.nan,
        _days_since(party.last_productive, party),
        _days_since(party.last_unproductive, party),
    )


@inner
def _account(party: Record, event: Record, out: Record) -> None:
    gap, late = age(party, event)
    out.account_gap = 24 * gap if party.month else np.nan
    out.account_novelty = 1 / (1 + party.month)
    out.account_rate = rate = _daily(party.month, party.day, party.age)
    in_day, _, in_month = decays(late)
    party.burst = (party.burst * exp(-gap / _BURST_DAYS) if gap < 0.2 else 0.0) + (late < _BURST_DAYS)
    party.day += in_day
    party.month += in_month
    out.burst = party.burst / (1 + rate * _BURST_DAYS)
    out.day_count = party.day / (1 + rate)
    out.account_productive, out.account_productive_share = judged(party)
    (
        out.account_run,
        out.account_run_age,
        out.account_run_surprise,
        out.account_since_productive,
        out.account_since_unproductive,
    ) = _run(party)


@inner
def _counterparty(party: Record, out: Record) -> None:
    out.fan_in = party.links_day / (1 + _daily(party.links_month, party.links_day, party.age))
    out.counterparty_productive, out.counterparty_productive_share = judged(party)
    (
        out.counterparty_run,
        out.counterparty_run_age,
        out.counterparty_run_surprise,
        out.counterparty_since_productive,
        out.counterparty_since_unproductive,
    ) = _run(party)


@inner
def learn_verdict(party: Record, verdict: Record) -> None:
    # Weighed by the transaction's age, not the judgment's, so that a revision takes back just what was added.
    weight = decays(max(party.last - verdict.time, 0) / DAY)[2]
    party.productive = max(party.productive + weight * verdict.productive, 0.0)
    party.unproductive = max(party.unproductive + weight * verdict.unproductive, 0.0)
    minute = max(verdict.time // MINUTE, 1)
    if verdict.productive > 0:
        party.run_began = min(party.run_began, minute) if party.run else minute
        chance = 100 * verdict.probability
        party.run_surprise = np.fmin(party.run_surprise, chance) if party.run else chance
        party.run += 1
        party.last_productive = max(party.last_productive, minute)
    elif verdict.productive < 0 and party.productive < 1e-3:
        party.run = party.run_began = party.last_productive = 0
    elif verdict.productive < 0 or (verdict.unproductive > 0 and minute >= party.last_productive):
        party.run = 0
    if verdict.unproductive > 0:
        party.last_unproductive = max(party.last_unproductive, minute)


@inner
def learn_payment(tables: Tables, event: Record, out: Record) -> tuple[float, float]:
    """Learn the event's account and counterparty. Gives the tenant's mean amount, and its recent count."""
    parties, party_index, flows, flow_index, links, link_index = tables
    size = abs(event.amount)
    out.amount, out.hour = event.amount, event.time % DAY * 24 / DAY

    total, traffic = _add(_flow(flows, flow_index, u64(0), event), event, 0.0)
    tenant_mean = total / traffic if traffic > 0 else size
    out.amount_over_tenant = ratio(size, tenant_mean)

    _account(parties[upsert(parties, party_index, event.account)], event, out)
    flow = _flow(flows, flow_index, event.account, event)
    total, count = _add(flow, event, tenant_mean)
    mean, day_mean = shrunk(total, count, tenant_mean), flow.day_sum / flow.day_count
    out.account_mean = ratio(mean, tenant_mean)
    out.amount_over_account = ratio(size, mean)
    out.day_mean_over_account = ratio(day_mean, mean)
    out.day_mean_over_tenant = ratio(day_mean, tenant_mean)
    out.week_mean_over_account = ratio(flow.week_sum / flow.week_count, mean)
    out.day_volume = ratio(flow.day_sum, mean * (1 + out.account_rate))

    if event.counterparty:
        counterparty = parties[upsert(parties, party_index, event.counterparty)]
        late = age(counterparty, event)[1]
        out.counterparty_novelty = novelty(links, link_index, counterparty, event, late)
        _counterparty(counterparty, out)
        mean, count = learn_amount(flows, flow_index, event.counterparty, event, tenant_mean)
        out.counterparty_mean = ratio(mean, tenant_mean)
        out.amount_over_counterparty = ratio(size, mean)
        out.counterparty_traffic = 100 * count / (traffic + 1)
    return tenant_mean, traffic
