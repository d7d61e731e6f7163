"""Which decisions keep their features when there is no room for all, and with what chance."""

import numpy as np

from worker.numeric import Array, inner
from worker.numeric.hashing import uniform
from worker.wire.batch import PRODUCTIVE, UNJUDGED

_ASKED, _PRODUCTIVE, _PENDING, _SETTLED = range(4)
_SHARES = {True: (0.2, 0.2, 0.45, 0.15), False: (0.7, 0.2, 0.08, 0.02)}
"""Of the room, for each of those kinds: where reports come unasked, and where they do not."""
_THINNING = np.uint64(1)


def thin(rows: Array, most: int, mature_before: int, reports: bool) -> Array:
    """A mask of at most `most` of these REMEMBERED records. Their `kept` is lowered to match."""
    kinds, (priority, worth) = np.empty(len(rows), np.uint8), np.empty((2, len(rows)), np.float32)
    _prioritise(rows, mature_before, kinds, priority, worth)
    rooms = shared(most, [int(np.count_nonzero(kinds == kind)) for kind in range(4)], _SHARES[reports])
    bars = np.array([priority_bar(priority[kinds == kind], room) for kind, room in enumerate(rooms)])
    mask = np.empty(len(rows), bool)
    _survive(rows, bars, kinds, priority, worth, mask)
    return mask


def shared(room: int, wants: list[int], shares: tuple[float, ...]) -> list[int]:
    """Each gets its share of the room, and what one does not want goes to the others.

    >>> shared(100, [10, 500, 500], (0.5, 0.25, 0.25))
    [10, 45, 45]
    """
    given, left = [0] * len(wants), sorted(range(len(wants)), key=lambda each: wants[each] / shares[each])
    for place, each in enumerate(left):
        part = shares[each] / sum(shares[other] for other in left[place:])
        given[each] = min(wants[each], max(int(room * part), 0))
        room -= given[each]
    return given


def priority_bar(priority: Array, most: int) -> np.float32:
    """Priority sampling: a row's priority is its draw over its worth, and at most `most` are under this bar.

    A row's chance of that is its worth times the bar.
    """
    return np.float32(np.partition(priority, most)[most] if len(priority) > most else np.inf)


@inner
def _prioritise(rows: Array, mature_before: int, kinds: Array, priority: Array, worth: Array) -> None:
    for i, row in enumerate(rows):
        pending = row.label == UNJUDGED and row.time >= mature_before
        if row.label == PRODUCTIVE and not row.sampled:
            kinds[i], worth[i] = _PRODUCTIVE, 1 if row.alert else 4
        elif (row.alert or row.sampled) and (pending or row.label != UNJUDGED):
            kinds[i], worth[i] = _ASKED, 1 if row.alert else 8
        else:
            # The likelier a row is to be productive, the more its features may come to teach.
            chance = (0.25 if row.alert else 0.0) if np.isnan(row.probability) else row.probability
            kinds[i], worth[i] = _PENDING if pending else _SETTLED, 1 + 20 * np.sqrt(chance)
        priority[i] = uniform(row.key, _THINNING) / worth[i]


@inner
def _survive(rows: Array, bars: Array, kinds: Array, priority: Array, worth: Array, mask: Array) -> None:
    for i, row in enumerate(rows):
        # A row keeps its draw, so surviving several thinnings has the chance of surviving the hardest.
        row.kept, mask[i] = min(row.kept, bars[kinds[i]] * worth[i]), priority[i] < bars[kinds[i]]
