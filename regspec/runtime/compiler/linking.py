"""This joins a kernel to its subroutines, and has LLVM optimise the whole once.

numba's own libraries would simplify each function, then optimise it twice and make machine code, and do that
again at every level of calls.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """This holds the code of one Python function, to which it gives some of LLVM's function attributes."""

    def __init__(self, codegen: Any, name: str, attributes: tuple[str, ...]) -> None:
        super().__init__(codegen, name)
        self.enable_object_caching()
        self._attributes = attributes
        self._own_functions: set[str] = set()

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            is_defined_here = function.blocks and not function.linkage
            if is_defined_here:
                self._own_functions.add(function.name)
                function.attributes.update(self._attributes)
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Nothing is optimised until the kernel is whole."""
        module.data_layout = self._codegen._data_layout


class SubroutineLibrary(_Library):
    """This holds a subroutine's code unoptimised, for the kernel that calls it to finish."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # there is no machine code to tell

    def finalize(self) -> None:
        self._finalized = True


class KernelLibrary(_Library):
    """This makes the machine code of a kernel and of everything that it calls."""

    def finalize(self) -> None:
        called = _called_by(self)
        self._linking_libraries = []
        for library in called:
            if isinstance(library, SubroutineLibrary):
                self._final_module.link_in(library._final_module, preserve=True)
            else:
                self._linking_libraries.append(library)  # numba links these itself
        super().finalize()

    def _optimize_final_module(self) -> None:
        # LLVM drops the unused arguments of an internal function, which are most of a named tuple's fields.
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._own_functions:
                function.linkage = "internal"
        builder = self._codegen._pass_builder()
        builder.getModulePassManager().run(self._final_module, builder)


def _called_by(library: _Library) -> dict[Any, None]:
    """Return, as keys, the libraries that one needs, with those that its subroutines need."""
    called: dict[Any, None] = {}
    for callee in library._linking_libraries:
        if callee not in called:
            called[callee] = None
            if isinstance(callee, SubroutineLibrary):
                called |= _called_by(callee)
    return called
