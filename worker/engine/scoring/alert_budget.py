"""Which decisions go to reviewers: alerts within the budget, and a keyed sample below the line."""

from typing import Any

import numpy as np

from worker.engine.scoring import capacity, histograms
from worker.engine.scoring.histograms import BINS
from worker.engine.state.layouts import BY_CERTAINTY, BY_FOREST, BY_LOSS, BY_RANKING, FLAGGED, NO_ALERT
from worker.engine.state.part import Part
from worker.features.built_in import built_in_of
from worker.numeric import Array, inner
from worker.numeric.hashing import uniform
from worker.numeric.portable import exp, log
from worker.settings.engine import ReviewSettings

_REFRESH = 250
_MEMORY, _LONGEST_MEMORY = 20_000, 2_000_000
"""The line is drawn from about this many latest decisions: under a capacity, from two days', within these."""
_LEAST_LOSS, _MOST_LOSS = 1e-7, 1e4
"""In average amounts."""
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
        ("turned_away", "<i8"),
        ("credit", "<f8"),  # alerts due less alerts raised
        ("leads", "<f8"),  # a decayed count of leads under the line
        ("mass", "<f4", (2, BINS)),  # decayed histograms of scores and of rankings
        ("above", "<f4", (2, BINS + 1)),  # from them, the share at or above each bin's lower edge
    ]
)


_LOSSES = np.dtype([("mass", "<f4", BINS), ("above", "<f4", BINS + 1)])
_NO_DAYS, _NO_LOSSES = np.zeros(0, capacity.CAPACITY), np.zeros(0, _LOSSES)


class AlertBudget(Part):
    """Holds alerts to a share of the stream, or reviews to a day's capacity.

    A histogram says how near the top a decision is. Under a share, a running credit moves the line so that
    neither ties nor drift nor a new ranker can carry the realised share away.
    """

    saved = ("record", "days", "losses")

    def __init__(self) -> None:
        self.record = np.zeros(0, _STATE)
        self.days, self.losses = _NO_DAYS, _NO_LOSSES
        """Each is empty until it is used, so that a tenant that never warms up stays small."""

    @property
    def share(self) -> float | None:
        """The share of scored live transactions, flagged ones apart, that have been alerts."""
        seen, alerts = (sum(self.record[name].tolist()) for name in ("seen", "alerts"))
        return alerts / seen if seen else None

    @property
    def turned_away(self) -> int:
        """Transactions of a certain probability that found no room in their day."""
        return sum(self.record["turned_away"].tolist())

    def select(
        self,
        decisions: Array,
        rows: Array,
        events: Array,
        values: Array,
        leads: Array,
        review: ReviewSettings,
        ranked: bool,
        live: bool,
        salt: Any,
    ) -> bool:
        """Set `alert`, `sampled` and `propensity`, and say if any is an alert. History only moves the line.

        `rows` are the decisions as remembered, and `values` their features. A flagged one is left as it is.
        """
        self._open()
        self.days, self.losses = _if(review.per_day, self.days), _if(review.order == "loss", self.losses)
        explore = review.explore if ranked else -1.0
        rules = review.share, review.sample, explore, review.certain, review.per_day or 0
        return _select(
            decisions, rows, events, values, leads, self.record, self.days, self.losses, *rules, live, salt
        )

    def redraw(self, scores: Array | None, rankings: Array | None) -> None:
        """Draw the line afresh from a new forest's view of the latest decisions, or a new ranker's."""
        self._open()
        mass, above = self.record["mass"][0], self.record["above"][0]
        for lane, values in ((_FOREST, scores), (_RANKER, rankings)):
            if values is not None:
                mass[lane] = histograms.counted(values)
            histograms.refresh(mass[lane], above[lane], 1.0)

    def ranking_at(self, place: float, ranked: bool) -> float:
        """The ranking that has about this share of recent ones above it."""
        above = self.record["above"][0, _RANKER if ranked else _FOREST]
        return float(np.interp(-place, -above, np.linspace(0, 1, BINS + 1)))

    def _open(self) -> None:
        self.changed = True
        if not len(self.record):
            self.record = np.zeros(1, _STATE)


def _if(wanted: object, record: Array) -> Array:
    """One record while it is wanted, and none otherwise."""
    return record if len(record) == bool(wanted) else np.zeros(int(bool(wanted)), record.dtype)


