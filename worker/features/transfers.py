"""Money between accounts: what each side has had in and out, and whether it is passed on or comes back.

Every transaction takes the same few lookups, however many peers its parties have.
"""

import numpy as np
from numpy import uint64 as u64

from worker.features.aggregates import Record, Tables, advance, decays, judged, left, ratio, top
from worker.numeric import Array, inner
from worker.numeric.hashing import combine
from worker.numeric.table import find, upsert
from worker.settings.duration import DAY

_PAYERS = 4
_PASSED_ON, _PASSED_WITHIN = (0.7, 1.02), 3 * DAY
"""A payment passes a receipt on if it is this share of it, this soon."""
_LARGEST = 1e4

_MONEY = np.dtype([("relative", "<f4"), ("amount", "<f4"), ("currency", "<u4")])
_TOTALS = np.dtype(
    [
        ("last", "<i8"),
        *((name, "<f4") for name in ("day", "week", "month", "count", "peers_day", "peers_month")),
    ]
)
"""Of one direction: its latest time, its money and payments, and its new peers."""
LEDGER = np.dtype(
    [
        *(("key", "<u8"), ("last", "<i8"), ("inflow", _TOTALS), ("outflow", _TOTALS)),
        *(("payers", "<u8", _PAYERS), ("source", "<u8"), ("received_at", "<i8")),
        *(("hops", "<f4"), ("receipt", _MONEY), ("latest", _MONEY)),
    ]
)
"""An account in both roles. Money counts in average amounts of its currency, so that currencies add up.

`payers` are the latest, as counterparties. Besides the `latest` receipt it keeps the largest recent
`receipt`, which came from the account `source` through `hops` others.
"""


@inner
def _age(ledger: Record, event: Record) -> float:
    """Move it on to the event. Gives the days by which that is late."""
    days, late = advance(ledger, event)
    day, week, month = decays(days)
    for totals in ledger.inflow, ledger.outflow:
        totals.day *= day
        totals.week *= week
        totals.month *= month
        totals.count *= month
        totals.peers_day *= day
        totals.peers_month *= month
    return late


@inner
def _add(totals: Record, event: Record, size: float, late: float, new_peer: bool) -> None:
    day, week, month = decays(late)
    totals.last = max(totals.last, min(event.time, event.latest))
    totals.day += day * size
    totals.week += week * size
    totals.month += month * size
    totals.count += month
    totals.peers_day += day * new_peer
    totals.peers_month += month * new_peer


@inner
def _note(money: Record, event: Record, size: float) -> None:
    money.relative, money.amount, money.currency = size, event.amount, top(event.currency)


@inner
def _share(event: Record, size: float, money: Record) -> float:
    """The event's amount over an earlier one: exactly, if they are in one currency."""
    if money.currency == top(event.currency):
        return ratio(abs(event.amount), money.amount)
    return ratio(size, money.relative)


@inner
def _hours(since: int, ledger: Record) -> float:
    return max(ledger.last - since, 0) * (24 / DAY) if since else np.nan


@inner
def _side(ledger: Record, out: Array) -> None:
    """In the order of `declared.SIDES`."""
    for way, totals in enumerate((ledger.inflow, ledger.outflow)):
        at = 4 * way
        out[at], out[at + 1], out[at + 2], out[at + 3] = totals.day, totals.week, totals.month, totals.count
        out[8 + 2 * way], out[9 + 2 * way] = totals.peers_day, totals.peers_month
        out[12 + way] = _hours(totals.last, ledger)


@inner
def _payments(tables: Tables, account: u64, counterparty: u64, event: Record) -> float:
    """How often an account has lately paid a counterparty."""
    parties, party_index, _, _, links, link_index = tables
    row = find(links, link_index, combine(account, counterparty))
    if row >= 0:
        return float(links[row].uses * left(links[row], event)[2])
    row = find(parties, party_index, counterparty)
    if row >= 0 and parties[row].first == top(account):
        return float(parties[row].first_uses * left(parties[row], event)[2])
    return 0.0


@inner
def _judged_as(tables: Tables, key: u64, event: Record) -> tuple[float, float]:
    parties, row = tables[0], find(tables[0], tables[1], key)
    if row < 0:
        return 0.0, np.nan
    productive, share = judged(parties[row])
    return productive * left(parties[row], event)[2], share


@inner
def learn_transfer(
    tables: Tables, rows: Array, index: Array, event: Record, known: Record, sides: Array, out: Record
) -> None:
    """Fill `out`, and `sides`: the payer's and then the payee's. `known` has the built-in features."""
    payee_key = event.counterparty_as_account
    size = min(known.amount_over_tenant * 1.0, _LARGEST)
    payer = rows[upsert(rows, index, event.account)]
    late = _age(payer, event)
    _side(payer, sides)
    out.account_received_productive = 0
    out.pass_through, out.hops = min(size, payer.inflow.day), 0
    if payer.receipt.relative > 0:
        out.account_received_productive, out.account_received_productive_share = _judged_as(
            tables, event.account_as_counterparty, event
        )
        share, out.amount_over_latest = _share(event, size, payer.receipt), _share(event, size, payer.latest)
        out.amount_over_receipt, out.receipt_age = share, _hours(payer.received_at, payer)
        out.amount_over_inflow = ratio(size, payer.inflow.week)
        recent = 0 <= event.time - payer.received_at <= _PASSED_WITHIN
        if recent and _PASSED_ON[0] <= share <= _PASSED_ON[1] and event.amount > 0:
            out.hops = payer.hops + 1
    if event.amount > 0:  # a refund is no new movement of money
        _add(payer.outflow, event, size, late, known.counterparty_novelty == 1)
    if not payee_key:
        return

    payee = rows[upsert(rows, index, payee_key)]
    late = _age(payee, event)
    _side(payee, sides[len(sides) // 2 :])
    out.cycle = out.hops + 1 if out.hops and payer.source == payee_key else 0
    out.counterparty_sent_productive = out.paid_back = out.triangles = 0
    if payee.outflow.last and payee_key != event.account:  # most payees never pay, and need no lookups
        out.counterparty_sent_productive, out.counterparty_sent_productive_share = _judged_as(
            tables, payee_key, event
        )
        out.paid_back = _payments(tables, payee_key, event.account_as_counterparty, event)
        for between in payer.payers:
            if between and between != event.counterparty:
                out.triangles += min(_payments(tables, payee_key, between, event), 1.0)
    if event.amount > 0 and payee_key != event.account:
        _receive(payee, event, size, late, known.counterparty_novelty == 1)
        fading = decays(max(event.time - payee.received_at, 0) * (0.5 / DAY))[0]
        if size >= payee.receipt.relative * fading and not late:
            _note(payee.receipt, event, size)
            payee.received_at, payee.hops = payee.last, out.hops
            payee.source = payer.source if out.hops else event.account


@inner
def _receive(payee: Record, event: Record, size: float, late: float, new: bool) -> None:
    _add(payee.inflow, event, size, late, new)
    if not late:
        _note(payee.latest, event, size)
    moving = event.account_as_counterparty
    for place in range(_PAYERS):
        payee.payers[place], moving = moving, payee.payers[place]
        if moving == event.account_as_counterparty:
            break
