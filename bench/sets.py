"""The labelled data sets, each with what its team would declare."""

from pathlib import Path

import polars as pl

from worker.settings import Settings, load
from worker.simulator import simulate

_EXTRAS = ["features.keys=channel,country,email,ip", "features.signals=distance", "features.times=signed_up"]
DECLARED = {
    "tide": ["features.transfers=true", "features.keys=type"],
    "cardsim": ["features.keys=card_type,channel", "features.signals=distance"],
    "handbook": [],
    "banksim": [],
    "simulated-cards": _EXTRAS,
    "simulated-transfers": ["features.transfers=true", *_EXTRAS],
}
PUBLIC = [name for name in DECLARED if not name.startswith("simulated")]


def frame_of(name: str, data: Path) -> pl.DataFrame:
    """In time order."""
    if name not in PUBLIC:
        transfers = name.endswith("transfers")
        return simulate(1, transactions=300_000, tenants=1, days=150, transfers=transfers, extras=True)
    return pl.read_parquet(data / f"{name}.parquet").sort("time", maintain_order=True)


def settings_of(name: str, *more: str) -> Settings:
    return load(None, [*DECLARED[name], *more], {})


def from_day_60(frame: pl.DataFrame) -> pl.Series:
    return frame["time"] >= frame["time"].dt.truncate("1d").dt.offset_by("60d")[0]
