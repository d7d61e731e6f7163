"""oddsmith: calibrated fraud probabilities for a stream of transactions."""
