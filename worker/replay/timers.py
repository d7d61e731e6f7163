"""When a replay's timers fire: on each tenant's own event time, so that no tenant moves another's."""

import numpy as np

from worker.numeric import Array, kernel

_FEWEST, _MOST = 100, 4096


@kernel
def tick_rows(times: Array, first: int, every: int, longest: int) -> Array:
    """The rows of one tenant's ordered `times`, from `first` on, before which the timers fire.

    They fire on the first row of a period of `every`. A tick soon after another would find little to do, so
    periods are skipped until a thirtieth more rows have come or `longest` has passed.
    """
    rows, count, last = np.empty(len(times), np.int64), 0, 0
    for row in range(max(first, 1), len(times)):
        enough = row - last >= min(max(row // 30, _FEWEST), _MOST) or times[row] - times[last] >= longest
        if enough and times[row] // every > times[row - 1] // every:
            rows[count] = last = row
            count += 1
    return rows[:count].copy()
