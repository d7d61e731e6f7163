"""Asks a schema registry for schemas, once each, and no faster than it can bear."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self
from urllib.parse import quote

import aiohttp
import msgspec
import numpy as np

from worker.errors import OddsmithError, require
from worker.numeric import Array
from worker.registry.framing import Schemas
from worker.registry.schema import BadSchema, Decode, Source
from worker.settings import Settings
from worker.settings.tls import tls_context
from worker.wire.faults import Fault

MISSES = 10
"""At most this many unknown ids are asked for in a second, and in one step."""
_REMEMBERED, _MISS_SECONDS = 1000, 10.0
_TIMEOUT = aiohttp.ClientTimeout(total=5)
_MOST_REFERENCES = 100
_NOT_FOUND = (40401, 40402, 40403)
"""The registry's own codes. Any other 404 is from a wrong URL or a proxy, and says nothing of the schema."""
_FLOOD = Fault("unknown_schema", None, "its schema was not looked up, as it came in a flood of unknown ids")


class Unavailable(OddsmithError):
    """The registry has not said what a schema is, nor that there is none."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None
    id: int = -1


class _Refusal(msgspec.Struct):
    error_code: int = 0


class Registry:
    """One for a worker, so that its partitions share what is known and the limit on asking."""

    def __init__(self, url: str, settings: Settings) -> None:
        login = settings.registry
        self._url, self._tls = (
            url.rstrip("/"),
            tls_context("registry", login.ca_file, login.certificate_file, login.key_file),
        )
        if (login.ca_file or login.certificate_file) and not url.startswith("https"):
            raise OddsmithError("certificates are set under registry, but input.registry is not https")
        self._auth = (
            aiohttp.BasicAuth(login.username, login.password or "", "utf-8") if login.username else None
        )
        self._known: Schemas = {}
        self._missed: dict[int, float] = {}
        self._turn = asyncio.Lock()

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        return cls(settings.input.registry, settings) if settings.input.registry else None

    async def resolve(self, ids: Array, subject: str) -> Schemas:
        """A decoder or a fault for each of `ids`. `subject` is where their topic's schemas usually are."""
        wanted = np.unique(ids).tolist()
        schemas = {each: self._known[each] for each in wanted if each in self._known}
        if len(schemas) < len(wanted):
            async with self._turn, aiohttp.ClientSession(auth=self._auth, timeout=_TIMEOUT) as session:
                await self._look_up(
                    session, [each for each in wanted if each not in schemas], subject, schemas
                )
        return schemas

    async def _look_up(
        self, session: aiohttp.ClientSession, ids: list[int], subject: str, into: Schemas
    ) -> None:
        now, misses = time.monotonic(), 0
        self._missed = {each: at for each, at in self._missed.items() if now - at < _MISS_SECONDS}
        if len(set(ids) - self._missed.keys()) > MISSES:
            # A registry counts its ids up, so a real one among made-up ones is near another real one.
            latest = await self._get(session, f"subjects/{quote(subject, safe='')}/versions/latest")
            real = np.array([0, *self._known, *([latest.id] if latest else [])])
            ids = sorted(ids, key=lambda each: np.abs(real - each).min())
        for each in ids:
            if each not in self._known and each not in self._missed and misses < MISSES:
                found = await self._get(session, f"schemas/ids/{each}") if each < 2**31 else None
                if found:
                    self._remember(each, await self._decoder(session, each, found))
                else:
                    self._missed[each], misses = now, misses + 1
                    await asyncio.sleep(1 / MISSES)
            unknown = Fault("unknown_schema", None, f"the registry has no schema {each}")
            into[each] = self._known.get(each) or (unknown if each in self._missed else _FLOOD)

    def _remember(self, number: int, decoder: Decode | Fault) -> None:
        if len(self._known) >= _REMEMBERED:
            del self._known[next(iter(self._known))]
        self._known[number] = decoder

    async def _decoder(self, session: aiohttp.ClientSession, number: int, schema: _Schema) -> Decode | Fault:
        kind, sources = schema.schema_type or "AVRO", list[Source]()
        try:
            if kind == "JSON":
                return _as_they_are
            if kind not in ("AVRO", "PROTOBUF"):
                raise BadSchema(f"its type, {kind[:20]!r}, is none of Avro, Protobuf and JSON Schema")
            await self._gather(session, schema, set(), sources)
            return await asyncio.to_thread(_build, kind.lower(), [*sources, Source("", schema.schema)])
        except BadSchema as error:
            return Fault("bad_schema", None, f"schema {number} cannot be used: {str(error)[:300]}")

    async def _gather(
        self, session: aiohttp.ClientSession, schema: _Schema, seen: set[str], into: list[Source]
    ) -> None:
        """What it refers to, each after what that refers to."""
        for reference in schema.references or ():
            if reference.name not in seen:
                seen.add(reference.name)
                if len(seen) > _MOST_REFERENCES:
                    raise BadSchema(f"it has over {_MOST_REFERENCES} references")
                path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                if not (found := await self._get(session, f"{path}?deleted=true")):
                    raise BadSchema(f"the registry lacks its reference {reference.name!r}")
                await self._gather(session, found, seen, into)
                into.append(Source(reference.name, found.schema))

    async def _get(self, session: aiohttp.ClientSession, path: str) -> _Schema | None:
        try:
            async with session.get(f"{self._url}/{path}", ssl=self._tls, allow_redirects=False) as answer:
                status, body = answer.status, await answer.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(
                f"cannot reach input.registry, {self._url}: {str(error) or 'it timed out'}"
            ) from None
        with suppress(msgspec.DecodeError):
            if status == 200:
                return msgspec.json.decode(body, type=_Schema)
            if status == 404 and msgspec.json.decode(body, type=_Refusal).error_code in _NOT_FOUND:
                return None
        advice = (
            "check registry.username and registry.password"
            if status in (401, 403)
            else "check it, and its URL"
        )
        raise Unavailable(f"input.registry, {self._url}, gave no schema but the status {status}; {advice}")


def _as_they_are(records: Sequence[bytes]) -> Sequence[bytes]:
    return records


def _build(kind: str, sources: list[Source]) -> Decode:
    try:
        decode: Decode = require(f"worker.registry.{kind}", kind).decoder(sources)
    except OddsmithError as error:
        raise Unavailable(str(error)) from None
    return decode
