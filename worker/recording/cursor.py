"""Reading a recorded output, a line or a block of lines at a time."""

from collections.abc import Iterator
from math import gcd
from pathlib import Path

from worker.recording.folder import Recording
from worker.recording.index import Kind

_BLOCK = 1 << 20


class Cursor:
    """A place in one file of published messages. Lines come without their newlines."""

    def __init__(self, path: Path, size: int, gaps: set[int]) -> None:
        self.path, self._size, self._gaps = path, size, gaps
        self.position = 0
        self.passed = 0
        """How many lines are before `position`."""
        self._lines: list[bytes] = []
        """The next few, last first."""

    @property
    def head(self) -> bytes | None:
        if not self._lines:
            self._lines = self._block(self.position)[::-1]
        return self._lines[-1] if self._lines else None

    @property
    def at_gap(self) -> bool:
        """Whether messages expired just before the head."""
        return self.position in self._gaps

    def step(self) -> None:
        self.position += len(self._lines.pop()) + 1
        self.passed += 1

    def take(self, data: bytes, count: int) -> bool:
        """Pass `count` lines at once, if they are exactly `data`."""
        if self._read(self.position, len(data)) != data:
            return False
        self.position, self.passed, self._lines = self.position + len(data), self.passed + count, []
        return True

    def lines(self, position: int) -> Iterator[bytes]:
        """Every line from a byte on. The cursor stays."""
        while block := self._block(position):
            position += sum(map(len, block)) + len(block)
            yield from block

    def _block(self, position: int) -> list[bytes]:
        size = _BLOCK
        while b"\n" not in (data := self._read(position, size)) and len(data) == size:
            size *= 2
        *whole, rest = data.split(b"\n")
        return whole or ([rest] if rest else [])

    def _read(self, position: int, size: int) -> bytes:
        if position >= self._size:
            return b""
        # Opened each time, as a topic can have more partitions than a process may have files.
        with self.path.open("rb") as file:
            file.seek(position)
            return file.read(min(size, self._size - position))


def cursors(recording: Recording, kind: Kind, number: int) -> list[Cursor]:
    """One for each partition of an output that has, or may have lost, log partition `number`'s messages."""
    outputs = recording.index.outputs[kind]
    # Both topics place a tenant by one hash, modulo their counts of partitions.
    common = gcd(len(outputs), len(recording.index.logs))
    return [
        Cursor(
            recording.output_file(kind, partition, number),
            output.sizes.get(number, 0),
            {gap.sizes.get(number, 0) for gap in output.gaps},
        )
        for partition, output in enumerate(outputs)
        if number in output.sizes or (output.gaps and (partition - number) % common == 0)
    ]
