"""What a tenant lets go of, so that it stays within its horizon and its ceiling."""

from worker.engine.state.aggregates import Aggregates
from worker.engine.state.clock import Clock
from worker.engine.state.decision_store import DecisionStore
from worker.settings.engine import MemorySettings


def sweep(
    limits: MemorySettings, clock: Clock, aggregates: Aggregates, decisions: DecisionStore, waiting: int
) -> None:
    """Expire what is old and, past the ceiling, come down to three quarters of it. `waiting` is in bytes."""
    full = aggregates.nbytes + decisions.nbytes + waiting > limits.ceiling
    if not full and clock.now - clock.swept_at < min(limits.horizon, limits.idle) // 8:
        return
    clock.note_sweep()
    aggregates.expire(clock.now - limits.idle)
    most = len(decisions)
    if full:
        room = 3 * limits.ceiling // 4 - waiting
        # Entities and decisions have half each, and either may take what the other leaves.
        entity_room = max(room // 2, room - decisions.nbytes)
        if aggregates.nbytes > entity_room:
            aggregates.shrink(entity_room)
        most = (room - aggregates.nbytes) // decisions.row_bytes
    decisions.trim(clock.now - limits.horizon, most, limits.duplicates)
