"""What a team would build instead: LightGBM on every column and the usual aggregates, retrained each week.

A row's features come from earlier rows alone, and no label is used until it is a week old.
"""

from collections.abc import Iterator

import lightgbm
import numpy as np
import polars as pl

from worker.settings.duration import DAY

DELAY = RETRAIN_EVERY = 7 * DAY

_SPANS = (1, 7, 28)
_NOT_INPUTS = ("fraud", "pattern", "id", "time")
_PARTIES = ("account", "counterparty")
_MOST_CATEGORIES = 100
_NEGATIVES = 30_000
_LEAST_OF_A_CLASS = 5
_TREES = 200
_PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.06,
    "num_leaves": 31,
    "max_bin": 127,
    "feature_fraction": 0.6,
    "lambda_l2": 10,
    # Without a limit, the first steps from a rare class's base rate overshoot.
    "max_delta_step": 2,
    "num_threads": 1,
    "force_col_wise": True,
    "deterministic": True,
    "verbosity": -1,
}

Columns = Iterator[np.ndarray]


def scores(frame: pl.DataFrame, transfers: bool, judged: np.ndarray | None = None) -> np.ndarray:
    """Each row's probability of fraud, or NaN before the first model. `frame` is one tenant's, in time order.

    With `transfers`, counterparties are accounts too. Only the labels of `judged` rows are used, if given.
    """
    judged = np.ones(len(frame), bool) if judged is None else np.asarray(judged, bool)
    time, fraud = frame["time"].dt.epoch("us").to_numpy(), frame["fraud"].to_numpy() & judged
    features = _Features(frame, time, fraud, judged)
    table = np.stack([column.astype(np.float32) for column in features.columns(transfers)], axis=1)
    categorical = list(range(len(features.categories)))

    found, random = np.full(len(frame), np.nan), np.random.default_rng(0)
    for now in range(time[0] // DAY * DAY + RETRAIN_EVERY, time[-1] + 1, RETRAIN_EVERY):
        known, start, stop = np.searchsorted(time, [now - DELAY, now, now + RETRAIN_EVERY])
        frauds, honest = np.flatnonzero(fraud[:known]), np.flatnonzero((judged & ~fraud)[:known])
        if start == stop or min(len(frauds), len(honest)) < _LEAST_OF_A_CLASS:
            continue
        kept, chance = _sample(found[honest], random)
        rows = np.concatenate([frauds, honest[kept]])
        weight = np.concatenate([np.ones(len(frauds)), 1 / chance])
        training = lightgbm.Dataset(table[rows], fraud[rows], weight=weight, categorical_feature=categorical)
        model = lightgbm.train(_PARAMETERS, training, _TREES)
        found[start:stop] = model.predict(table[start:stop], num_threads=1)
    return found


def _sample(scored: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Which honest rows to train on, and the chance of each. Those that scored high teach the most."""
    interest = np.sqrt(np.nan_to_num(scored)) + 1e-9
    share = (1 / len(scored) + interest / interest.sum()) / 2
    chance = np.minimum(_NEGATIVES * share, 1) if len(scored) > _NEGATIVES else np.ones(len(scored))
    kept = np.flatnonzero(random.random(len(scored)) < chance)
    return kept, chance[kept]


class _History:
    """For each row, the earlier rows whose `filed` key is its `asked` key."""

    def __init__(self, filed: np.ndarray, asked: np.ndarray, at: np.ndarray | None = None) -> None:
        """A row counts from the row after `at`, which is its own place unless given."""
        rows = np.arange(len(filed))
        places = filed * (len(rows) + 1) + (rows if at is None else at)
        self._order = np.argsort(places)
        self._places = places[self._order]
        # Searches in order are many times faster.
        self._asking = np.argsort(asked, kind="stable")
        self._bases = asked[self._asking] * (len(rows) + 1)
        self.first, self.now = self.before(np.zeros_like(rows)), self.before(rows)

    def before(self, row: np.ndarray) -> np.ndarray:
        """A bound for `total`: where the key's rows from `row` onwards begin."""
        bounds = np.empty_like(row)
        bounds[self._asking] = np.searchsorted(self._places, self._bases + row[self._asking])
        return bounds

    def total(self, values: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        sums = np.concatenate([[0], np.cumsum(values[self._order])])
        return sums[stop] - sums[start]

    def last(self, values: np.ndarray) -> np.ndarray:
        return np.where(self.now > self.first, values[self._order[self.now - 1]], np.nan)

    def last_of(self, chosen: np.ndarray, values: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """The value of the key's last `chosen` row before the bound."""
        places = np.where(chosen[self._order], np.arange(len(chosen)), -1)
        place = np.maximum.accumulate(np.concatenate([[-1], places]))[stop]
        return np.where(place >= self.first, values[self._order[place]], np.nan)


class _Features:
    def __init__(self, frame: pl.DataFrame, time: np.ndarray, fraud: np.ndarray, judged: np.ndarray) -> None:
        self.frame, self.time, self.fraud, self.judged = frame, time, fraud, judged
        self.inputs = frame.drop(_NOT_INPUTS, strict=False)
        self.amount = frame["amount"].abs().to_numpy()
        texts = self.inputs.select(pl.selectors.string(include_categorical=True))
        self.keys = {column.name: _codes(column) for column in texts}
        self.categories = [name for name, codes in self.keys.items() if codes.max() < _MOST_CATEGORIES]
        self.starts = [self._ago(days * DAY) for days in _SPANS]
        self.label_starts = [self._ago(DELAY + days * DAY) for days in _SPANS]
        self.labelled = self._ago(DELAY)

    def columns(self, transfers: bool) -> Columns:
        """The categories come first."""
        yield from (self.keys[name] for name in self.categories)
        yield self.time % DAY / DAY * 24
        yield self.frame["time"].dt.weekday().to_numpy()
        account = self.keys["account"]
        own = _History(account, account)
        for column in self.inputs.select(pl.selectors.numeric() | pl.selectors.boolean()):
            values = column.cast(pl.Float64).to_numpy()
            given = ~np.isnan(values)
            usual = _ratio(*(own.total(v, own.first, own.now) for v in (np.where(given, values, 0), given)))
            yield from (values, _ratio(values, usual), _ratio(own.last(values), usual))
        for column in self.inputs.select(pl.selectors.datetime()):
            yield self.time - column.dt.epoch("us").to_numpy()
        for name, key in self.keys.items():
            history = own if name == "account" else _History(key, key)
            yield from self._fraud_rates(history)
            if name in _PARTIES:
                yield from self._activity(history)
            if name != "account":
                yield from self._familiarity(key, own)
            if name not in (*_PARTIES, *self.categories):
                yield self._distinct(key, account, key, _SPANS[-1])
        if transfers:
            yield from self._flows()

    def _ago(self, span: int) -> np.ndarray:
        """For each row, the first that is less than `span` older."""
        return np.searchsorted(self.time, self.time - span, side="right")

    def _activity(self, history: _History) -> Columns:
        yield self.time - history.last(self.time)
        for start in map(history.before, self.starts):
            count = history.now - start
            mean = _ratio(history.total(self.amount, start, history.now), count)
            yield from (count, mean, _ratio(self.amount, mean))

    def _fraud_rates(self, history: _History) -> Columns:
        stop = history.before(self.labelled)
        for start in (*map(history.before, self.label_starts), history.first):
            yield _ratio(history.total(self.fraud, start, stop), history.total(self.judged, start, stop))
        yield history.total(self.fraud, history.before(self.label_starts[-1]), stop)
        for verdict in self.fraud, self.judged & ~self.fraud:
            yield self.time - history.last_of(verdict, self.time, stop)

    def _familiarity(self, key: np.ndarray, own: _History) -> Columns:
        """How often the account has had this value."""
        pair = _pairs(self.keys["account"], key)
        history = _History(pair, pair)
        yield history.now - history.first
        yield _ratio(history.now - history.first, own.now - own.first)

    def _distinct(self, filed: np.ndarray, peer: np.ndarray, asked: np.ndarray, days: int) -> np.ndarray:
        """Peers within the span. A row stands for its peer until it is too old, or the pair meets again."""
        rows = pl.DataFrame({"pair": _pairs(filed, peer)}).with_row_index()
        again = rows.select(pl.col("index").shift(-1).over("pair").fill_null(len(rows))).to_series()
        expiry = np.searchsorted(self.time, self.time + days * DAY) - 1
        begun, ended = _History(filed, asked), _History(filed, asked, np.minimum(again.to_numpy(), expiry))
        return (begun.now - begun.first) - (ended.now - ended.first)

    def _flows(self) -> Columns:
        payer, payee = np.split(_codes(pl.concat([self.frame[name].cast(pl.String) for name in _PARTIES])), 2)
        for party in payer, payee:
            received, sent = _History(payee, party), _History(payer, party)
            for start in self.starts:
                inflow, outflow = (h.total(self.amount, h.before(start), h.now) for h in (received, sent))
                yield from (inflow, outflow, _ratio(self.amount, inflow), _ratio(outflow, inflow))
            yield _ratio(self.amount, received.last(self.amount))
            for days in _SPANS[1:]:
                yield self._distinct(payee, payer, party, days)
                yield self._distinct(payer, payee, party, days)
            # The role that the party has in this payment is covered with the other keys.
            other_role = received if party is payer else sent
            yield from self._activity(other_role)
            yield from self._fraud_rates(other_role)
        there, back = np.split(_pairs(np.concatenate([payer, payee]), np.concatenate([payee, payer])), 2)
        returned = _History(there, back)
        yield from (returned.now - returned.first, self.time - returned.last(self.time))


def _codes(column: pl.Series) -> np.ndarray:
    """Numbered in order of appearance, so that later rows change no earlier code."""
    text = column.cast(pl.String).fill_null("")
    values = text.unique(maintain_order=True)
    return text.replace_strict(values, np.arange(len(values))).to_numpy()


def _pairs(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.unique(one * (other.max() + 1) + other, return_inverse=True)[1]


def _ratio(value: np.ndarray, base: np.ndarray) -> np.ndarray:
    return np.divide(value, base, out=np.full(len(value), np.nan), where=base != 0)
