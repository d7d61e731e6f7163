"""Talking to brokers: connections, fetches, record batches and transactions."""
