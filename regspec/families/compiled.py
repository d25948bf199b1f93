"""Kernels call a loss through a pointer, so that a solver is compiled once for every family."""

from collections.abc import Callable
from functools import cache
from types import FunctionType
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from regspec.arrays import Floats, Ints
from regspec.families import elementary, series
from regspec.families.loss import BACK, EVERY_EQUATION, CompiledLoss
from regspec.families.series import erfcx_by
from regspec.runtime.compiler.intrinsics import vector_at
from regspec.runtime.compiling import INLINED, callback, inlined, kernel, subroutine

_FLOATS, _INTS = ((types.CPointer(kind), types.intp) for kind in (types.float64, types.int64))
_SIGNATURE = types.float64(*_FLOATS, *_INTS, *_FLOATS * 3, types.intp)

# In place of an equation's number: a request for the loss itself, and not for a product with U.
_EVALUATE = -3

# A family writes one or two subroutines, as `evaluate` and `couple` describe them. They take the loss's
# `floats` and `ints`, a vector, room for the result, and the state. A coupler also takes the equation.
Evaluator = Callable[[Floats, Ints, Floats, Floats, Floats], float]
Coupler = Callable[[Floats, Ints, Floats, Floats, Floats, int], float]
# The templates below are compiled once for each family, whose functions then stand in these names.
family_evaluator: Any = None
family_coupler: Any = None
row_loss: Any = None
row_derivatives: Any = None


@intrinsic  # type: ignore[untyped-decorator]
def _call(typing_context: Any, address: Any, arrays: Any, equation: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = []
        for kind, value in zip(arrays, cgutils.unpack_tuple(builder, values[1]), strict=True):
            array = context.make_array(kind)(context, builder, value)
            arguments += [array.data, array.nitems]
        arguments.append(values[2])
        shape = ir.FunctionType(ir.DoubleType(), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], shape.as_pointer()), arguments)

    return types.float64(types.int64, arrays, types.intp), generate


@inlined
def evaluate(loss: CompiledLoss, eta: Floats, residual: Floats, state: Floats) -> float:
    """Return half the deviance at η, which is flat and equation by equation. All arrays are contiguous.

    It fills in `residual` and `state`, whose first len(eta) entries are the curvature. With an empty
    `residual`, the value alone is sure to be found.
    """
    return _call(loss.address, (loss.floats, loss.ints, eta, residual, state), _EVALUATE)


@inlined
def couple(loss: CompiledLoss, state: Floats, equation: int, column: Floats, out: Floats) -> None:
    """Put U′ column in out[:rank], where rank > 0. It may use the end of `state` as room to work in."""
    _call(loss.address, (loss.floats, loss.ints, column, out, state), equation)


@inlined
def subtract_coupling(loss: CompiledLoss, state: Floats, z: Floats, out: Floats) -> None:
    """Take U z from `out`, which is as long as the flat η. `z` is as long as the rank, and is overwritten."""
    _call(loss.address, (loss.floats, loss.ints, z, out, state), BACK)


@subroutine
def times_hessian(
    loss: CompiledLoss, state: Floats, equation: int, x: Floats, out: Floats, room: Floats
) -> None:
    """Put in `out` the Hessian over η times a column that enters an equation.

    `room` has the rank's length.
    """
    for top in range(0, len(out), len(x)):
        curvature = state[top:]
        product = out[top:]
        enters = equation == EVERY_EQUATION or top == equation * len(x)
        for i in range(len(x)):
            product[i] = curvature[i] * x[i] if enters else 0.0
    if loss.rank:
        couple(loss, state, equation, x, room)
        subtract_coupling(loss, state, room, out)


@kernel
def times_hessian_each(
    loss: CompiledLoss, state: Floats, equation: int, x: Floats, out: Floats, room: Floats
) -> None:
    for column in range(len(x)):
        times_hessian(loss, state, equation, x[column], out[column], room)


