"""What a backtest knows of each row, as columns."""

from dataclasses import dataclass, fields

import numpy as np

from worker.numeric import Array
from worker.replay.judge import keys_of
from worker.wire.batch import PRODUCTIVE, Batch
from worker.wire.outgoing import QUEUES


@dataclass(frozen=True)
class Rows:
    time: Array
    account: Array
    """A hash of the tenant and the account."""
    money: Array
    """The amount without its sign."""
    currency: Array
    """Of a productive row: its code, or "" where it has none."""
    productive: Array
    alert: Array
    """Raised by oddsmith, and not by a flag."""
    flagged: Array
    probability: Array
    score: Array

    @classmethod
    def of(cls, batch: Batch, labels: Array, results: Array) -> "Rows":
        productive, currency = labels == PRODUCTIVE, np.full(len(batch), "", object)
        if "currency" in batch.texts:
            codes = batch.texts["currency"].take(np.flatnonzero(productive)).values()
            currency[productive] = [str(code or "") for code in codes]
        return cls(
            time=batch.rows["time"],
            account=keys_of(batch, "account"),
            money=np.abs(batch.rows["amount"]),
            currency=currency,
            productive=productive,
            alert=own_alerts(results),
            flagged=batch.flagged,
            probability=results["probability"],
            score=results["score"],
        )

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Array) -> "Rows":
        return Rows(*(getattr(self, column.name)[rows] for column in fields(self)))


def own_alerts(results: Array) -> Array:
    """Which RESULT records are alerts that no flag asked for."""
    own: Array = results["alert"] & (results["queue"] != QUEUES.index("flagged"))
    return own


def ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
