"""scipy's BLAS and LAPACK routines, which kernels can call with their Fortran argument lists.

An array is passed as the address of its first element, so `a[i, j:]` points into a matrix, and Fortran sees
a C-ordered matrix as its transpose. LAPACK's `info` is an int32 array of one element. Unlike `np.dot`, these
calls work in place on part of an array, and add almost nothing to the compile time.
"""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# The one-letter options. On a little-endian machine, an int32 serves as the letter.
PLAIN = ord("N")
TRANSPOSED = ord("T")
UPPER = ord("U")
LOWER = ord("L")
LEFT = ord("L")


def _routine(name: str, library: str = "blas", result: Any = types.void) -> Any:
    """Return a numba intrinsic that calls the routine with this name."""
    # Calling by name, and not by address, lets the machine code be cached for other processes.
    symbol = f"regspec_{name}"
    binding.add_symbol(symbol, get_cython_function_address(f"scipy.linalg.cython_{library}", name))

    def generate_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        """Emit LLVM code that passes every argument by address, as Fortran expects."""
        address_type = ir.IntType(8).as_pointer()
        addresses = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True):
            if isinstance(kind, types.Array):
                address = context.make_array(kind)(context, builder, value).data
            else:
                fortran_kind = types.float64 if isinstance(kind, types.Float) else types.int32
                address = cgutils.alloca_once_value(builder, context.cast(builder, value, kind, fortran_kind))
            addresses.append(builder.bitcast(address, address_type))
        result_type = ir.VoidType() if result is types.void else context.get_value_type(result)
        function_type = ir.FunctionType(result_type, [address_type] * len(addresses))
        value = builder.call(cgutils.get_or_insert_function(builder.module, function_type, symbol), addresses)
        return context.get_dummy_value() if result is types.void else value

    def type_call(typing_context: Any, *arguments: Any) -> Any:
        """Accept any arguments: nothing checks them against the routine's own list."""
        return result(types.StarArgTuple.from_types(arguments)), generate_call

    type_call.__name__ = name
    return intrinsic(type_call)


daxpy = _routine("daxpy")  # y += a x
dcopy = _routine("dcopy")  # y = x
ddot = _routine("ddot", result=types.float64)  # x′y
dger = _routine("dger")  # A += a x y′
dsymv = _routine("dsymv")  # y = a A x + b y, for a symmetric A
dtrsv = _routine("dtrsv")  # x = A⁻¹ x, for a triangular A
dtrsm = _routine("dtrsm")  # the same for several right-hand sides
dsyrk = _routine("dsyrk")  # C = a A A′ + b C
dpotrf = _routine("dpotrf", "lapack")  # the Cholesky factorisation
dgetrf = _routine("dgetrf", "lapack")  # the LU factorisation
dgetrs = _routine("dgetrs", "lapack")  # solves a system from that
