"""Messages in and out, and the source of `schemas/`."""
