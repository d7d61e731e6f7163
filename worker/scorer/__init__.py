"""The engine in one process, with its own timers and refits."""
