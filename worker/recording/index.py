"""`recording.json`: what a recording holds. Bytes that it does not count are not part of the recording."""

from typing import Any, Literal

from msgspec import Struct

FORMAT = 1

Kind = Literal["decisions", "reviews", "fits", "rejected"]
CHECKED: tuple[Kind, ...] = ("decisions", "reviews", "fits")
"""The outputs that the log alone determines. Intake also writes to `rejected`."""
KINDS: tuple[Kind, ...] = (*CHECKED, "rejected")


class Gap(Struct):
    """Offsets from `start` up to `stop` expired before they were recorded."""

    start: int
    stop: int
    sizes: dict[int, int] = {}
    """For an output, where in each of its files they would have been."""


class Checkpoint(Struct, frozen=True, order=True):
    start: int
    """The log offset from which a restore reads."""
    engine: int
    whole: int
    """The first offset whose outputs it gives in full."""


class Log(Struct):
    """One partition of the log."""

    stop: int = 0
    """The next offset to record."""
    applied: int = 0
    """All that earlier entries published is recorded. Later entries' outputs may be, or may be to come."""
    size: int = 0
    transactions: int = 0
    gaps: list[Gap] = []
    versions: dict[int, int] = {}
    """The engine version that applied the entries from each of these offsets on."""
    checkpoints: list[Checkpoint] = []
    upgrades: list[int] = []
    """Offsets at which an engine took over an older one's state. Only a checkpoint gives the state there."""
    skips: list[int] = []
    """Offsets of the entries that an operator skipped."""


class Output(Struct):
    """One partition of an output topic. It has a file for each log partition whose tenants it holds."""

    stop: int = 0
    sizes: dict[int, int] = {}
    gaps: list[Gap] = []


class Index(Struct):
    version: int
    deployment: str
    """A digest of the secret."""
    logs: list[Log]
    outputs: dict[Kind, list[Output]]
    settings: list[dict[str, Any]] = []
    """Each of the engine settings that the log has had."""
