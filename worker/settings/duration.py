"""Spans of time. Everywhere in oddsmith a time or a span is a whole number of microseconds."""

import re
from typing import Self

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = 2**62
"""Later than any time."""

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1000}
_LONGEST = 36_500 * DAY


class Duration(int):
    """Microseconds, written like `2s`, `15m` or `7d`.

    >>> str(Duration.parse("1.5h"))
    '90m'
    """

    @classmethod
    def parse(cls, text: object) -> Self:
        match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?)\s*(ms|[dhms])", str(text).strip())
        if match is None:
            raise ValueError(f"{text!r} is not a duration; write it like 2s, 15m, 12h or 7d")
        span = round(float(match[1]) * _UNITS[match[2]] / 1000) * 1000
        if span > _LONGEST:
            raise ValueError(f"{text!r} is longer than 100 years")
        return cls(span)

    @property
    def seconds(self) -> float:
        return self / SECOND

    def __str__(self) -> str:
        unit = next((unit for unit, span in _UNITS.items() if self % span == 0), "ms")
        return f"{self // _UNITS[unit]}{unit}"
