"""From features to the forest's coordinates, by a table that a model carries with it."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from worker.features.feature import Feature
from worker.numeric import Array, inner
from worker.numeric.portable import log

AxisTable = tuple[tuple[str, int, float, float, float], ...]
"""For each feature that the forest sees, its column's name and its Axis."""


def axis_table(features: Sequence[Feature], columns: Sequence[str]) -> AxisTable:
    named = zip(columns, (feature.axis for feature in features), strict=True)
    return tuple((name, a.number, float(a.start), float(a.full), float(a.reach)) for name, a in named if a)


class Axes:
    """A table of axes, for rows that have these columns."""

    def __init__(self, table: AxisTable, columns: Sequence[str]) -> None:
        self.count = 1 + max(row[1] for row in table)
        self._rows = np.array(
            [
                (columns.index(column), number, start, reach / log(full / start), reach)
                for column, number, start, full, reach in table
            ]
        )

    def coordinates(self, values: Array) -> Array:
        """The forest's (rows, axes) points."""
        points = np.zeros((len(values), self.count))
        _project(values, self._rows, points)
        return points

    def attribute(self, values: Array, credit: Array) -> Array:
        """Credit given to the axes, passed on to the features whose coordinates those were."""
        passed = np.zeros(values.shape)
        _attribute(values, self._rows, credit, passed)
        return passed


shared_axes = cache(Axes)


@inner
def _coordinate(values: Array, axis: Array) -> float:
    """`axis` is a column, an axis's number, and the start, slope and reach on it."""
    value = values[int(axis[0])]
    return float(min(log(value / axis[2]) * axis[3], axis[4])) if value > axis[2] else 0.0


@inner
def _project(values: Array, axes: Array, points: Array) -> None:
    for row in range(len(values)):
        for axis in axes:
            points[row, int(axis[1])] = max(points[row, int(axis[1])], _coordinate(values[row], axis))


@inner
def _attribute(values: Array, axes: Array, credit: Array, passed: Array) -> None:
    for row in range(len(values)):
        for number in range(credit.shape[1]):
            highest, column = -1.0, 0
            for axis in axes:
                if axis[1] == number and _coordinate(values[row], axis) > highest:
                    highest, column = _coordinate(values[row], axis), int(axis[0])
            passed[row, column] = credit[row, number]
