"""How a column is read can depend on all its cells. So the pieces of one file must choose alike."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from worker.tables.columns import TableError

Answer = TypeVar("Answer", bound=Hashable)
Choices = dict[tuple[str, str], Hashable]
"""By column and question."""
_made: ContextVar[Choices] = ContextVar("choices")


@contextmanager
def agreeing_with(earlier: Choices) -> Iterator[None]:
    """Within it, `chosen` adds to these choices and holds to them."""
    token = _made.set(earlier)
    try:
        yield
    finally:
        _made.reset(token)


def chosen(column: str, question: str, answer: Answer) -> Answer:
    """The answer, unless another piece gave another. The file is then read whole."""
    if _made.get({}).setdefault((column, question), answer) != answer:
        raise TableError(f"the pieces differ on the {question} of {column}")
    return answer
