"""The inputs that only the engine can refuse, because only it knows what came before."""

import numpy as np
import orjson

from worker.engine.scoring.deduplicate import CONFLICT, DUPLICATE
from worker.engine.state.judgment_heap import ID_SHOWN
from worker.numeric import Array
from worker.wire.batch import Batch, Origin
from worker.wire.outgoing import INPUT_SHOWN, Messages, Rejected

REPEATS = {
    DUPLICATE: ("duplicate", "id: this transaction was already scored"),
    CONFLICT: ("conflict", "id: a transaction with other contents was already scored under this id"),
}
NO_ROOM = ("too_many_waiting", "id: too many judgments wait for their transactions; raise memory.megabytes")
_STRAY = (
    "unknown_transaction",
    "id: no such transaction came within labels.wait, or it is forgotten",
)


def rejections(batch: Batch, rows: Array, grounds: list[tuple[str, str]]) -> Messages:
    """Rows that the engine refuses, each with a reason and a message. Their input is shown as it was read."""
    refused = batch.take(rows)
    places = refused.rows[["tenant", "origin", "offset"]].tolist()
    shown = map(_shown, refused.messages().values())
    return Messages.of(
        [
            _rejected(batch.origins[origin], offset, refused.tenants[tenant], why, text)
            for (tenant, origin, offset), why, text in zip(places, grounds, shown, strict=True)
        ]
    )


def strays(judgments: Array, origins: list[Origin], tenant: str) -> list[Rejected]:
    """WAITING records that never found their transactions. Of the input, only the id was kept."""
    return [
        _rejected(origins[each["origin"]], int(each["offset"]), tenant, _STRAY, _shown_id(each))
        for each in judgments
    ]


def _rejected(origin: Origin, offset: int, tenant: str, grounds: tuple[str, str], shown: str) -> Rejected:
    reason, message = grounds
    return Rejected(
        origin.source, origin.partition, offset, tenant, reason, "id", message, shown[:INPUT_SHOWN]
    )


def _shown(message: dict[str, object]) -> str:
    """The same text whichever columns the rest of its batch had."""
    sent = {name: value for name, value in message.items() if value is not None or name == "productive"}
    return orjson.dumps(sent, option=orjson.OPT_SORT_KEYS).decode()


def _shown_id(judgment: np.void) -> str:
    text = judgment["id"].tobytes().rstrip(b"\0")
    # A long id was cut, perhaps in the middle of an escape.
    whole = len(text) < ID_SHOWN
    return orjson.dumps(
        {"id": orjson.loads(text) if whole else text[1:].decode(errors="ignore") + "…"}
    ).decode()
