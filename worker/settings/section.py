"""What all groups of settings share."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec

from worker.settings.duration import Duration


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the settings file."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        # Not strict, because variables and --set give every value as text.
        return msgspec.convert(values, cls, strict=False, dec_hook=lambda _, text: Duration.parse(text))

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, Any] = msgspec.to_builtins(self, enc_hook=str, order="deterministic")
        return values

    def require_positive(self, *names: str) -> None:
        for name in names:
            if getattr(self, name) <= 0:
                raise ValueError(f"{name} must be more than 0")


def merge(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables combined, with `over` winning."""
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {prefix + key: value}
    return flat
