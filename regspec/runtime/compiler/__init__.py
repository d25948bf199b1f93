"""This cuts numba down to what kernels need, so that a new user's first fit waits under half as long.

- `pipeline.py` runs only the passes that plain loops need, from Python's bytecode to typed statements.
- `lowering.py` turns the commonest of those statements into a few LLVM instructions each.
- `linking.py` joins a kernel to its subroutines, and has LLVM optimise them once.
- `intrinsics.py` has a few functions that need no compiling of their own.
- `cache.py` keeps the machine code on disk.

These files extend numba's private classes, and are the reason for the upper bound on its version. They change
nothing in numba itself, so the user's own functions compile as usual. `runtime/compiling.py` is the way in.
"""
