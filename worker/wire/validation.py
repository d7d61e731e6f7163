"""The checks that turn columns, read from messages or from a file, into a batch."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from worker.numeric import Array, inner
from worker.settings.input import InputSettings, as_word
from worker.wire import faults as limits
from worker.wire.batch import (
    JUDGMENT,
    PRODUCTIVE,
    TRANSACTION,
    UNJUDGED,
    UNKNOWABLE,
    UNPRODUCTIVE,
    Batch,
    Origin,
)
from worker.wire.faults import Fault, Faults, missing, not_finite, too_large_a_number
from worker.wire.json_column import JsonColumn
from worker.wire.times import BAD_TIME, EARLY_NUMBER, NO_TIME

OBJECTS = ("signals", "carry")

_EARLIEST, _LATEST = (
    np.datetime64(str(year), "us").astype(np.int64) for year in (limits.YEARS[0], limits.YEARS[1] + 1)
)
_QUOTE, _N = b'"n'
_DIGITS_TO_ZERO, _TOO_MANY_DIGITS = bytes.maketrans(b"123456789", b"0" * 9), b"0" * 309
_encode = msgspec.json.Encoder().encode

# The ISO 4217 currencies whose minor unit is not a hundredth.
_DECIMALS = {
    code: decimals
    for decimals, codes in {
        0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
        3: "BHD IQD JOD KWD LYD OMR TND",
        4: "CLF UYW",
    }.items()
    for code in codes.split()
}


class Coded(NamedTuple):
    """A column of few values: row `i` has `values[codes[i]]`."""

    values: list[Any]
    codes: Array

    @classmethod
    def of(cls, column: Sequence[Hashable]) -> Self:
        if len(values := dict.fromkeys(column)) == 1:
            return cls.constant(column[0], len(column))
        index = {value: code for code, value in enumerate(values)}
        return cls(list(index), np.fromiter(map(index.__getitem__, column), np.intp, len(column)))

    @classmethod
    def constant(cls, value: Any, count: int) -> Self:
        return cls([value], np.zeros(count, np.intp))

    def each(self, function: Callable[[Any], Any], dtype: Any = bool) -> Array:
        """The function's result for every row, at one call a value."""
        result: Array = np.fromiter(map(function, self.values), dtype, len(self.values))[self.codes]
        return result

    def map(self, function: Callable[[Any], Hashable]) -> "Coded":
        if len(self.values) == 1:
            return Coded([function(self.values[0])], self.codes)
        merged = Coded.of([function(value) for value in self.values])
        return Coded(merged.values, merged.codes[self.codes])


