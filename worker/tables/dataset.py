"""What was read from some files."""

from dataclasses import dataclass, replace

from worker.numeric import Array
from worker.tables.sample import Sample
from worker.tables.spool import Spool
from worker.wire.batch import Batch
from worker.wire.outgoing import Rejected


@dataclass(frozen=True)
class Dataset:
    batch: Batch
    """The good rows, unless they are in `spool`."""
    rejected: list[Rejected]
    labels: Array | None = None
    """A label code a row, UNJUDGED where it is not known."""
    label_times: Array | None = None
    """Microseconds a row, NO_TIME where the cell is empty."""
    absent: frozenset[str] = frozenset()
    """The fields that no file has a column for."""
    sample: Sample | None = None
    """If it was asked for."""
    filtered: int = 0
    """Rows that a filter passed over."""
    spool: Spool | None = None

    @property
    def count(self) -> int:
        """Of the good rows."""
        return len(self.spool or self.batch)

    def in_time_order(self) -> "Dataset":
        """Rows of one time keep their order."""
        time = self.batch.rows["time"]
        if (time[1:] >= time[:-1]).all():
            return self
        order = self.batch.time_order()
        labels, times = (None if each is None else each[order] for each in (self.labels, self.label_times))
        return replace(self, batch=self.batch.take(order), labels=labels, label_times=times)
