"""Sets a broker's quotas, which neither Python client has a call for."""

import socket
import struct

_ALTER_CLIENT_QUOTAS = 49


def _text(value):
    return struct.pack(">h", len(value)) + value.encode()


def set_quotas(address, **rates):
    """For client id oddsmith, such as `consumer_byte_rate=10_000`. None removes one."""
    request = struct.pack(">hhi", _ALTER_CLIENT_QUOTAS, 0, 0) + _text("tests")
    request += (
        struct.pack(">ii", 1, 1) + _text("client-id") + _text("oddsmith") + struct.pack(">i", len(rates))
    )
    for name, rate in rates.items():
        request += _text(name) + struct.pack(">d?", rate or 0, rate is None)
    request += struct.pack(">?", False)  # not only validated
    host, port = address.split(",")[0].split(":")
    with socket.create_connection((host, int(port))) as link, link.makefile("rb") as answer:
        link.sendall(struct.pack(">i", len(request)) + request)
        _size, _correlation, _throttle, _entries, error = struct.unpack(">iiiih", answer.read(18))
    assert error == 0
