"""Two machine operations that numba has no words for. Only kernels can call them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), cgutils.voidptr_t)


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the cache. Any index is safe, since nothing is read."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [_address(context, builder, array, *values), *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), build


@intrinsic  # type: ignore[untyped-decorator]
def move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """`target[to:to + count] = source[start:start + count]` for flat bytes, as one unchecked memmove."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> None:
        ends = (
            _address(context, builder, target, *values[:2]),
            _address(context, builder, source, *values[2:4]),
        )
        cgutils.raw_memmove(builder, *ends, values[4], 1)

    return types.void(target, types.intp, source, types.intp, types.intp), build
