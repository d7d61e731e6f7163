"""The columns that probably hold a required field, by their names. These are only ever suggested."""

import re
from collections.abc import Iterable

_DATES = (
    r"(transaction|trans|txn|tx|payment|purchase|event|created|order)_?(date_?)?(time|timestamp|at|ts)",
    r"(date_?time|timestamp|ts|created)(_utc)?",
    r"((transaction|trans|txn|tx|payment|purchase|order)_?)?(date|dt)|day|datum",
    r"(?!.*(birth|expir|open|update)).*(date|datum|time|_at$).*|step",
)
_CLOCK = r"((transaction|trans|txn|tx)_?)?(time|clock|hour)|time_of_day"
_PATTERNS = {
    "account": (
        r"(account|acct|card|cc|customer|client|user|payer|sender)_?(id|no|num|number|#1)?",
        r"(?!.*(type|name|date|present|age|balance)).*(account|acct|card|customer|user|payer|sender|iban).*",
        r"name_?orig|pan|from|source|card_?holder.*",
    ),
    "amount": (
        r"((transaction|trans|txn|tx)_?)?(amount|amt|value)",
        r".*(amount|amt|betrag|montant).*",
        r"gross|total|price|sum",
    ),
    "debit": (r"(debits?|withdrawals?|(paid|money)_?out)(?![a-z]).*",),
    "credit": (r"(credits?|deposits?|(paid|money)_?in)(?![a-z]).*",),
    "id": (r"(transaction|trans|txn|tx|payment)_?(id|ref|reference)|ref|reference",),
    "productive": (r"(is_?)?(fraud|chargeback|disputed)|label|outcome",),
}


def columns_for(field: str, spelled: dict[str, str]) -> dict[str, list[str]]:
    """The fields to map in this one's place, if any are likely. `spelled` has each column by its spelling.

    >>> columns_for("amount", {"paid_out": "Paid out", "paid_in": "Paid in"})
    {'debit': ['Paid out'], 'credit': ['Paid in']}
    """

    def first(patterns: Iterable[str], but: Iterable[str] = ()) -> list[str]:
        named = (
            column
            for pattern in patterns
            for name, column in spelled.items()
            if re.fullmatch(pattern, name.rpartition(".")[2]) and column not in but
        )
        return list(named)[:1]

    if field == "time":
        parts = first(["year"]) + first(["month"]) + first(["day"])
        day = parts if len(parts) == 3 else first(_DATES[2:3])
        clock = first([_CLOCK], but=day)
        found = {field: day + clock if day and (clock or len(day) > 1) else first(_DATES)}
    elif field == "amount" and first(_PATTERNS["debit"]) and first(_PATTERNS["credit"]):
        found = {side: first(_PATTERNS[side]) for side in ("debit", "credit")}
    else:
        found = {field: first(_PATTERNS.get(field, ()))}
    return found if all(found.values()) else {}
