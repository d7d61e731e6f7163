"""A transaction's way in: refused if seen before, else remembered and put in order with the judgments."""

import numpy as np

from worker.engine.state.clock import WITNESSES, advance
from worker.engine.state.id_hashing import body
from worker.engine.state.judgment_join import release
from worker.numeric import Array, inner
from worker.numeric.table import prefetch_slot, upsert

ACCEPTED, DUPLICATE, CONFLICT = range(3)

ADMITTED = np.dtype([("row", "i8"), ("joined_at", "i8")])
"""An accepted transaction's row in its batch, and the clock when a judgment had last joined."""


@inner
def admit(
    transactions: Array,
    hashes: Array,
    picks: Array,
    at: int,
    clocks: Array,
    rows: Array,
    index: Array,
    heap: Array,
    counts: Array,
    fates: Array,
    admitted: Array,
    events: Array,
    verdicts: Array,
) -> tuple[int, int, int, bool]:
    """Take `transactions[picks]` in order, joining each waiting judgment as the clock reaches it.

    Fills `admitted`, `events` and `verdicts` from their starts, and marks the refused in `fates`. Gives the
    numbers of picks taken, transactions accepted and verdicts made, and whether it stopped for judgments.
    """
    clock, scored = clocks[0], int(np.int64(index[-1]))
    taken = accepted = made = 0
    while True:
        fresh, stopped = release(heap, counts, rows, index, clock, scored, verdicts[made:])
        for verdict in verdicts[made : made + fresh]:
            verdict.before = accepted
        made += fresh
        if stopped or taken == len(picks):
            return taken, accepted, made, stopped

        pick = picks[taken]
        prefetch_slot(index, hashes[picks[min(taken + 8, len(picks) - 1)]].id)
        taken += 1
        transaction, ids = transactions[pick], hashes[pick]
        position = upsert(rows, index, ids.id)
        row = rows[position]
        if position < scored + accepted:
            fates[pick] = DUPLICATE if row.body == body(transaction, ids) else CONFLICT
            continue

        event = events[accepted]
        event.latest = advance(clock, min(transaction.time, at))
        event.time, event.amount, event.currency = transaction.time, transaction.amount, ids.currency
        row.account = event.account = ids.account
        row.counterparty = event.counterparty = ids.counterparty
        row.device = event.device = ids.device
        row.category = event.category = ids.category
        row.time, row.body, row.kept = clock.now, body(transaction, ids), 1
        row.score = row.probability = row.delay = np.nan
        if clock.accepted < WITNESSES:
            for earlier in rows[:position]:
                earlier.time = clock.now
        admitted[accepted].row, admitted[accepted].joined_at = pick, clock.joined_at
        accepted += 1
