"""What a worker tells its operators: logs, metrics and probes."""
