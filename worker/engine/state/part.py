"""What every piece of a tenant's state does for itself."""

from typing import Any, ClassVar

import numpy as np

from worker.numeric.records import conformed


class Part:
    """Only a part's own methods change it, or hand its arrays to a kernel, and they set `changed`."""

    saved: ClassVar[tuple[str, ...]] = ()
    """The attributes that go in a snapshot. One that an old snapshot lacks keeps its first value."""
    changed = True
    """Whether the last snapshot is out of date."""

    @property
    def nbytes(self) -> int:
        """What counts against the tenant's ceiling: all that grows with the stream."""
        return 0

    def state(self) -> dict[str, Any]:
        """Plain values and arrays, not copied."""
        return {name: getattr(self, name) for name in self.saved}

    def restore(self, state: dict[str, Any]) -> None:
        for name in state.keys() & self.saved:
            own, stored = getattr(self, name), state[name]
            setattr(self, name, conformed(stored, own.dtype) if isinstance(own, np.ndarray) else stored)
