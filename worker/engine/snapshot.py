"""The engine's state as immutable, content-named chunks under a small checksummed manifest.

The manifest names the chunks of an index; the index names those of each tenant's header; a header names those
of the tenant's arrays. A chunk that has not changed keeps its name, so it is not written again.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from collections.abc import Set as AbstractSet
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import cramjam
import msgspec
import numpy as np
import xxhash
from msgspec import Struct, msgpack

from worker.engine.core import Engine
from worker.engine.entries import ENGINE_VERSION, Genesis
from worker.engine.state import migrations
from worker.engine.tenant import Tenant
from worker.errors import OddsmithError
from worker.numeric import Array, records
from worker.settings import EngineSettings, TenantSettings

FORMAT = 2
_CHUNK = 1 << 18
_LARGE = 32 << 20
_INLINE = 512
_INLINED, _CHUNKED, _ARRAY = range(3)
"""MessagePack extensions: bytes in place, bytes in chunks, and either of those with a layout and a shape."""

Kind = Literal["damaged", "unsound", "unknown_version"]


class SnapshotError(OddsmithError):
    def __init__(self, kind: Kind, detail: str) -> None:
        super().__init__(f"snapshot refused ({kind}): {detail}")
        self.kind = kind


class Blob(Struct, array_like=True):
    size: int
    seed: int
    """Of its chunks' names. Each tenant has its own, so no two tenants share a chunk."""
    chunks: list[str]


class Manifest(Struct):
    engine: int
    offset: int
    """Re-apply the log from the entry after this."""
    settled: int
    """Tenants were copied one by one while scoring went on. Outputs are whole after this offset."""
    index: Blob


class _Index(Struct):
    genesis: Genesis
    settings: dict[str, Any]
    tenants: dict[str, tuple[int, Blob]]
    """The log offset at which each was copied, and its header."""


class _Copy(NamedTuple):
    """What a snapshot made of a tenant. It serves the next one too, unless the tenant changes."""

    header: Blob
    names: set[str]


_copies: WeakKeyDictionary[Tenant, _Copy] = WeakKeyDictionary()


class Snapshot:
    """A snapshot being taken. The engine may apply entries between any two of its chunks."""

    def __init__(self, engine: Engine, stored: AbstractSet[str]) -> None:
        self.names: set[str] = set()
        self.held = 0
        """Bytes that are copied and not yet handed out."""
        self._engine, self._stored = engine, stored
        self._offset = self._reached = engine.offset
        self._index = _Index(engine.genesis, engine.settings.to_dict(), {})
        self._tenants = deque(engine.tenants)
        self._written: set[str] = set()
        self._new: deque[tuple[str, bytes]] = deque()
        # A restore applies entries to some tenants and not to others, so none of those may involve them all.
        engine.on_crowding = self._copy_rest

    def chunks(self) -> Iterator[tuple[str, bytes]]:
        """The chunks that are not stored yet."""
        engine = self._engine
        while self._tenants:
            yield from self._ahead_of(self._tenants[0])
            if self._tenants:
                self._copy_next()
            yield from self._compressed()
        engine.on_crowding = lambda: None
        settled = max(self._reached, engine.settled)
        index = self._cut(msgpack.encode(self._index), 0, self.names)
        self._manifest = Manifest(ENGINE_VERSION, self._offset, settled, index)
        yield from self._compressed()

    def manifest(self) -> bytes:
        """The format's version, a checksum and the Manifest. Only once `chunks` is exhausted."""
        body = msgpack.encode(self._manifest)
        return bytes([FORMAT]) + xxhash.xxh3_128_digest(body) + body

    def _ahead_of(self, name: str) -> Iterator[tuple[str, bytes]]:
        """A large tenant's decisions as they are now, chunk by chunk. Few change before it is copied."""
        tenant = self._engine.tenants.get(name)
        if not tenant or tenant.decisions.nbytes < _LARGE or not tenant.decisions.changed:
            return
        arrays, seed = list[Array](), self._seed(name)
        msgpack.encode(tenant.decisions.state(), enc_hook=lambda array: arrays.append(array))
        while arrays:
            data = _bytes_of(arrays.pop())
            for start in range(0, len(data) - _CHUNK + 1, _CHUNK):
                self._cut(data[start : start + _CHUNK], seed, set())
                yield from self._compressed()

    def _seed(self, tenant: str) -> int:
        return xxhash.xxh3_64_intdigest(tenant.encode() + self._engine.genesis.secret)

    def _copy_next(self) -> None:
        engine, name = self._engine, self._tenants.popleft()
        self._reached = engine.offset
        if tenant := engine.tenants.get(name):
            copy, changed = _copies.get(tenant), any(part.changed for part in tenant.parts.values())
            if copy is None or changed or not copy.names <= self._stored:
                copy = _copies[tenant] = self._copy(tenant)
            self.names |= copy.names
            self._index.tenants[name] = max(engine.offset, engine.ahead.get(name, -1)), copy.header

    def _copy_rest(self) -> None:
        while self._tenants:
            self._copy_next()

    def _copy(self, tenant: Tenant) -> _Copy:
        names, seed = set[str](), self._seed(tenant.name)

        def store(array: Array) -> msgpack.Ext:
            data = _bytes_of(array)
            if len(data) <= _INLINE:
                stored = msgpack.Ext(_INLINED, bytes(data))
            else:
                stored = msgpack.Ext(_CHUNKED, msgpack.encode(self._cut(data, seed, names)))
            return msgpack.Ext(_ARRAY, msgpack.encode((records.describe(array.dtype), array.shape, stored)))

        for part in tenant.parts.values():
            part.changed = False
        return _Copy(self._cut(msgpack.encode(tenant.state(), enc_hook=store), seed, names), names)

    def _cut(self, data: bytes | memoryview, seed: int, names: set[str]) -> Blob:
        blob = Blob(len(data), seed, [])
        for start in range(0, len(data), _CHUNK):
            chunk = data[start : start + _CHUNK]
            name = xxhash.xxh3_128_hexdigest(chunk, seed)
            if name not in self._stored and name not in self._written:
                self._written.add(name)
                self.held += len(chunk)
                self._new.append((name, bytes(chunk)))
            names.add(name)
            blob.chunks.append(name)
        return blob

    def _compressed(self) -> Iterator[tuple[str, bytes]]:
        while self._new:
            name, chunk = self._new.popleft()
            self.held -= len(chunk)
            yield name, bytes(cramjam.snappy.compress_raw(chunk))


