"""Judgments that come too late for a replay's decisions, as when old reviews are answered today."""

from collections.abc import Iterator

import numpy as np

from worker.replay.files import Replayed
from worker.wire.batch import Batch

_WHEN = (
    "Probabilities begin at the first refit after the judgments' dates, which takes up to a day of "
    "transactions, and 2,048 more after a gap of over a year."
)


def remarks(transactions: Batch, judgments: Batch, replayed: Replayed) -> Iterator[str]:
    """Why a tenant may end with a fit that none of its decisions had, and what to do."""
    ends, unused = {}, []
    for name, rows in transactions.by_tenant():
        ends[name] = transactions.rows["time"][rows].max()
        results = replayed.results[rows]
        fit = replayed.summary["tenants"].get(name, {}).get("fit")
        if fit and np.isnan(results["probability"][results["decided"]]).all():
            unused.append(name)
    times = judgments.rows["time"]
    late = sum(int((times[rows] > ends[name]).sum()) for name, rows in judgments.by_tenant() if name in ends)
    if late:
        yield (
            f"Judgments dated after their tenant's last transaction: {late:,} of {len(judgments):,}. "
            "They cannot inform these decisions."
        )
    if unused:
        named = repr(unused[0]) + (f" and {len(unused) - 1:,} more" if unused[1:] else "")
        yield f"The fit of {named} (see fits.jsonl) came too late to give any decision a probability."
    if unused or 2 * late > len(judgments):
        yield "  For probabilities on these rows, date each judgment a day or so after its transaction."
        yield "  For probabilities on new rows, add to this command a file that goes on past the judgments."
        yield f"  {_WHEN}"
