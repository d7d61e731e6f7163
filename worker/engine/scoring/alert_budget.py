"""Which decisions go to reviewers: alerts within the budget, and a keyed sample below the line."""

from typing import Any

import numpy as np

from worker.engine.state.layouts import BY_FOREST, BY_RANKING, NO_ALERT
from worker.engine.state.part import Part
from worker.numeric import Array, inner
from worker.numeric.hashing import uniform
from worker.numeric.portable import exp, log
from worker.settings.engine import ReviewSettings

_BINS = 512
_REFRESH = 250
_MEMORY = 20_000
"""The line is drawn from about this many latest decisions."""
_SPAN = 50_000
_SLACK = 0.07
"""Alerts stay this share of a span's budget from their due, so any span is within twice that."""
_GAIN = 2.0
"""At the end of the slack, the alert rate is e to this power above or below the budget."""
_EVEN, _CROWDED = 0.6, 0.4
"""These parts of the sample are spread evenly, and crowd just under the line."""
_LEADS = 0.25
"""Up to this part of the sample follows leads instead, taken from the crowded part."""

_FOREST, _RANKER = range(2)

_STATE = np.dtype(
    [
        ("seen", "<i8"),
        ("alerts", "<i8"),
        ("credit", "<f8"),  # alerts due less alerts raised
        ("leads", "<f8"),  # a decayed count of leads under the line
        ("mass", "<f4", (2, _BINS)),  # decayed histograms of scores and of rankings
        ("above", "<f4", (2, _BINS + 1)),  # from them, the share at or above each bin's lower edge
    ]
)


class AlertBudget(Part):
    """Holds alerts to a share of the stream.

    A histogram says how near the top a decision is, and a running credit moves the line so that neither
    ties nor drift nor a new ranker can carry the realised share away.
    """

    saved = ("record",)

    def __init__(self) -> None:
        self.record = np.zeros(0, _STATE)
        """Empty until it is first used, so that a tenant that never warms up stays small."""

    @property
    def share(self) -> float | None:
        """The share of scored live transactions that have been alerts."""
        seen, alerts = (int(self.record[name].sum()) for name in ("seen", "alerts"))
        return alerts / seen if seen else None

    def select(
        self,
        leads: Array,
        decisions: Array,
        rows: Array,
        review: ReviewSettings,
        ranked: bool,
        live: bool,
        salt: Any,
    ) -> int:
        """Set `alert`, `sampled` and `propensity`, and count the alerts. History only moves the line."""
        self._open()
        explore = review.explore if ranked else -1.0
        return _select(leads, decisions, rows, self.record, review.share, review.sample, explore, live, salt)

    def redraw(self, scores: Array | None, rankings: Array | None) -> None:
        """Draw the line afresh from a new forest's view of the latest decisions, or a new ranker's."""
        self._open()
        for lane, values in ((_FOREST, scores), (_RANKER, rankings)):
            if values is not None:
                bins = np.minimum(values * _BINS, _BINS - 1).astype(np.int64)
                self.record["mass"][0, lane] = np.bincount(bins, minlength=_BINS)
        _refresh(self.record["mass"][0], self.record["above"][0], 1.0)

    def _open(self) -> None:
        self.changed = True
        if not len(self.record):
            self.record = np.zeros(1, _STATE)


@inner
def _refresh(mass: Array, above: Array, keep: float) -> None:
    for lane in range(2):
        total = 0.0
        for cell in range(_BINS - 1, -1, -1):
            total += mass[lane, cell]
            above[lane, cell] = total
            mass[lane, cell] *= keep * (mass[lane, cell] > 1e-6)
        for cell in range(_BINS if total else 0):
            above[lane, cell] /= total


@inner
def _place(mass: Array, above: Array, value: float) -> float:
    """Count a value, and give the share of recent ones above it: 1 while there are none."""
    cell = min(int(value * _BINS), _BINS - 1)
    mass[cell] += 1
    return float(above[cell] + (above[cell + 1] - above[cell]) * (value * _BINS - cell)) if above[0] else 1.0


@inner
def _alert(state: Any, share: float, place: float, strangeness: float, explore: float) -> int:
    """Whether, and why, a decision this near the top is an alert."""
    state.seen += 1
    slack = max(_SLACK * share * min(state.seen, _SPAN), 1.0)
    state.credit = max(min(state.credit + share, slack + 1), -slack)
    line = share * exp(_GAIN * state.credit / slack)
    on_top, strange = place < (1 - explore) * line, strangeness < explore * line
    owed, affordable = state.credit >= slack or share == 1, state.credit >= 1 - slack
    if share == 0 or not (owed or (affordable and (on_top or strange))):
        return NO_ALERT
    state.credit -= 1
    state.alerts += 1
    return BY_FOREST if strange and not on_top else BY_RANKING


@inner
def _propensity(state: Any, share: float, sample: float, place: float, lead: bool) -> float:
    """The chance of a review under the line. Its mean there is about `sample`."""
    state.leads = state.leads * (1 - 1 / _MEMORY) * (state.leads > 1e-6) + lead
    lead_share = state.leads / min(state.seen, _MEMORY)
    for_leads = min(_LEADS * sample, lead_share)
    knee = max(share, 0.002)
    crowding = 1 / ((max(place - share, 0.0) + knee) * log(1 + 1 / knee))
    chance = _EVEN * sample + (_CROWDED * sample - for_leads) * crowding
    return float(min(chance + for_leads / lead_share if lead else chance, 1.0)) if sample < 1 else 1.0


@inner
def _select(
    leads: Array,
    decisions: Array,
    rows: Array,
    states: Array,
    share: float,
    sample: float,
    explore: float,
    live: bool,
    salt: Any,
) -> int:
    """`explore` is negative while no ranker is in force."""
    state = states[0]
    before = state.alerts
    for i, decision in enumerate(decisions):
        place = strangeness = _place(state.mass[_FOREST], state.above[_FOREST], decision.score)
        if explore >= 0:
            place = _place(state.mass[_RANKER], state.above[_RANKER], decision.ranking)
        if decision.sequence % (10 if live and state.seen < _REFRESH else _REFRESH) == 0:
            _refresh(state.mass, state.above, 1 - _REFRESH / _MEMORY)
        if live:
            decision.alert, decision.propensity = (
                _alert(state, share, place, strangeness, max(explore, 0.0)),
                1,
            )
            if not decision.alert:
                decision.propensity = _propensity(state, share, sample, place, leads[i])
                decision.sampled = uniform(rows[i].key, salt) < decision.propensity
    return int(state.alerts - before)