@kernel
def half_deviances(loss: CompiledLoss, etas: Floats, residuals: Floats, state: Floats, out: Floats) -> None:
    for model in range(len(etas)):
        out[model] = evaluate(loss, etas[model], residuals[model], state)


@kernel
def couple_each(loss: CompiledLoss, state: Floats, equation: int, x: Floats, out: Floats) -> None:
    for column in range(len(x)):
        couple(loss, state, equation, x[column], out[column])


def _from_pointers(
    a: Any, i: int, b: Any, j: int, c: Any, k: int, d: Any, m: int, e: Any, n: int, equation: int
) -> Any:
    """One function serves both requests, so that what they share is compiled once."""
    floats = vector_at(a, i)
    ints = vector_at(b, j)
    given = vector_at(c, k)
    result = vector_at(d, m)
    state = vector_at(e, n)
    if equation == _EVALUATE:
        return family_evaluator(floats, ints, given, result, state)
    return family_coupler(floats, ints, given, result, state, equation)


@inlined
def _uncoupled(floats: Floats, ints: Ints, x: Floats, out: Floats, state: Floats, equation: int) -> float:
    """A diagonal Hessian has no U, so there is nothing to multiply."""
    return 0.0


def _sum_over_rows(floats: Floats, ints: Ints, eta: Floats, residual: Floats, state: Floats) -> float:
    """`floats` has the family's parameter, the saturated loss, y and the weights."""
    size = len(eta)
    parameter = floats[0]
    total = 0.0
    y = floats[2:]
    weights = floats[2 + size :]
    residual = residual if len(residual) else state
    for i in range(size):
        # A row that takes no part may have a wild η, and 0 × ∞ would spoil the sum.
        outcome = y[i]
        weight = weights[i]
        link = eta[i] if weight else 0.0
        total += weight * row_loss(outcome, link, parameter)
        slope, curvature = row_derivatives(outcome, link, parameter)
        residual[i] = weight * slope
        state[i] = weight * curvature
    return total - floats[1]


def _filled_in(template: Any, name: str, **names: Any) -> Any:
    """A closure would do, but numba could not find one again in its cache."""
    function = FunctionType(template.__code__, globals() | names, template.__name__)
    function.__qualname__ = name
    return function


@cache
def _callback(name: str, evaluator: Evaluator, coupler: Coupler, *modules: str) -> Any:
    _register_elementary()
    while elementary.UNREGISTERED:
        register_jitable(**INLINED)(elementary.UNREGISTERED.pop())
    function = _filled_in(_from_pointers, name, family_evaluator=evaluator, family_coupler=coupler)
    return callback(function, _SIGNATURE, modules)


def address_of(evaluator: Evaluator, coupler: Coupler = _uncoupled) -> int:
    """Return the address by which kernels call a family's subroutines."""
    modules = (evaluator.__module__, coupler.__module__)
    return int(_callback(evaluator.__name__, evaluator, coupler, *modules).address)


@cache
def address_of_rows(name: str, loss: Callable[..., Any], derivatives: Callable[..., Any]) -> int:
    """Return the address of a loss that sums an elementwise formula, which `name` tells from all others."""
    function = inlined(_filled_in(_sum_over_rows, name, row_loss=loss, row_derivatives=derivatives))
    return int(_callback(name, function, _uncoupled, loss.__module__).address)


@cache
def _register_elementary() -> None:
    def register(name: str, form: Callable[..., Any]) -> None:
        overload(getattr(elementary, name), jit_options=INLINED, strict=False)(form)

    for name in ("exp", "expm1", "log", "log1p", "log1p_exp", "maximum", "where"):
        register(name, _always(getattr(series, name).py_func))
    register("erfcx", _erfcx)


def _always(function: Any) -> Callable[..., Any]:
    return lambda *kinds: function


def _erfcx(kind: Any) -> Any:
    terms = series.erfcx_series()
    return lambda x: erfcx_by(terms, x)
