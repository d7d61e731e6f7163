"""What each release stored, as freeze.py left it."""

import tarfile
from dataclasses import dataclass
from pathlib import Path

import msgspec
import polars as pl
import pytest

from tests.released.freeze import messages
from worker.kafka.state.topic import Stored


@dataclass
class Frozen:
    folder: Path

    def __post_init__(self):
        vars(self).update(msgspec.msgpack.decode((self.folder / "deployment.msgpack").read_bytes()))
        self.rows = messages(pl.read_parquet(self.folder / "transactions.parquet"))

    def snapshot(self, stop):
        """The log offset to go on from, the manifest and the chunks, after a `killed` or `clean` stop."""
        stored = Stored()
        for key, value in self.state[: self.stops[stop]["state"]]:
            stored._put(key, value, 0)
        return stored.latest.start, stored.manifests[stored.latest], stored.chunks


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name)
def frozen(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "frozen", filter="data")
    return Frozen(tmp_path / "frozen")