@dataclass
class Draft:
    """Rows as they were read. A field that is left out is absent throughout."""

    count: int
    faults: Faults = field(default_factory=Faults)
    coded: dict[str, Coded] = field(default_factory=dict)
    """`tenant`, `currency`, `source`, and `productive` and `flagged` as JSON values."""
    numbers: dict[str, Array] = field(default_factory=dict)
    """Amounts and `weight`, NaN where absent; times in microseconds, NO_TIME, BAD_TIME or EARLY_NUMBER."""
    texts: dict[str, JsonColumn] = field(default_factory=dict)
    """The other identifiers, and the OBJECTS."""
    written_times: dict[str, list[Any]] = field(default_factory=dict)
    """The JSON values that each time was read from."""

    def check(self, settings: InputSettings, offsets: Sequence[int] | Array, origin: Origin) -> Batch:
        """The good rows. The others are added to `faults`."""
        judgments = "productive" in self.coded
        if allowed := settings.allowed(judgments):
            self._filter(allowed)
        rows = np.zeros(self.count, JUDGMENT if judgments else TRANSACTION)
        tenant = self._tenant(settings.tenant)
        rows["tenant"], rows["offset"] = tenant.codes, offsets
        if settings.account:
            self.texts["account"] = JsonColumn.of([settings.account]).take(np.zeros(self.count, np.intp))
        required = ("id",) if judgments else ("id", "account")
        texts = {name: self._text(name, lines, name in required) for name, lines in self.texts.items()}
        for name in required:
            if name not in texts:
                self.faults.add(np.ones(self.count, bool), missing(name))
        rows["time"] = self._time("time", required=True)
        if judgments:
            rows["label"] = self._label(settings)
            rows["weight"], rows["outcome"] = self._weight(), self._outcome()
            if "transaction_time" in self.numbers:
                rows["made_at"] = self._time("transaction_time", required=False)
        else:
            currency = self._names("currency").map(lambda name: name and (name.strip().upper() or None))
            self._limit_names("currency", currency)
            if any(currency.values):
                texts["currency"] = JsonColumn.of(currency.values).take(currency.codes)
            rows["amount"] = self._amount(settings, currency)
            if "flagged" in self.coded and (flagged := self._flagged(settings)).any():
                texts["flagged"] = JsonColumn.of([None, True]).take(flagged.view(np.uint8))

        batch = Batch(tenant.values, [origin], rows, texts)
        if not self.faults.by_row:
            return batch
        refused = list(self.faults.by_row)
        names = [None if _too_long(name) else name for name in tenant.values]
        for row, code in zip(refused, tenant.codes[refused].tolist(), strict=True):
            if names[code]:
                self.faults.tenants[row] = names[code]
        return batch.take(self.faults.kept(self.count))

    def _filter(self, allowed: dict[str, set[str]]) -> None:
        """A row that is passed over need not be a good one. One that lacks the field is rejected."""
        found = self.texts.pop("filter").values()
        by_row = self.faults.by_row
        by_row |= {row: limits.FILTERED for row, fault in by_row.items() if fault is limits.TOMBSTONE}
        for place, words in allowed.items():
            for row, value in enumerate(own[place] for own in found):
                if value is None:
                    by_row.setdefault(row, missing(f"filter.{place}"))
                elif as_word(value) not in words:
                    by_row[row] = limits.FILTERED

    def _names(self, name: str) -> Coded:
        """A coded column as strings, with None for absent and empty alike."""
        column = self.coded.get(name) or Coded.constant(None, self.count)
        return column.map(lambda value: None if value is None else str(value) or None)

    def _limit_names(self, name: str, column: Coded) -> None:
        if any(map(_too_long, column.values)):
            self.faults.add(column.each(_too_long), _overlong(name, limits.IDENTIFIER_BYTES))

    def _tenant(self, constant: str | None) -> Coded:
        tenant = Coded.constant(constant, self.count) if constant else self._names("tenant")
        if None in tenant.values:
            self.faults.add(tenant.codes == tenant.values.index(None), missing("tenant"))
        self._limit_names("tenant", tenant)
        return tenant

    def _text(self, name: str, lines: JsonColumn, required: bool) -> JsonColumn:
        if name not in OBJECTS and _are_plain(lines.array, lines.bounds, required, name == "id"):
            return lines
        starts, sizes = lines.bounds[:-1], lines.bounds[1:] - lines.bounds[:-1] - 1
        if name in OBJECTS:
            self.faults.add(sizes > limits.OBJECT_BYTES, _overlong(name, limits.OBJECT_BYTES))
            if name == "signals":
                self._limit_signals(lines, sizes)
            return lines
        first = lines.initials
        quoted = first == _QUOTE
        sizes -= 2 * quoted
        self.faults.add(sizes > limits.IDENTIFIER_BYTES, _overlong(name, limits.IDENTIFIER_BYTES))
        if required:
            self.faults.add((sizes == 0) | (first == _N), missing(name))
        elif not sizes.all():
            with_null = JsonColumn.split(lines.data + b"null\n")
            return with_null.take(np.where(sizes == 0, self.count, np.arange(self.count)))
        if name == "id" and not quoted.all():
            edges = np.column_stack((starts, lines.bounds[1:] - 1))[~quoted]
            return JsonColumn.split(np.insert(lines.array, edges.ravel(), _QUOTE).tobytes())
        return lines

    def _limit_signals(self, lines: JsonColumn, sizes: Array) -> None:
        """JSON allows an integer that no float can hold, and signals are read as floats."""
        if sizes.max(initial=0) > len(_TOO_MANY_DIGITS) and _TOO_MANY_DIGITS in (
            masked := lines.data.translate(_DIGITS_TO_ZERO)
        ):
            huge = np.array([_TOO_MANY_DIGITS in line for line in masked.splitlines()])
            self.faults.add(huge, too_large_a_number("signals"))

    def _time(self, name: str, required: bool) -> Array:
        time = (
            self.numbers[name] if required else np.where(self.numbers[name] == NO_TIME, 0, self.numbers[name])
        )
        outside = (time < _EARLIEST) | (time >= _LATEST)
        if outside.any():
            self.faults.add(time == NO_TIME, missing(name))
            unread = f"{name} is neither RFC 3339, like 2026-03-01T09:30:00Z, nor an epoch number"
            self.faults.add(time == BAD_TIME, Fault("bad_value", name, unread))
            early = f"{name} is a number that would be in the 1970s; if it is meant, set input.epoch_unit"
            self.faults.add(time == EARLY_NUMBER, Fault("bad_value", name, early))
            years = "{} is outside the years {} to {}".format(name, *limits.YEARS)
            self.faults.add(outside, Fault("out_of_range", name, years))
        return time

    def _amount(self, settings: InputSettings, currency: Coded) -> Array:
        amount = self.numbers["amount"] if "amount" in self.numbers else self._net()
        if settings.minor_units:
            decimals = _DECIMALS | {code.upper(): places for code, places in settings.decimals.items()}
            amount = amount / currency.each(lambda code: 10 ** decimals.get(code, 2), float)
        within = np.abs(amount) <= limits.AMOUNT
        if not within.all():
            self.faults.add(np.isnan(amount), missing("amount"))
            self.faults.add(np.isinf(amount), not_finite("amount"))
            self.faults.add(~within, Fault("out_of_range", "amount", f"amount is beyond ±{limits.AMOUNT:g}"))
        return amount + 0.0  # -0.0 would make a resent row look like another

    def _net(self) -> Array:
        """The debit less the credit. Either may be empty."""
        debit, credit = (self.numbers.get(side, np.full(self.count, np.nan)) for side in ("debit", "credit"))
        with np.errstate(invalid="ignore", over="ignore"):
            return np.where(np.isnan(debit), -credit, debit - np.where(np.isnan(credit), 0, credit))

    def _label(self, settings: InputSettings) -> Array:
        productive = self.coded["productive"]
        self.faults.add(productive.each(lambda value: value == []), missing("productive"))
        labels = label_codes(productive, settings)
        self.faults.add(labels == UNJUDGED, _not_a_truth("productive"))
        return labels

    def _flagged(self, settings: InputSettings) -> Array:
        flags = label_codes(self.coded["flagged"], settings)
        self.faults.add(flags == UNJUDGED, _not_a_truth("flagged"))
        flagged: Array = flags == PRODUCTIVE
        return flagged

    def _weight(self) -> Array:
        given = self.numbers.get("weight", np.ones(self.count))
        weight = np.where(np.isnan(given), 1.0, given)
        allowed = weight.clip(*limits.WEIGHTS)
        span = "weight is outside {:g} to {:g}".format(*limits.WEIGHTS)
        self.faults.add(weight != allowed, Fault("out_of_range", "weight", span))
        return allowed

    def _outcome(self) -> Array:
        source = self._names("source").map(lambda name: (name or "review").casefold())
        unknown = source.each(lambda name: name not in ("review", "outcome"))
        self.faults.add(unknown, Fault("bad_value", "source", "source is neither review nor outcome"))
        return source.each(lambda name: name == "outcome")


