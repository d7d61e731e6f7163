"""oddsmith: calibrated fraud probabilities for a stream of transactions."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from worker.scorer.scorer import RejectedError, Scorer

__all__ = ["RejectedError", "Scorer"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `oddsmith --help` does not wait for numba.
    if name not in __all__:
        raise AttributeError(f"module 'worker' has no attribute {name!r}")
    from worker.scorer import scorer

    return getattr(scorer, name)
