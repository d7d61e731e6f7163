"""A JSON Schema for each message of the contract. `python -m worker.wire.schemas schemas` writes them."""

import sys
from pathlib import Path

import msgspec

from worker.wire.contract import Judgment, Transaction
from worker.wire.fit import Fit
from worker.wire.outgoing import Decision, Rejected, Review

MESSAGES = (Transaction, Judgment, Decision, Review, Fit, Rejected)


def files() -> dict[str, bytes]:
    """Each schema's text under its file's name."""
    return {f"{message.__name__.lower()}.json": _text(message) for message in MESSAGES}


def _text(message: type) -> bytes:
    parts = msgspec.json.schema(message)["$defs"]
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **parts.pop(message.__name__)}
    return msgspec.json.format(msgspec.json.encode(schema | {"$defs": parts} if parts else schema)) + b"\n"


if __name__ == "__main__":
    for name, text in files().items():
        Path(sys.argv[1], name).write_bytes(text)
