"""Compiled building blocks whose results are the same on every CPU."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numpy.typing import NDArray

from worker.numeric.kernel_cache import KernelCache

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function, **options: bool) -> Function:
    """Compile on first use and cache on disk. No fastmath: it would tie results to the CPU."""
    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """A kernel for hot loops. It cannot allocate, so the arrays passed to it are not reference-counted."""
    return kernel(function, _nrt=False, forceinline=True)
