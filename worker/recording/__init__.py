"""A deployment's log and outputs, kept in a folder."""
