"""Snapshots in the state topic: writing them, and recovering an engine from them."""
