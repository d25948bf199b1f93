"""scipy's BLAS and LAPACK, callable from kernels with their Fortran argument lists.

An array is passed as the address of its first element, so `a[i, j:]` points into a matrix, and Fortran
sees a C-ordered matrix as its transpose. Scalars are passed by reference. LAPACK's `info` is an int32
array of one element. Unlike `np.dot`, these calls add almost nothing to the compile time.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

PLAIN, TRANSPOSED, UPPER, LOWER, LEFT, RIGHT = (ord(letter) for letter in "NTULLR")


def _routine(name: str, library: str = "blas", result: Any = types.void) -> Any:
    symbol = f"regspec_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = ir.IntType(8).as_pointer()
        pointers = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                # On a little-endian machine an int32 also serves as a one-letter flag.
                target = types.float64 if isinstance(kind, types.Float) else types.int32
                pointer = cgutils.alloca_once_value(builder, context.cast(builder, value, kind, target))
            pointers.append(builder.bitcast(pointer, address))
        shape = ir.FunctionType(
            ir.VoidType() if result is types.void else context.get_value_type(result),
            [address] * len(pointers),
        )
        value = builder.call(cgutils.get_or_insert_function(builder.module, shape, symbol), pointers)
        return context.get_dummy_value() if result is types.void else value

    def call(typing_context: Any, *arguments: Any) -> Any:
        return result(types.StarArgTuple.from_types(arguments)), generate

    call.__name__ = name
    return intrinsic(call)


daxpy, dcopy, ddot = _routine("daxpy"), _routine("dcopy"), _routine("ddot", result=types.float64)
dgemm, dsyrk = _routine("dgemm"), _routine("dsyrk")
dtrsm, dtrsv = _routine("dtrsm"), _routine("dtrsv")
dger, dsymv = _routine("dger"), _routine("dsymv")
dpotrf, dgetrf, dgetrs = (_routine(name, "lapack") for name in ("dpotrf", "dgetrf", "dgetrs"))
