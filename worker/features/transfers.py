"""Money between accounts: what each side has had in and out, and whether it is passed on or comes back.

Every transaction takes the same few lookups, however many peers its parties have.
"""

import numpy as np
from numpy import uint64 as u64

from worker.features.aggregates import DAY, Record, Tables, advance, decays, judged, left, ratio, top
from worker.numeric import Array, inner
from worker.numeric.hashing import combine
from worker.numeric.table import find, upsert

_PAYERS = 4
_PASSED_ON, _PASSED_WITHIN = (0.7, 1.02), 3 * DAY
"""A payment passes a receipt on if it is this share of it, this soon."""
_LARGEST = 1e4

_MONEY = np.dtype([("relative", "<f4"), ("amount", "<f4"), ("currency", "<u4")])
LEDGER = np.dtype(
    [("key", "<u8"), *((name, "<i8") for name in ("last", "last_in", "last_out", "received_at"))]
    + [("payers", "<u8", _PAYERS), ("source", "<u8")]
    + [(f"{way}_{span}", "<f4") for way in ("in", "out") for span in ("day", "week", "month", "count")]
    + [(f"{peers}_{span}", "<f4") for peers in ("payers", "payees") for span in ("day", "month")]
    + [("hops", "<f4"), ("receipt", _MONEY), ("latest", _MONEY)]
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
    ledger.in_day *= day
    ledger.in_week *= week
    ledger.in_month *= month
    ledger.in_count *= month
    ledger.out_day *= day
    ledger.out_week *= week
    ledger.out_month *= month
    ledger.out_count *= month
    ledger.payers_day *= day
    ledger.payers_month *= month
    ledger.payees_day *= day
    ledger.payees_month *= month
    return late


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
    out[0], out[1], out[2], out[3] = ledger.in_day, ledger.in_week, ledger.in_month, ledger.in_count
    out[4], out[5], out[6], out[7] = ledger.out_day, ledger.out_week, ledger.out_month, ledger.out_count
    out[8], out[9], out[10], out[11] = (
        ledger.payers_day,
        ledger.payers_month,
        ledger.payees_day,
        ledger.payees_month,
    )
    out[12], out[13] = _hours(ledger.last_in, ledger), _hours(ledger.last_out, ledger)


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
    out.pass_through, out.hops = min(size, payer.in_day), 0
    if payer.receipt.relative > 0:
        out.account_received_productive, out.account_received_productive_share = _judged_as(
            tables, event.account_as_counterparty, event
        )
        share, out.amount_over_latest = _share(event, size, payer.receipt), _share(event, size, payer.latest)
        out.amount_over_receipt, out.receipt_age = share, _hours(payer.received_at, payer)
        out.amount_over_inflow = ratio(size, payer.in_week)
        recent = 0 <= event.time - payer.received_at <= _PASSED_WITHIN
        if recent and _PASSED_ON[0] <= share <= _PASSED_ON[1] and event.amount > 0:
            out.hops = payer.hops + 1
    if event.amount > 0:  # a refund is no new movement of money
        day, week, month = decays(late)
        payer.out_day += day * size
        payer.out_week += week * size
        payer.out_month += month * size
        payer.out_count += month
        payer.last_out = max(payer.last_out, min(event.time, event.latest))
        if known.counterparty_novelty == 1:
            payer.payees_day += day
            payer.payees_month += month
    if not payee_key:
        return

    payee = rows[upsert(rows, index, payee_key)]
    late = _age(payee, event)
    _side(payee, sides[len(sides) // 2 :])
    out.cycle = out.hops + 1 if out.hops and payer.source == payee_key else 0
    out.counterparty_sent_productive = out.paid_back = out.triangles = 0
    if payee.last_out and payee_key != event.account:  # most payees never pay, and need no lookups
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
    day, week, month = decays(late)
    payee.in_day += day * size
    payee.in_week += week * size
    payee.in_month += month * size
    payee.in_count += month
    payee.last_in = max(payee.last_in, min(event.time, event.latest))
    if not late:
        _note(payee.latest, event, size)
    payee.payers_day += day * new
    payee.payers_month += month * new
    moving = event.account_as_counterparty
    for place in range(_PAYERS):
        payee.payers[place], moving = moving, payee.payers[place]
        if moving == event.account_as_counterparty:
            break
