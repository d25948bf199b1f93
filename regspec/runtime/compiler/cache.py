"""This keeps the machine code of kernels on disk, so that each is compiled once for a machine."""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_IMPORT = re.compile(r"^from (regspec\S*) import ([\w, ]+|\([^)]*)", re.MULTILINE)


class MachineCodeCache(NullCache):  # type: ignore[misc]
    """This keeps each compiled form of a function in a file that opens with its checksum.

    numba's own cache misses an edit to a function that a kernel calls in another module, and fails for
    good on a damaged file.
    """

    def __init__(self, function: Callable[..., Any], modules: Iterable[str]) -> None:
        self._name = re.sub(r"\W", "_", function.__qualname__)
        self._sources = [(module, _fingerprint(module)) for module in (function.__module__, *modules)]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for file in self._files(signature, context.codegen()):
            with suppress(OSError):
                checksum, _, content = file.read_bytes().partition(b"\n")
                if checksum.decode("latin-1") == _digest(content):
                    rtsys.initialize(context)  # the code may call numba's runtime
                    return CompileResult._rebuild(context, *pickle.loads(content))
        _explain_the_pause()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold in this process only
            return
        content = dumps(result._reduce())
        for file in self._files(signature, result.codegen):
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(f"{_digest(content)}\n".encode() + content)
                return

    def _files(self, signature: Any, codegen: Any) -> list[Path]:
        """These are the places for one compiled form, with the best first."""
        machine = (sys.version, numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple())
        key = repr((self._sources, signature, machine))
        name = f"{self._name}-{_digest(key.encode())}.bin"
        if chosen := numba.config.CACHE_DIR:
            return [Path(chosen, "regspec", name)]
        return [platformdirs.user_cache_path("regspec") / name, Path(__file__).parent / "__pycache__" / name]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@cache
def _fingerprint(name: str) -> str:
    """This is a digest of a module's source, and of that of every module of regspec that it imports."""
    module: Any = sys.modules[name]
    source = module.__loader__.get_data(module.__file__)
    imported = [
        _module_of(home, member)
        for home, members in _IMPORT.findall(source.decode())
        for member in re.findall(r"\w+", members)
    ]
    return _digest(source + "".join(map(_fingerprint, dict.fromkeys(imported))).encode())


def _module_of(home: str, member: str) -> str:
    """In `from home import member`, the member may itself be a module."""
    submodule = f"{home}.{member}"
    return submodule if submodule in sys.modules else home


@cache  # so that it is said once
def _explain_the_pause() -> None:
    if sys.stderr:
        print("regspec: compiling solvers for this machine. Later runs reuse them.", file=sys.stderr)
