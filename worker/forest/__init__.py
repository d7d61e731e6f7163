"""A streaming anomaly detector: arrays in, scores out."""

from worker.forest.forest import Forest

__all__ = ["Forest"]
