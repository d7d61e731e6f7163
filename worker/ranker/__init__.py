"""Small boosted trees that learn a ranking from judgments: arrays in, arrays out."""

from worker.ranker.quality import average_precision, precision_recall, surely_better
from worker.ranker.ranker import Ranker

__all__ = ["Ranker", "average_precision", "precision_recall", "surely_better"]
