"""Scores to probabilities: fit them, measure them, and say how sure they are. Everything takes weights."""

from worker.calibration.bounds import clopper_pearson, effective_size
from worker.calibration.conformal import AdaptiveConformalSets, ConformalSets
from worker.calibration.fitting import Calibration, Reader, calibrate
from worker.calibration.isotonic import isotonic_regression
from worker.calibration.measures import (
    RARE_EDGES,
    Bin,
    brier_score,
    expected_calibration_error,
    max_calibration_error,
    reliability,
)
from worker.calibration.monitor import CalibrationMonitor
from worker.calibration.refusal import CalibrationError, Refusal
from worker.calibration.temperature import TemperatureScaling

__all__ = [
    "RARE_EDGES",
    "AdaptiveConformalSets",
    "Bin",
    "Calibration",
    "CalibrationError",
    "CalibrationMonitor",
    "ConformalSets",
    "Reader",
    "Refusal",
    "TemperatureScaling",
    "brier_score",
    "calibrate",
    "clopper_pearson",
    "effective_size",
    "expected_calibration_error",
    "isotonic_regression",
    "max_calibration_error",
    "reliability",
]
