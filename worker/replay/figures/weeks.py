"""A backtest's figures week by week."""

from typing import Any

import numpy as np

from worker.replay.figures.measured import Rows, ratio
from worker.settings.duration import DAY

_EPOCH_WEEKDAY = 3


def weeks(rows: Rows) -> list[dict[str, Any]]:
    """Those that have rows. A week begins on Monday, in UTC."""
    if not len(rows):
        return []
    number = (rows.time // DAY + _EPOCH_WEEKDAY) // 7
    first = int(number.min())
    week, given = number - first, ~np.isnan(rows.probability)
    counts = np.bincount(week)
    productive, alerts, caught, actual = (
        np.bincount(week[marked], minlength=len(counts))
        for marked in (rows.productive, rows.alert, rows.alert & rows.productive, rows.productive & given)
    )
    predicted = np.bincount(week, np.nan_to_num(rows.probability))
    return [
        {
            "monday": str(np.datetime64(7 * (first + at) - _EPOCH_WEEKDAY, "D")),
            "rows": int(counts[at]),
            "productive": int(productive[at]),
            "alerts": int(alerts[at]),
            "caught": int(caught[at]),
            "recall": ratio(caught[at], productive[at]),
            "precision": ratio(caught[at], alerts[at]),
            "predicted_over_actual": ratio(predicted[at], actual[at]),
        }
        for at in np.flatnonzero(counts).tolist()
    ]