def _bytes_of(array: Array) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def describe(manifest: bytes) -> Manifest:
    if manifest and not 1 <= manifest[0] <= FORMAT:
        raise SnapshotError("unknown_version", f"it has format {manifest[0]} and this release reads {FORMAT}")
    if manifest[1:17] != xxhash.xxh3_128_digest(manifest[17:]):
        raise SnapshotError("damaged", "its manifest fails its checksum")
    with _damage():
        return msgpack.decode(manifest[17:], type=Manifest)


def names(manifest: bytes, chunks: Mapping[str, bytes]) -> set[str]:
    """Every chunk that a snapshot needs."""
    described = describe(manifest)
    found = set(described.index.chunks)
    with _damage():
        for _, header in _index(described, chunks).tenants.values():
            found.update(header.chunks)
            _header(header, chunks, lambda blob: found.update(blob.chunks))
    return found


def origin(manifest: bytes, chunks: Mapping[str, bytes]) -> tuple[Genesis, dict[str, Any]]:
    """A snapshot's genesis and settings, without restoring its tenants."""
    with _damage():
        index = _index(describe(manifest), chunks)
    return index.genesis, index.settings


def restore(manifest: bytes, chunks: Mapping[str, bytes]) -> Engine:
    described = describe(manifest)
    if described.engine > ENGINE_VERSION:
        raise SnapshotError(
            "unknown_version", f"engine {described.engine} took it and this is {ENGINE_VERSION}"
        )
    with _damage():
        index = _index(described, chunks)
        engine = Engine(index.genesis)
        engine.settings, engine.offset = EngineSettings.from_dict(index.settings), described.offset
        engine.settled = described.settled
        for name, (offset, header) in index.tenants.items():
            state = _header(header, chunks, lambda blob: _join(blob, chunks))
            state = migrations.tenant_state(manifest[0], state, name, index.genesis.secret)
            settings = _settings(msgpack.encode(state["settings"]))
            tenant = engine.tenants[name] = Tenant(
                name, index.genesis.secret, engine.hasher, settings, offset
            )
            try:
                tenant.restore(state)
            except ValueError as error:
                raise SnapshotError("unsound", f"tenant {name!r}: {error}") from None
            if offset > described.offset:
                engine.ahead[name] = offset
    return engine


@lru_cache(64)
def _settings(stored: bytes) -> TenantSettings:
    """One copy for all the tenants that have them."""
    return TenantSettings.from_dict(msgpack.decode(stored))


@contextmanager
def _damage() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, cramjam.DecompressionError, KeyError) as error:
        raise SnapshotError("damaged", f"it cannot be read: {error}") from None


def _index(manifest: Manifest, chunks: Mapping[str, bytes]) -> _Index:
    return msgpack.decode(_join(manifest.index, chunks).data, type=_Index)


def _header(header: Blob, chunks: Mapping[str, bytes], fetch: Callable[[Blob], Array | None]) -> Any:
    """A tenant's state. Where `fetch` gives no bytes, an array is None."""

    def load(code: int, data: memoryview) -> Array | None:
        if code == _INLINED:
            return np.frombuffer(data, np.uint8)
        if code == _CHUNKED:
            return fetch(msgpack.decode(data, type=Blob))
        layout, shape, stored = msgpack.decode(data, ext_hook=load)
        if stored is None:
            return None
        array = np.ndarray(shape, records.dtype_of(layout), stored)
        return array if array.nbytes > _INLINE else array.copy()  # one object, where tenants are many

    return msgpack.decode(_join(header, chunks).data, ext_hook=load)


def _join(blob: Blob, chunks: Mapping[str, bytes]) -> Array:
    data = np.empty(blob.size, np.uint8)
    for start, name in zip(range(0, blob.size, _CHUNK), blob.chunks, strict=True):
        if name not in chunks:
            raise SnapshotError("damaged", f"chunk {name} is missing")
        part = data[start : start + _CHUNK]
        cramjam.snappy.decompress_raw_into(chunks[name], part.data)
        if xxhash.xxh3_128_hexdigest(part.data, blob.seed) != name:
            raise SnapshotError("damaged", f"chunk {name} fails its checksum")
    return data
