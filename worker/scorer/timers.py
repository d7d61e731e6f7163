"""When timers fire without a worker: on each tenant's own event time, so that no tenant moves another's."""

import numpy as np

from worker.numeric import Array, inner
from worker.settings import EngineSettings
from worker.wire.batch import Batch

_FEWEST, _MOST = 100, 4096
_SEEN, _SEEN_TIME, _FIRED, _FIRED_TIME, _FIRST, _EVERY = range(6)


class Timers:
    """They fire on a tenant's first row in a period of `calibration.every`, once it has warmed up.

    A tick soon after another would find little to do, so periods are skipped until a thirtieth more rows have
    come or `longest` has passed.
    """

    def __init__(self, longest: int) -> None:
        self.longest = longest
        self.tenants: dict[str, list[int]] = {}
        """The count and time of each one's latest row, and of the row at which they last fired."""

    def advance(self, batch: Batch, settings: EngineSettings) -> Array:
        """Count these rows, and give those before which the timers fire."""
        states = np.empty((len(batch.tenants), 6), np.int64)
        for state, name in zip(states, batch.tenants, strict=True):
            own = settings.of(name) if name in settings.tenants else settings
            state[:] = *self.tenants.get(name, (0, 0, 0, 0)), own.forest.window, own.calibration.every
        fires = np.zeros(len(batch), bool)
        _advance(batch.rows, states, self.longest, fires)
        self.tenants.update(zip(batch.tenants, states[:, :_FIRST].tolist(), strict=True))
        return np.flatnonzero(fires)


@inner
def _advance(rows: Array, states: Array, longest: int, fires: Array) -> None:
    for i, row in enumerate(rows):
        state = states[row.tenant]
        seen, every = state[_SEEN], state[_EVERY]
        enough = seen - state[_FIRED] >= min(max(seen // 30, _FEWEST), _MOST)
        ripe = seen >= state[_FIRST] and (enough or row.time - state[_FIRED_TIME] >= longest)
        fires[i] = ripe and row.time // every > state[_SEEN_TIME] // every
        if fires[i] or not seen:
            state[_FIRED], state[_FIRED_TIME] = seen, row.time
        state[_SEEN], state[_SEEN_TIME] = seen + 1, row.time
