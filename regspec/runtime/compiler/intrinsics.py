"""Compiled code calls these in place of small functions, each of which numba would compile in full."""

import operator
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _choosing(is_better: Callable[[Any, Any], bool]) -> Any:
    """Return a function of numbers that keeps the first until a later one is better, as Python's do."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = signature.return_type
        compare = context.get_function(is_better, types.boolean(common, common))
        given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
        best, *others = [context.cast(builder, value, kind, common) for value, kind in given]
        for other in others:
            best = builder.select(compare(builder, (other, best)), other, best)
        return best

    def choose(typing_context: Any, *numbers: Any) -> Any:
        common = types.unliteral(typing_context.unify_types(*numbers))
        return common(types.StarArgTuple.from_types(numbers)), generate

    return intrinsic(choose)


smallest = _choosing(operator.lt)
largest = _choosing(operator.gt)


@intrinsic  # type: ignore[untyped-decorator]
def vector_at(typing_context: Any, pointer: Any, length: Any) -> Any:
    """Return the vector of this length that starts at an address."""
    kind = types.Array(pointer.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, size = values
        step = context.get_constant(types.intp, kind.dtype.bitwidth // 8)
        array = context.make_array(kind)(context, builder)
        context.populate_array(array, data=address, shape=[size], strides=[step], itemsize=step, meminfo=None)
        return array._getvalue()

    return kind(pointer, length), generate


@intrinsic  # type: ignore[untyped-decorator]
def as_unsigned(typing_context: Any, integers: Any) -> Any:
    """Return a view of integers as unsigned ones, which as indices spare the test for a negative one."""
    unsigned = types.Integer.from_bitwidth(integers.dtype.bitwidth, signed=False)
    return integers.copy(dtype=unsigned)(integers), lambda context, builder, signature, values: values[0]
