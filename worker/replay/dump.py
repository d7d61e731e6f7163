"""`kcat -J` dumps of the input topics: a JSON envelope a line, with the message in `payload`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from worker.settings import Settings
from worker.tables import Dataset, TableError
from worker.wire.batch import Batch, Origin
from worker.wire.incoming import Parsed, Parser
from worker.wire.outgoing import INPUT_SHOWN, Rejected
from worker.wire.usage import never_usable

_AT_ONCE = 16_384
_SAMPLED = 1 << 20
_BAD_ROW = "the line is not a kcat -J envelope with topic, partition, offset and payload"

_Messages = dict[Origin, dict[int, bytes | None]]


def recognise(path: Path) -> bool:
    if not path.is_file():  # a look at a pipe would use it up
        return False
    with _text(path) as file:
        return any(map(_opened, file.read(_SAMPLED).lstrip().split("\n", 3)[:3]))


def read(paths: Sequence[Path], settings: Settings) -> tuple[Dataset, Dataset | None]:
    """The transactions and any judgments, checked as a worker would and put in time order."""
    messages: _Messages = defaultdict(dict)
    broken: list[Rejected] = []
    for path in sorted(set(paths)):
        if path.stat().st_size and not recognise(path):
            raise TableError(f"{path} is not a kcat -J dump, and cannot be replayed together with one")
        broken += _load(path, messages)
    parser, names = Parser(settings.input, settings), settings.topics
    parsers = {names.name("transactions"): parser.transactions, names.name("judgments"): parser.judgments}
    parts = {topic: [parse([], [], Origin(topic))] for topic, parse in parsers.items()}
    for origin in sorted(messages):
        if origin.source not in parsers:
            raise TableError(
                f"the dump has topic {origin.source!r}, and the inputs are {' and '.join(parsers)}; name it "
                "with --set topics.transactions=NAME, topics.judgments=NAME or topics.prefix=PREFIX"
            )
        values = messages.pop(origin)
        offsets = sorted(values)
        for start in range(0, len(offsets), _AT_ONCE):
            some = offsets[start : start + _AT_ONCE]
            parts[origin.source].append(parsers[origin.source]([values[at] for at in some], some, origin))
    transactions, judgments = map(_dataset, parts.values())
    if problems := never_usable(transactions.batch, settings):
        raise TableError(problems[0])
    transactions.rejected.extend(broken)
    return transactions, judgments if len(judgments.batch) or judgments.rejected else None


def _text(path: Path) -> TextIO:
    # kcat copies a payload's bytes even when they are not UTF-8, and the parser is to judge those.
    return path.open(encoding="utf-8-sig", errors="surrogateescape")


def _load(path: Path, messages: _Messages) -> Iterator[Rejected]:
    """Add a file's payloads, by offset so that overlapping dumps count once. Gives its broken lines."""
    with _text(path) as lines:
        for number, line in enumerate(lines, 1):
            if opened := _opened(line):
                origin, offset, payload = opened
                messages[origin][offset] = payload
            elif line.strip():
                shown = line.strip()[:INPUT_SHOWN].encode(errors="replace").decode()
                yield Rejected(str(path), None, number, None, "bad_row", None, _BAD_ROW, shown)


def _opened(line: str) -> tuple[Origin, int, bytes | None] | None:
    try:
        envelope: Any = json.loads(line)
        match envelope:
            case {
                "topic": str(topic),
                "partition": int(partition),
                "offset": int(offset),
                "payload": payload,
            }:
                if 0 <= offset < 2**63 and 0 <= partition < 2**31:
                    # With a deserialiser (-s), kcat gives the payload as JSON and not as a string.
                    text = payload if isinstance(payload, str | None) else json.dumps(payload)
                    value = None if text is None else text.encode(errors="surrogateescape")
                    return Origin(topic, partition), offset, value
    except (ValueError, RecursionError):
        pass
    return None


def _dataset(parts: list[Parsed]) -> Dataset:
    batch = Batch.concat([batch for batch, _ in parts])
    return Dataset(batch, [each for _, refused in parts for each in refused]).in_time_order()
