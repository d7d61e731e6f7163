"""A frozen copy of what one tenant knows, for a refit to work on."""

from dataclasses import dataclass

from worker.numeric import Array
from worker.settings import TenantSettings


@dataclass(frozen=True)
class Evidence:
    tenant: str
    shape: str
    settings: TenantSettings
    offset: int
    """The log offset after which it was frozen."""
    rows: Array
    """REMEMBERED records of the live shape, oldest first: those requested, covered or judged.

    Plentiful kinds are thinned, and `kept` includes that, so each row stands for `1 / kept` like it.
    """
    covered: Array
    """For each row, whether the tenant learns its outcome without being asked."""
    features: Array
    """For each row, the ranker's inputs at decision time, packed."""
    clock: int
    last_judgment: int
    """The time of the newest judgment applied."""
    silent_before: int
    """A covered decision older than this and still unjudged counts as unproductive."""
    first_unjudged: int
    """The time of the oldest covered decision with no judgment, before thinning; past the clock if none."""
    state: bytes
    """What the last refit handed on; empty at first."""
    ranker: bytes | None
    judged: int
    contested: int
    unseen: int
    """These four are as in Refit."""
