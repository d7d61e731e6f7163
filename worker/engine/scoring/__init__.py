"""A transaction's way from a batch to its decision."""
