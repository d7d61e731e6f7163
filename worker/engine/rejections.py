"""The inputs that only the engine can refuse, because only it knows what came before."""

import msgspec
import numpy as np

from worker.engine.scoring.deduplicate import CONFLICT, DUPLICATE, NO_TENANT
from worker.engine.state.judgment_heap import ID_SHOWN
from worker.numeric import Array
from worker.wire.batch import Batch, Origin
from worker.wire.outgoing import INPUT_SHOWN, Messages, Rejected

FATES = {
    NO_TENANT: ("too_many_tenants", "tenant: there is no room for a new one; raise memory.tenants"),
    DUPLICATE: ("duplicate", "id: this transaction was already scored"),
    CONFLICT: ("conflict", "id: a transaction with other contents was already scored under this id"),
}
NO_ROOM = ("too_many_waiting", "id: too many judgments already wait for their time or their transactions")
_SKIPPED = ("skipped", "id: an operator skipped the log entry that held it; it may be sent again")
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


def skipped(batch: Batch) -> Messages:
    """The rows of an entry that an operator skipped. Anything more than their ids might be what crashed."""
    places = batch.rows[["tenant", "origin", "offset"]].tolist()
    return Messages.of(
        [
            _rejected(
                batch.origins[origin], offset, batch.tenants[tenant], _SKIPPED, f'{{"id":{name.decode()}}}'
            )
            for (tenant, origin, offset), name in zip(
                places, batch.texts["id"].data.splitlines(), strict=True
            )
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
    return Rejected(*origin, offset, tenant, reason, message.partition(":")[0], message, shown[:INPUT_SHOWN])


def _shown(message: dict[str, object]) -> str:
    """The same text whichever columns the rest of its batch had."""
    sent = {name: value for name, value in message.items() if value is not None or name == "productive"}
    return msgspec.json.encode(sent, order="sorted").decode()


def _shown_id(judgment: np.void) -> str:
    text = judgment["id"].tobytes().rstrip(b"\0")
    # A long id was cut, perhaps in the middle of an escape.
    whole = len(text) < ID_SHOWN
    return msgspec.json.encode(
        {"id": msgspec.json.decode(text) if whole else text[1:].decode(errors="ignore") + "…"}
    ).decode()
