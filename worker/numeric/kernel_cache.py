"""Keeps compiled kernels on disk, under a digest of all the source that they could depend on.

numba's own cache looks only at a kernel's file, though the kernels and constants that it uses from other
files are compiled into it. It also refuses a folder that it cannot write to.
"""

import hashlib
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core import caching, config

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^ *(?:from (worker[\w.]*) import (\([^)]*\)|.*)|import (worker[\w.]*))", re.MULTILINE)


@cache
def _read(path: Path) -> tuple[bytes, frozenset[Path]]:
    """A file's digest, and the files that it imports from."""
    source, modules = path.read_text(encoding="utf-8"), set()
    for package, names, module in _IMPORT.findall(source):
        modules |= {package or module, *(f"{package}.{name}" for name in re.findall(r"\w+", names))}
    return hashlib.sha256(source.encode()).digest(), frozenset(filter(None, map(_files().get, modules)))


@cache
def _files() -> dict[str, Path]:
    """Each module's file."""
    named = {path: path.relative_to(_PACKAGE.parent).with_suffix("").parts for path in _PACKAGE.rglob("*.py")}
    return {".".join(parts).removesuffix(".__init__"): path for path, parts in named.items()}


@cache
def source_digest(path: Path) -> str:
    """Of a file and all that it imports from this package, however indirectly."""
    found, unread = {path}, [path]
    while unread:
        new = _read(unread.pop())[1] - found
        found |= new
        unread += new
    return hashlib.sha256(b"".join(sorted(_read(each)[0] for each in found))).hexdigest()[:16]


@cache
def _folder(source: Path, digest: str) -> Path:
    """The first usual place that has these kernels already, or else the first that can take them."""
    own = Path(caching._CacheLocator.get_suitable_cache_subpath(str(source)))
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "oddsmith", "kernels")  # noqa: PTH111
    places = (
        [Path(config.CACHE_DIR) / own] if config.CACHE_DIR else [source.parent / "__pycache__", home / own]
    )
    for place in places:
        if any(place.glob(f"{source.stem}.*-{digest}.*.nbi")):
            return place
    for place in places:
        with suppress(OSError):
            place.mkdir(parents=True, exist_ok=True)
            if os.access(place, os.W_OK):
                for stale in place.glob(f"{source.stem}.*.nb[ic]"):
                    if f"-{digest}." not in stale.name:
                        stale.unlink(missing_ok=True)
                return place
    return places[0]


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, source: str) -> None:
        self._py_file, self._digest = source, source_digest(Path(source))

    @classmethod
    def from_function(cls, _: Any, source: str) -> "_Locator":
        return cls(source)

    def get_cache_path(self) -> str:
        return str(_folder(Path(self._py_file), self._digest))

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return self._digest


class _Implementation(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Implementation

    def _guard_against_spurious_io_errors(self) -> suppress:
        """Where nothing can be read or written, a kernel is compiled in each process."""
        return suppress(OSError)
