"""A map from score to probability, and its identity."""

import hashlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from worker.numeric import Array

Method = Literal["isotonic", "platt", "logit"]
METHODS: tuple[Method, ...] = get_args(Method)

LOGIT_MARGIN = 1e-6
"""How far from 0 and 1 the worker holds a ranking, which has six places, before its logit is taken."""

Limits = tuple[float, float]
SIX_PLACES: Limits = (LOGIT_MARGIN, 1 - LOGIT_MARGIN)


def sigmoid(x: Array) -> Array:
    probability: Array = 1 / (1 + np.exp(-np.maximum(x, -700)))
    return probability


def widest_limits(scores: Array) -> Limits:
    """Limits that keep all these scores apart. They are narrow only where 0 or 1 itself must be fitted."""
    inside = scores[(scores > 0) & (scores < 1)]
    low = min(inside.min(initial=1) / 2, SIX_PLACES[0]) if scores.min() == 0 else 0
    high = max((1 + inside.max(initial=0)) / 2, SIX_PLACES[1]) if scores.max() == 1 else 1
    return max(float(low), math.nextafter(0, 1)), min(float(high), math.nextafter(1, 0))


def logit(p: Array, limits: Limits = SIX_PLACES) -> Array:
    held = np.clip(p, *limits)
    log_odds: Array = np.log(held / (1 - held))
    return log_odds


@dataclass(frozen=True)
class Curve:
    """Lines between knots for `isotonic`; else a sigmoid of the score (`platt`) or of its logit (`logit`)."""

    method: Method
    scores: tuple[float, ...] = ()
    probabilities: tuple[float, ...] = ()
    slope: float = 0.0
    intercept: float = 0.0
    limits: Limits = SIX_PLACES
    """What a score is held within before its logit is taken."""

    def __call__(self, score: Array) -> Array:
        if self.method == "isotonic":
            return np.asarray(np.interp(score, self.scores, self.probabilities))
        x = logit(score, self.limits) if self.method == "logit" else score
        return sigmoid(self.slope * x + self.intercept)


def digest(words: Sequence[str], numbers: Iterable[float]) -> str:
    """SHA-256 of each word and a newline, then each number as a big-endian double."""
    text = "".join(f"{word}\n" for word in words).encode()
    return hashlib.sha256(text + (np.fromiter(numbers, np.float64) + 0.0).astype(">f8").tobytes()).hexdigest()
