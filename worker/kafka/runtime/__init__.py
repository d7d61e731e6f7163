"""The running worker: the Faust app, and a task for each partition that it owns."""
