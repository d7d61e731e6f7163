"""A transaction's way in: refused if seen before, else remembered and put in order with the judgments."""

import numpy as np

from worker.engine.state.clock import WITNESSES, advance, count, horizon, is_behind, is_flooded
from worker.engine.state.decision_store import Remembered
from worker.engine.state.id_hashing import body
from worker.engine.state.judgment_join import release
from worker.engine.state.stubs import Forgotten
from worker.features.aggregates import top
from worker.numeric import Array, inner
from worker.numeric.table import prefetch_slot, upsert
from worker.settings.duration import SECOND

ACCEPTED, DUPLICATE, CONFLICT, NO_TENANT = range(4)

ADMITTED = np.dtype([("row", "i8"), ("now", "i8"), ("joined_at", "i8")])
"""An accepted transaction's row in its batch, the time that it seemed to be, and when a judgment joined."""


@inner
def admit(
    transactions: Array,
    hashes: Array,
    keys: Array,
    picks: Array,
    at: int,
    disorder: int,
    clocks: Array,
    remembered: Remembered,
    heap: Array,
    counts: Array,
    forgotten: Forgotten,
    fates: Array,
    admitted: Array,
    events: Array,
    verdicts: Array,
) -> tuple[int, int, int, bool, bool]:
    """Take `transactions[picks]` in order, joining each waiting judgment as the clock reaches it.

    Fills `admitted`, `events` and `verdicts` from their starts, and marks the refused in `fates`. `keys` has
    a row for each pick, and those of the accepted move to its front. Gives the numbers of picks taken,
    transactions accepted and verdicts made, whether it stopped for judgments, and whether the accepted are a
    backfill. They all are, or none is.
    """
    rows, index, own_keys = remembered
    clock, scored = clocks[0], int(np.int64(index[-1]))
    taken = accepted = made = 0
    backfill = False
    while True:
        fresh, stopped = release(heap, counts, forgotten, remembered, clock, scored, verdicts[made:])
        for verdict in verdicts[made : made + fresh]:
            verdict.before = accepted
        made += fresh
        if stopped or taken == len(picks):
            return taken, accepted, made, stopped, backfill

        pick = picks[taken]
        prefetch_slot(index, hashes[picks[min(taken + 8, len(picks) - 1)]].id)
        transaction, ids, earlier = transactions[pick], hashes[pick], scored + accepted - disorder
        behind = transaction.time < clock.now and is_behind(
            clock, transaction.time, rows[earlier].time if earlier >= 0 else 0
        )
        if accepted and backfill != (behind and is_flooded(clock)):
            return taken, accepted, made, False, backfill
        taken, backfill = taken + 1, behind and is_flooded(clock)
        position = upsert(rows, index, ids.id)
        row = rows[position]
        if position < scored + accepted:
            fates[pick] = DUPLICATE if row.body == body(transaction, ids) else CONFLICT
            continue

        event = events[accepted]
        count(clock, behind)
        clock.backfilled += backfill
        seems = clock.now if backfill else advance(clock, transaction.time, at, rows[:position])
        event.latest = horizon(clock) if clock.accepted >= WITNESSES else min(transaction.time, at)
        event.time, event.amount, event.currency = transaction.time, transaction.amount, ids.currency
        row.account = event.account = ids.account
        row.counterparty = event.counterparty = ids.counterparty
        row.device = event.device = ids.device
        row.category = event.category = ids.category
        for slot in range(keys.shape[1]):
            keys[accepted, slot] = keys[taken - 1, slot]
            if slot < own_keys.shape[1]:
                own_keys[position, slot] = top(keys[accepted, slot])
        row.time, row.body, row.kept = clock.now, body(transaction, ids), 1
        row.score = row.probability = row.delay = np.nan
        row.late = max(clock.now - transaction.time, 0) / SECOND
        entered = admitted[accepted]
        entered.row, entered.now, entered.joined_at = pick, seems, clock.joined_at
        accepted += 1
