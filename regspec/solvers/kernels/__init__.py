"""Compiled inner loops: the only home of numba."""
