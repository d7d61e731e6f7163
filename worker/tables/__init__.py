"""Users' files (CSV, TSV, Excel, JSON Lines and Parquet) as batches."""

from worker.tables.columns import TableError
from worker.tables.dataset import Dataset
from worker.tables.reading import of_frame, read
from worker.tables.spool import Spool
from worker.wire.times import NO_TIME

__all__ = ["NO_TIME", "Dataset", "Spool", "TableError", "of_frame", "read"]
