"""These passes take a kernel from Python's bytecode to LLVM's instructions.

numba's own two dozen also serve generators, closures, exceptions, array expressions and reference counts.
"""

import copy
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from numba import types
from numba.core import ir, typed_passes, untyped_passes
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass

from regspec.runtime.compiler.intrinsics import largest, smallest
from regspec.runtime.compiler.linking import KernelLibrary, SubroutineLibrary
from regspec.runtime.compiler.lowering import BriefLower


class KernelCompiler(CompilerBase):  # type: ignore[misc]
    """This compiles a function to machine code."""

    library: Any = KernelLibrary
    attributes: tuple[str, ...] = ("noinline",)  # LLVM's, for the function

    def compile_extra(self, function: Any) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = self.library(codegen, function.__qualname__, self.attributes)
        with _collector_paused():
            return _with_room_on_stack(super().compile_extra, function)

    def define_pipelines(self) -> list[Any]:
        passes = [untyped_passes.TranslateByteCode, untyped_passes.FixupArgs]
        if types.none in self.state.args:
            passes += [untyped_passes.RewriteSemanticConstants, untyped_passes.DeadBranchPrune]
        passes += [_ReplaceGlobals, _InferTypes, _Lower, typed_passes.NoPythonBackend]
        manager = PassManager("regspec")
        for step in passes:
            manager.add_pass(step)
        manager.finalize()
        return [manager]


class SubroutineCompiler(KernelCompiler):
    """This compiles a function as far as LLVM's instructions, which its kernels finish."""

    library = SubroutineLibrary


class BookkeepingCompiler(SubroutineCompiler):
    attributes = ("noinline", "optsize")


class InlinedCompiler(SubroutineCompiler):
    attributes = ("alwaysinline",)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes a million small objects, which the garbage collector would read again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _with_room_on_stack(function: Callable[[Any], Any], argument: Any) -> Any:
    """Call a function from a frame so large that Python gives the calls within it one large block of memory.

    Python's usual blocks are small, and it frees each as soon as it is empty. Wherever the compiler's deep
    calls straddled the end of one, each call would ask the system for memory.
    """
    return function(argument)


_with_room_on_stack.__code__ = _with_room_on_stack.__code__.replace(co_stacksize=2**15)


@register_pass(mutates_CFG=False, analysis_only=False)
class _ReplaceGlobals(FunctionPass):  # type: ignore[misc]
    """This puts in our own `min` and `max`, and writes out the integers that have names.

    Otherwise numba would let a variable that is assigned such an integer hold no other.
    """

    _name = "regspec_replace_globals"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                if not isinstance(assignment.value, ir.Global):
                    continue
                value = assignment.value.value
                if value is min:
                    assignment.value = ir.Global("smallest", smallest, assignment.loc)
                elif value is max:
                    assignment.value = ir.Global("largest", largest, assignment.loc)
                elif isinstance(value, int):
                    assignment.value = ir.Const(value, assignment.loc)
        return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _InferTypes(FunctionPass):  # type: ignore[misc]
    """Unlike numba's pass, this lets a function return a view. That is safe, as the caller owns the array."""

    _name = "regspec_infer_types"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        typing_context = _with_memory(state.typingctx)
        found = typed_passes.type_inference_stage(
            typing_context, state.targetctx, state.func_ir, state.args, state.return_type
        )
        state.typemap = found.typemap
        state.return_type = found.return_type
        state.calltypes = found.calltypes
        return True


@cache
def _with_memory(typing_context: Any) -> Any:
    """Return a copy that works out the type of each call, such as that of a sum of two floats, only once."""

    @cache
    def remembered(function: Any, arguments: Any, keywords: Any) -> Any:
        return typing_context.resolve_function_type(function, arguments, dict(keywords))

    def resolve(function: Any, arguments: Any, keywords: Any) -> Any:
        return remembered(function, tuple(arguments), tuple(dict(keywords).items()))

    remembering = copy.copy(typing_context)
    remembering.resolve_function_type = resolve
    return remembering


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "regspec_lower"
    lowering_class = BriefLower
