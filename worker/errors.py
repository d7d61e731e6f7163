"""The root of every error that a user can act on."""


class OddsmithError(Exception):
    """Its message names the cause and what to do, so commands print it without a traceback."""
