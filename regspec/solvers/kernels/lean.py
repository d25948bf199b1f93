"""The decorators for compiled functions."""

from regspec.runtime.compiling import bookkeeping, inlined, kernel, subroutine

spliced = inlined

__all__ = ["bookkeeping", "inlined", "kernel", "spliced", "subroutine"]
