"""A map from score to probability, and its identity."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from worker.numeric import Array

Method = Literal["isotonic", "platt", "logit"]
METHODS: tuple[Method, ...] = get_args(Method)

LOGIT_MARGIN = 1e-6
"""How far from 0 and 1 a score is held before its logit is taken."""


def sigmoid(x: Array) -> Array:
    probability: Array = 1 / (1 + np.exp(-np.maximum(x, -700)))
    return probability


def logit(p: Array, margin: float = LOGIT_MARGIN) -> Array:
    held = np.clip(p, margin, 1 - margin)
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

    def __call__(self, score: Array) -> Array:
        if self.method == "isotonic":
            return np.asarray(np.interp(score, self.scores, self.probabilities))
        return sigmoid(self.slope * (logit(score) if self.method == "logit" else score) + self.intercept)


def digest(words: Sequence[str], numbers: Iterable[float]) -> str:
    """SHA-256 of each word and a newline, then each number as a big-endian double."""
    text = "".join(f"{word}\n" for word in words).encode()
    return hashlib.sha256(text + (np.fromiter(numbers, np.float64) + 0.0).astype(">f8").tobytes()).hexdigest()
