"""An input topic's records as a batch: through the schema registry, the envelope and the mapping."""

import numpy as np

from worker.kafka.client.cluster import Partition
from worker.kafka.client.reader import Records
from worker.numeric import Array
from worker.registry.client import Registry
from worker.registry.framing import Schemas, as_json, schema_ids
from worker.settings import Settings
from worker.wire.batch import Batch, Origin
from worker.wire.envelope import KEY, Envelope, enclosed
from worker.wire.faults import Faults
from worker.wire.incoming import Parsed, Parser
from worker.wire.outgoing import Rejected

_PARSED_AT_ONCE = 4096
"""Messages. The objects of many more would not fit the CPU's cache."""


class Input:
    """Reads one partition. `prepare` must come before each `read`."""

    def __init__(self, source: Partition, settings: Settings, registry: Registry | None) -> None:
        parser, judgments = (
            Parser(settings.input, settings),
            source.topic == settings.topics.name("judgments"),
        )
        self._source, self._registry, self._schemas = source, registry, Schemas()
        self._parse = parser.judgments if judgments else parser.transactions
        self._enveloped = parser.enveloped(judgments)
        self._framed = ("value", "key") if any(path[0] == KEY for path in self._enveloped) else ("value",)

    async def prepare(self, records: Records) -> None:
        """Look up the schemas that these records name. Raises `Unavailable` if the registry cannot say."""
        if self._registry:
            ids = np.concatenate([_ids(records, part) for part in self._framed])
            self._schemas = await self._registry.resolve(ids[ids >= 0], f"{self._source.topic}-value")

    def read(self, records: Records) -> tuple[Batch, list[Rejected], int]:
        """The good rows, the rejections in order, and how many records a filter passed over."""
        parts: list[Parsed] = []
        rest: Records | None = records
        while rest is not None:
            part, rest = rest.split(_PARSED_AT_ONCE)
            parts.append(self._read_part(part))
        rejected = [bad.rejected(self._source) for bad in records.bad]
        rejected += [each for _, refused in parts for each in refused]
        batch = Batch.concat([batch for batch, _ in parts])
        filtered = len(records) + len(records.bad) - len(batch) - len(rejected)
        return batch, sorted(rejected, key=lambda each: each.offset), filtered

    def _read_part(self, records: Records) -> Parsed:
        sent, offsets, origin, faults = records.values, records.offsets, Origin(*self._source), Faults()
        values = as_json(sent, _ids(records, "value"), self._schemas, faults) if self._registry else sent

        def keys() -> list[bytes | None]:
            if not self._registry:
                return records.keys
            return as_json(records.keys, _ids(records, "key"), self._schemas, faults, bare=True)

        messages = enclosed(
            values, Envelope(keys, records.header, records.spans["timestamp"]), self._enveloped
        )
        if not faults.by_row:
            return self._parse(messages, offsets, origin)
        kept = faults.kept(len(records))
        batch, refused = self._parse([messages[row] for row in kept.tolist()], offsets[kept], origin)
        return batch, refused + faults.rejected(origin, offsets, lambda rows: [sent[row] for row in rows])


def _ids(records: Records, part: str) -> Array:
    return schema_ids(records.data, records.spans[part], records.spans[f"{part}_size"])
