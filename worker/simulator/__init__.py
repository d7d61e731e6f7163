"""A simulated stream with known fraud, for the demo and for tests. No real payment is behind it."""

from worker.simulator.stream import PATTERNS, TRANSFER_PATTERNS, simulate

__all__ = ["PATTERNS", "TRANSFER_PATTERNS", "simulate"]
