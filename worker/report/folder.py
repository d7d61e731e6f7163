"""A replay's folder: its summary, where its rows came from, and its tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from worker.engine.status import TenantStatus
from worker.errors import OddsmithError
from worker.tables.outputs import with_times

TIME = pl.Datetime("us", "UTC")

Period = tuple[datetime, datetime]


class ReportError(OddsmithError):
    pass


class Summary(msgspec.Struct):
    version: int
    decisions: int
    reviews: int
    rejected: int
    rejections: dict[str, int]
    settings: dict[str, Any]
    tenants: dict[str, TenantStatus]
    backtest: dict[str, Any] | None = None


class File(msgspec.Struct):
    name: str


class Inputs(msgspec.Struct):
    files: list[File] = []
    recording: str | None = None
    simulated: bool = False


@dataclass(frozen=True)
class ReplayFolder:
    folder: Path
    summary: Summary
    source: Inputs

    @classmethod
    def open(cls, folder: Path) -> "ReplayFolder":
        summary = msgspec.json.decode((folder / "summary.json").read_bytes(), type=Summary)
        if summary.version != 1:
            raise ReportError(
                f"{folder} has format {summary.version} and this release reads 1; upgrade oddsmith"
            )
        if (folder / "run.json").exists():
            return cls(folder, summary, msgspec.json.decode((folder / "run.json").read_bytes(), type=Inputs))
        # Release 0.1 named no source, but its demo left its input behind.
        return cls(folder, summary, Inputs(simulated=(folder / "simulated.parquet").exists()))

    @property
    def name(self) -> str:
        return self.folder.resolve().name

    def backtest(self, tenant: str | None = None) -> dict[str, Any] | None:
        """The figures of a tenant, or of all rows."""
        whole = self.summary.backtest
        return whole["tenants"].get(tenant) if whole and tenant is not None else whole

    def messages(self, kind: str, schema: dict[str, Any], keep: pl.Expr | bool = True) -> pl.DataFrame:
        if not getattr(self.summary, kind):
            return pl.DataFrame(schema=schema)
        # Opened here, because polars would take brackets in a path for a pattern.
        with (self.folder / f"{kind}.jsonl").open("rb") as lines:
            scan = pl.scan_ndjson(lines, schema=schema | {"time": pl.String})
            return with_times(scan.filter(keep)).collect(engine="streaming")

    def table(self, name: str) -> pl.DataFrame | None:
        """None where the replay knew no outcomes, or was made by release 0.1."""
        path = self.folder / f"{name}.parquet"
        return pl.read_parquet(path, glob=False) if path.exists() else None


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turns what a folder's files can raise into advice."""
    try:
        yield
    except FileNotFoundError as error:
        raise ReportError(f"{folder} is not the --out folder of a finished replay: {error}") from None
    except (msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        raise ReportError(f"{folder} is damaged, or from another release; replay again: {error}") from None
