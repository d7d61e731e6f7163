"""The root of every error that a user can act on."""

from collections.abc import Mapping
from importlib import import_module
from types import ModuleType


class OddsmithError(Exception):
    """Its message names the cause and what to do, so commands print it without a traceback."""


class MappingError(OddsmithError):
    """`likely` has, for each field that was not found, the arguments that would probably find it."""

    def __init__(self, message: str, likely: Mapping[str, list[str]] | None = None) -> None:
        super().__init__(message)
        self.likely = likely


def require(module: str, extra: str) -> ModuleType:
    """A library that comes with one of oddsmith's extras."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise OddsmithError(f"{error.name} is not installed; run: pip install 'oddsmith[{extra}]'") from None
