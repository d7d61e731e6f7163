"""What an unused column probably is, by its name and its cells. These are suggestions, and decide nothing."""

import re
from collections.abc import Collection
from contextlib import suppress

import polars as pl

from worker.numeric import Array
from worker.settings.engine import SignalKind
from worker.settings.input import InputSettings
from worker.tables import amounts, dates
from worker.tables.columns import TableError, spelling
from worker.tables.reading import with_usual_words
from worker.wire.batch import PRODUCTIVE, UNJUDGED
from worker.wire.times import BAD_TIME
from worker.wire.validation import Coded, label_codes

_CELLS = 1000
_MOST = 0.9
_FIELDS = {
    "id": r"(transaction|trans|txn|tx|payment)_?(id|ref|reference|num|number)|ref|reference",
    "counterparty": r"(counterparty|merchant|payee|beneficiary|recipient|receiver|terminal)(_?(id|name))?",
    "device": r"device_?(id|fingerprint)",
    "category": r"mcc|merchant_?category(_?code)?",
    "currency": r"ccy|currency_?code",
}
_LABEL = (
    r"(is_?)?(fraud|fraudulent|laundering|chargeback|disputed|productive)(_?(flag|label))?|label|class|target"
)
_CODE = r"(.*[_.])?(id|code|zip|postcode|bin|mcc|phone|number|no|type)"
_MOMENT = r"(.*[_.])?(at|on|date|time|timestamp|ts|since|created)"
_EPOCHS = r"^\d{8,19}(\.\d+)?$"


def field_for(column: str, absent: Collection[str]) -> str | None:
    """The field of the contract that has no column, and that this one is named like."""
    return next((name for name in absent if re.fullmatch(_FIELDS.get(name, "$."), spelling(column))), None)


def is_label(column: pl.Series, settings: InputSettings) -> bool:
    return bool(re.fullmatch(_LABEL, spelling(column.name)) and (_codes(column, settings) != UNJUDGED).all())


def productive(column: pl.Series, settings: InputSettings) -> Array:
    found: Array = _codes(column, settings) == PRODUCTIVE
    return found


def _codes(column: pl.Series, settings: InputSettings) -> Array:
    return label_codes(Coded.of(column.to_list()), with_usual_words(settings))


def kind_of(column: pl.Series) -> SignalKind:
    """Of a column of text that has some.

    >>> [kind_of(pl.Series("x", [text])) for text in ("1,5", "007", "10.0.0.1", "14 March 2026")]
    ['number', 'key', 'key', 'time']
    """
    name, cells = spelling(column.name), column.drop_nulls().head(_CELLS)
    if re.fullmatch(_MOMENT, name) and cells.str.contains(_EPOCHS).all():
        return "time"
    # Three capitals would pass for a currency, and leading zeros are a code's.
    if not cells.str.contains(r"^0\d+$|[A-Z]{3}").any():
        for settings in InputSettings(decimal_mark="point"), InputSettings(decimal_mark="comma"):
            if amounts.read(cells, settings, point_is_usual=True)[1].mean() <= 1 - _MOST:
                return "key" if re.fullmatch(_CODE, name) else "number"
    if cells.cast(pl.Float64, strict=False).count() == 0:
        for settings in InputSettings(date_order="dmy"), InputSettings(date_order="mdy"):
            with suppress(TableError):
                if (dates.read(cells, settings) > BAD_TIME).mean() >= _MOST:
                    return "time"
    return "key"
