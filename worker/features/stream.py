"""The one pass over events, in which each meets the aggregates as they are after the verdicts before it."""

from itertools import accumulate

from worker.features.aggregates import PARTIES, Tables, learn_payment, learn_verdict
from worker.features.built_in import BUILT_IN, built_in_of
from worker.features.declared import SIDES, TRANSFER_ROW, TRANSFERS
from worker.features.keys import learn_key
from worker.features.norms import learn_hour
from worker.features.transfers import learn_transfer
from worker.numeric import Array, inner
from worker.numeric.hashing import combine
from worker.numeric.table import find_by_top, prefetch_row, prefetch_slot

_FAR, _NEAR = 8, 4
_SIDES, _TRANSFERS, _AFTER = accumulate(map(len, (BUILT_IN, SIDES, TRANSFERS)))


@inner
def observe(
    events: Array,
    verdicts: Array,
    keys: Array,
    key_columns: Array,
    tables: Tables,
    hours: Array,
    ledgers: Array,
    ledger_index: Array,
    transfers: bool,
    values: Array,
) -> None:
    """Fill `values` (events, columns), all NaN, with each event's features, and learn it.

    `keys` is (events, declared keys). `key_columns` has a row for the device, the category and each of those.
    """
    learned = 0
    for i in range(len(events) + 1):
        while learned < len(verdicts) and verdicts[learned].before <= i:
            verdict = verdicts[learned]
            for slot in range(PARTIES):
                key = verdict.parties[slot]
                row = find_by_top(tables[0], tables[1], key) if key else -1
                if row >= 0:
                    learn_verdict(tables[0][row], verdict)
            learned += 1
        if i == len(events):
            return
        _prefetch(events, keys, tables, ledgers, ledger_index, transfers, i)
        event, out, row = events[i], values[i], built_in_of(values, i)
        row.hour_rarity = learn_hour(hours, event)
        mean, traffic = learn_payment(tables, event, row)
        for slot in range(len(key_columns)):
            value = event.device if slot == 0 else event.category if slot == 1 else keys[i, slot - 2]
            if value:
                learn_key(tables, value, event, mean, traffic, key_columns[slot], out)
        if transfers:
            own = out[_TRANSFERS:_AFTER].view(TRANSFER_ROW)[0]
            learn_transfer(tables, ledgers, ledger_index, event, row, out[_SIDES:_TRANSFERS], own)


@inner
def _prefetch(
    events: Array, keys: Array, tables: Tables, ledgers: Array, ledger_index: Array, transfers: bool, i: int
) -> None:
    parties, party_index, flows, flow_index, links, link_index = tables
    soon, then = min(i + _NEAR, len(events) - 1), min(i + _FAR, len(events) - 1)
    near, far = events[soon], events[then]
    for owner, later, other, later_other in (
        (near.account, far.account, near.device, far.device),
        (near.counterparty, far.counterparty, near.counterparty, far.counterparty),
    ):
        prefetch_slot(party_index, later)
        prefetch_slot(flow_index, combine(later, far.currency))
        prefetch_slot(link_index, combine(far.account, later_other))
        prefetch_row(parties, party_index, owner)
        prefetch_row(flows, flow_index, combine(owner, near.currency))
        prefetch_row(links, link_index, combine(near.account, other))
    for slot in range(keys.shape[1]):
        prefetch_slot(party_index, keys[then, slot])
        prefetch_slot(flow_index, combine(keys[then, slot], far.currency))
        prefetch_slot(link_index, combine(far.account, keys[then, slot]))
        prefetch_row(links, link_index, combine(near.account, keys[soon, slot]))
        prefetch_row(parties, party_index, keys[soon, slot])
        prefetch_row(flows, flow_index, combine(keys[soon, slot], near.currency))
    if transfers:
        for owner, later in (
            (near.account, far.account),
            (near.counterparty_as_account, far.counterparty_as_account),
        ):
            prefetch_slot(ledger_index, later)
            prefetch_row(ledgers, ledger_index, owner)
