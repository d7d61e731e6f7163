"""A column of labels: words for true and false, or the dates of disputes."""

import numpy as np
import polars as pl

from worker.numeric import Array
from worker.settings.duration import DAY
from worker.settings.input import InputSettings
from worker.tables import dates
from worker.tables.columns import TableError
from worker.wire.batch import PRODUCTIVE, UNJUDGED, UNKNOWABLE, UNPRODUCTIVE
from worker.wire.times import NO_TIME
from worker.wire.validation import Coded, label_codes

_SOON_AFTER = (-2 * DAY, 5 * 365 * DAY)
"""When a dispute can be, from its transaction. A case's number may read as an epoch, but seldom as this."""


def read(column: Coded, numbers: Array, made_at: Array, settings: InputSettings) -> tuple[Array, Array]:
    """A label code a row, UNJUDGED where the cell is empty, and the time of each label that is a date."""
    codes, times = label_codes(column, settings), np.full(len(numbers), NO_TIME)
    if len(unknown := np.flatnonzero(codes == UNJUDGED)):
        cells = pl.Series("the label", list(map(str, column.values))).gather(column.codes[unknown])
        if cells.str.contains(r"\d.*\d.*\d.*\d").all():
            times[unknown] = dates.read_other(cells, settings)
        earliest, latest = (made_at[unknown] + span for span in _SOON_AFTER)
        doubted = cells.str.contains(r"^[\d.]+$").to_numpy() & (
            (times[unknown] < earliest) | (times[unknown] > latest)
        )
        if len(unread := np.flatnonzero((times[unknown] < 0) | doubted)):
            raise TableError(
                f"row {numbers[unknown[unread[0]]]} has the label {cells[int(unread[0])]!r}; say what it "
                "means with --set input.true_words=WORD,WORD and --set input.false_words=WORD,WORD"
            )
        codes[unknown] = PRODUCTIVE
    codes[codes == UNKNOWABLE] = UNJUDGED
    return codes, times


def with_blanks_settled(codes: Array) -> Array:
    """Where only the productive rows are marked, an empty cell means unproductive."""
    if (codes == PRODUCTIVE).any() and not (codes == UNPRODUCTIVE).any():
        return np.where(codes == UNJUDGED, UNPRODUCTIVE, codes).astype(codes.dtype)
    return codes
