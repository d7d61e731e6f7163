"""What a feature is: its name and unit, its place on the forest's axes, and when it is worth citing."""

from math import inf
from typing import NamedTuple

AXES = 4
SIZE, SIZE_FOR_ACCOUNT, SETTING, CONDUCT = range(AXES)


class Axis(NamedTuple):
    """A feature's coordinate on one of the forest's axes.

    It rises with the value's logarithm, from 0 at `start` to `reach` at `full`. Unusually small is no risk.
    """

    number: int
    start: float = 1
    full: float = 32
    reach: float = 1


class Cite(NamedTuple):
    """When a feature may be a cause. Those of one `fact` pool their credit, and one speaks for all."""

    fact: str = ""
    above: float = inf
    below: float = -inf
    """Values between these are ordinary."""
    sentence: str = ""
    """In place of the feature's own. `{usual}` stands for the value that it is compared with."""
    unless: str = ""
    """A feature that says it better, whenever that is unusual too."""
    sign: bool = False
    """Of a known pattern, so that a reviewer is told of it even if the model hardly needed it."""
    ordinary: str = ""
    """What to say if the value is ordinary, and yet the ranker leans mostly on it."""


class Feature(NamedTuple):
    name: str
    unit: str
    neutral: float
    """The value of an unremarkable transaction; NaN where there is no such value."""
    pattern: str
    sentence: str
    """What a reviewer is told, with `{}` for the value."""
    absent: str = ""
    """What a reviewer is told when there is no value."""
    axis: Axis | None = None
    cite: Cite = Cite()
