"""What goes wrong: input that is not valid, and evidence that is not enough."""

from worker.errors import OddsmithError

MIN_ROWS = 20
MIN_CLASS = 5


class CalibrationError(OddsmithError, ValueError):
    """An argument is not valid."""


class Refusal(OddsmithError, ValueError):
    """No honest probability can be given. `cause` is a stable name, and `detail` says what is missing."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause, self.detail = cause, detail

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


def require_floors(rows: int, productive: int) -> None:
    """Refuse a sample on which any fit would be noise or a constant."""
    if rows < MIN_ROWS:
        raise Refusal("too_few", f"{rows} usable judgments, and a fit needs {MIN_ROWS}")
    if min(productive, rows - productive) < MIN_CLASS:
        counts = f"{productive} productive and {rows - productive} unproductive judgments"
        raise Refusal("one_class", f"{counts}, and a fit needs {MIN_CLASS} of each")
