#!/bin/sh
# numba will not even read a cache that it cannot write to, and the image may be read-only.
set -eu
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$KERNELS/." "$NUMBA_CACHE_DIR"
exec "$@"
