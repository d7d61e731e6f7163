"""Keyed 64-bit hashes. Identifiers are kept only as these, and a sender cannot aim them without the key."""

import hashlib

import numpy as np
from numpy import uint64 as u64

from worker.numeric import Array, inner


def derive(secret: bytes, *purpose: str) -> bytes:
    """32 bytes that depend on the secret and the purpose, and reveal neither."""
    return hashlib.blake2s(b"\xff".join(part.encode() for part in purpose), key=secret).digest()


@inner
def _rotate(x: u64, by: int) -> u64:
    return (x << u64(by)) | (x >> u64(64 - by))


@inner
def _round(a: u64, b: u64, c: u64, d: u64) -> tuple[u64, u64, u64, u64]:
    a, c = a + b, c + d
    b, d = _rotate(b, 13) ^ a, _rotate(d, 16) ^ c
    a, c = _rotate(a, 32) + d, c + b
    return a, _rotate(b, 17) ^ c, _rotate(c, 32), _rotate(d, 21) ^ a


@inner
def siphash(data: Array, start: int, stop: int, key: Array) -> u64:
    """SipHash-1-3 of the bytes `data[start:stop]` under `key`, two uint64."""
    a, b = key[0] ^ u64(0x736F6D6570736575), key[1] ^ u64(0x646F72616E646F6D)
    c, d = key[0] ^ u64(0x6C7967656E657261), key[1] ^ u64(0x7465646279746573)
    for at in range(start, stop + 1, 8):
        word = u64(stop - start) << u64(56) if stop - at < 8 else u64(0)
        for byte in range(min(8, stop - at)):
            word |= u64(data[u64(at + byte)]) << u64(8 * byte)
        a, b, c, d = _round(a, b, c, d ^ word)
        a ^= word
    c ^= u64(0xFF)
    for _ in range(3):
        a, b, c, d = _round(a, b, c, d)
    return u64(a ^ b ^ c ^ d)


@inner
def combine(first: u64, second: u64) -> u64:
    """One hash from two, in order."""
    x = u64(first) * u64(0x9E3779B97F4A7C15) + u64(second)
    x = (x ^ (x >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> u64(27))) * u64(0x94D049BB133111EB)
    return x ^ (x >> u64(31))


@inner
def uniform(key: u64, salt: u64) -> float:
    """A repeatable draw from [0, 1)."""
    return float(np.int64(combine(key, salt) >> u64(11))) / 2.0**53