def label_codes(column: Coded, settings: InputSettings) -> Array:
    """A label code a row: UNKNOWABLE for null, and UNJUDGED for what is no word for true or false."""
    words = {word.casefold(): UNPRODUCTIVE for word in settings.false_words}
    words |= {word.casefold(): PRODUCTIVE for word in settings.true_words}

    def code(value: Any) -> int:
        if value is None:
            return UNKNOWABLE
        meaning = UNJUDGED if not isinstance(value, bool) else PRODUCTIVE if value else UNPRODUCTIVE
        return words.get(str(value).strip().casefold(), meaning)

    return column.each(code, np.uint8)


def _not_a_truth(name: str) -> Fault:
    return Fault(
        "bad_value",
        name,
        f"{name} is not true, false, null or a word of input.true_words or input.false_words",
    )


@inner
def _are_plain(data: Array, bounds: Array, required: bool, strings: bool) -> bool:
    """Whether these identifiers need neither a fault nor mending, as is nearly always so."""
    for row in range(len(bounds) - 1):
        first, size = data[bounds[row]], bounds[row + 1] - bounds[row] - 1
        unusual = size == 2 if first == _QUOTE else strings or (required and first == _N)
        if unusual or size > limits.IDENTIFIER_BYTES:
            return False
    return True


def _too_long(name: str | None) -> bool:
    return len(_encode(name)) - 2 > limits.IDENTIFIER_BYTES


def _overlong(name: str, limit: int) -> Fault:
    return Fault("too_long", name, f"{name} is longer than {limit} bytes")
