"""How long reports take, learned while they are still arriving."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from worker.calibration.bounds import effective_size
from worker.numeric import Array

_BINS = 240
_HEAD = 24
"""The first bins count as one in the tail's fit, as quick reports say little about slow ones."""
_MEDIANS = np.log(np.geomspace(0.03, 20, 80))[:, None, None]
_SPREADS = np.geomspace(0.05, 1.5, 16)[None, :, None]
"""The lognormals that the tail may follow. Medians are in units of the span that has been seen."""
_DEPENDENCE = 2.0
"""Reports come in bunches, so this many count as one in the bounds."""
_LEAST, _LEAP = 0.02, 0.1


@dataclass(frozen=True)
class DelayCurve:
    """The share of reports that are in by each age: a row's exposure.

    No report can be seen with a delay longer than its transaction's age. The chain ladder allows for that up
    to the oldest age. What lies between there and the longest possible delay is taken from a lognormal.
    """

    ages: Array
    reported: Array
    seen: tuple[float, float, float]
    """The share in by the last of `ages`, with its 95% bounds."""
    reports: int

    @classmethod
    def fit(cls, delay: Array, age: Array, weight: Array, longest: float) -> Self:
        """From each report's delay, and how old its transaction is now. The oldest must be over 0."""
        span = min(float(age.max()), longest)
        came = np.ceil(delay * (_BINS / span) - 1e-6).clip(1, _BINS).astype(np.int64) - 1
        open_for = (age * (_BINS / span) + 1e-6).clip(0, _BINS).astype(np.int64)
        whole = came < open_for  # its bin is over for transactions of its age
        came, open_for, weight = came[whole], open_for[whole], weight[whole]
        arrivals, closings = np.bincount(came, weight, _BINS), np.bincount(open_for, weight, _BINS + 1)
        # Of the reports that are in by a bin's end, and could have been seen in it, those from before it.
        able = np.cumsum(arrivals) - np.cumsum(closings)[:-1]
        earlier = 1 - arrivals / np.maximum(able, 1e-9 * weight.sum() or 1)
        ladder = np.append(np.cumprod(earlier.clip(0, 1)[::-1])[::-1], 1)
        seen = (1.0, 1.0, 1.0)
        if span < longest:
            count = effective_size(weight) / _DEPENDENCE / (weight.sum() or 1)
            seen = _share_seen(arrivals * count, closings * count, longest / span)
        return cls(np.linspace(0, span, _BINS + 1), ladder * seen[0], seen, len(delay))

    def __call__(self, age: Array) -> Array:
        return np.asarray(np.interp(age, self.ages, self.reported))

    def exposure(self, age: Array) -> Array:
        """The curve, but 0 where it says too little: near its start, and where it leaps within a bin."""
        share, leaps = self(age), np.append(np.diff(self.reported) > _LEAP, False)
        return np.where((share < _LEAST) | leaps[np.searchsorted(self.ages[1:], age)], 0, share)


def _share_seen(arrivals: Array, closings: Array, longest: float) -> tuple[float, float, float]:
    """The posterior median and bounds of the share of reports in by 1, if all are in by `longest`."""
    from scipy.special import log_ndtr

    ends = np.append(np.arange(_HEAD, _BINS + 1) / _BINS, longest)
    logs = log_ndtr((np.log(ends) - _MEDIANS) / _SPREADS)
    by_end, at_longest = logs[..., :-1], logs[..., -1]
    within = by_end + np.log(np.maximum(-np.expm1(-np.diff(by_end, prepend=-np.inf)), 1e-12))
    # A report of a transaction younger than the head says nothing of the tail.
    head = arrivals[:_HEAD].sum() - closings[:_HEAD].sum()
    likelihood = (within * np.append(head, arrivals[_HEAD:])).sum(-1) - (by_end * closings[_HEAD:]).sum(-1)
    posterior = np.exp(likelihood - likelihood.max())
    # What the lognormal puts past the deadline may never come, or may all come just before it.
    middle, low, high = (
        np.exp(
            np.quantile(by_end[..., -1] - lost * at_longest, share, weights=posterior, method="inverted_cdf")
        )
        for lost, share in ((0.5, 0.5), (0, 0.025), (1, 0.975))
    )
    return float(middle), float(low), float(high)


def silent_share(exposure: Array, probability: Array) -> Array:
    """How much of an unproductive row an unreported one is worth, so that both classes count by exposure."""
    return np.asarray(exposure * (1 - probability) / np.maximum(1 - exposure * probability, 1e-12))