@inner
def _line(state: Any, share: float) -> float:
    """Earn a transaction's credit. Gives the share at the top to alert on: 0 in debt, and over 1 if owed."""
    slack = max(_SLACK * share * min(state.seen, _SPAN), 1.0)
    state.credit = max(min(state.credit + share, slack + 1), -slack)
    if share == 0 or share == 1 or state.credit >= slack:
        return np.inf if share else 0.0
    return share * exp(_GAIN * state.credit / slack) if state.credit >= 1 - slack else 0.0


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
def _by_loss(losses: Any, probability: float, size: float) -> float:
    """Count an expected loss, and give its place. NaN while there is none to go by."""
    if np.isnan(probability):
        return np.nan
    height = log(min(max(probability * size, _LEAST_LOSS), _MOST_LOSS) / _LEAST_LOSS) / log(
        _MOST_LOSS / _LEAST_LOSS
    )
    place = histograms.place(losses.mass, losses.above, height)
    return place if losses.above[0] else np.nan


@inner
def _refresh(state: Any, days: Array, losses: Array) -> None:
    memory = min(max(2 * days[0].usual, _MEMORY), _LONGEST_MEMORY) if len(days) else _MEMORY
    for lane in _FOREST, _RANKER:
        histograms.refresh(state.mass[lane], state.above[lane], 1 - _REFRESH / memory)
    for own in losses:
        histograms.refresh(own.mass, own.above, 1 - _REFRESH / memory)


@inner
def _select(
    decisions: Array,
    rows: Array,
    events: Array,
    values: Array,
    leads: Array,
    states: Array,
    days: Array,
    losses: Array,
    share: float,
    sample: float,
    explore: float,
    certain: float,
    per_day: int,
    live: bool,
    salt: Any,
) -> bool:
    """`explore` is negative while no ranker is in force. `days` and `losses` are empty unless in use."""
    state, alerts, strange_part = states[0], False, max(explore, 0.0)
    for i, decision in enumerate(decisions):
        on_top, ranking, strangeness, place = BY_RANKING, 1.0, 1.0, 1.0
        if decision.alert != FLAGGED:
            place = ranking = strangeness = histograms.place(
                state.mass[_FOREST], state.above[_FOREST], decision.score
            )
            if explore >= 0:
                place = ranking = histograms.place(
                    state.mass[_RANKER], state.above[_RANKER], decision.ranking
                )
            if len(losses):
                loss = _by_loss(losses[0], decision.probability, built_in_of(values, i).amount_over_tenant)
                on_top, place = (BY_RANKING, ranking) if np.isnan(loss) else (BY_LOSS, loss)
        if decision.sequence % (10 if live and state.seen < _REFRESH else _REFRESH) == 0:
            _refresh(state, days, losses)
        if decision.alert == FLAGGED:
            alerts = True
            continue
        coming, gone = capacity.count(days[0], rows[i].time) if len(days) else (0.0, 0.0)
        if not live:
            continue

        state.seen += 1
        sure, usual_line, rate, ahead = decision.probability >= np.float32(certain), share, sample, False
        if len(days):
            left = capacity.room(days[0], per_day, events[i].time)
            line, rate, ahead = capacity.pace(
                days[0], per_day, sample / max(share + sample, 1e-12), left, coming, gone
            )
            usual_line, rows[i].no_room = min(line, 1.0), left <= 0
        else:
            line = _line(state, share)
        decision.place, decision.line, decision.propensity = place, (1 - strange_part) * line, 1
        if place < (1 - strange_part) * line:
            decision.alert = on_top
        elif strangeness < strange_part * line:
            decision.alert = BY_FOREST
        elif sure and not len(days):
            decision.alert = BY_CERTAINTY
        else:
            chance = _propensity(state, usual_line, rate, min(place, ranking), leads[i])
            # When everything is near the top at once, the crowded part would take the whole day's room.
            decision.propensity = 0 if rows[i].no_room else min(chance, _EVEN * rate) if ahead else chance
            decision.sampled = uniform(rows[i].key, salt) < decision.propensity
            state.turned_away += sure and not decision.sampled

        raised = decision.alert != NO_ALERT
        state.alerts, alerts = state.alerts + raised, alerts or raised
        if not len(days):
            state.credit -= raised and decision.alert != BY_CERTAINTY
        elif raised or decision.sampled:
            capacity.use(days[0], events[i].time, raised)
    return alerts
