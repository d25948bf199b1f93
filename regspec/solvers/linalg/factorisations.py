"""This factorises symmetric matrices, in a way that lets threads do so at the same time.

scipy's wrappers of these LAPACK routines hold the interpreter's lock, which would make threads take
turns, so the same routines are called through ctypes. Fortran sees a C-ordered matrix as its transpose.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_lapack

from regspec.arrays import Floats, Ints
from regspec.runtime.caching import cached_property

# Workspace for each row or right-hand side: enough for LAPACK's blocked algorithms.
_BLOCK = 64

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@cache
def _routine(name: str, arguments: int) -> Callable[..., None]:
    """Return a routine of scipy's own LAPACK, from the addresses that it publishes for Cython."""
    capsule = cython_lapack.__pyx_capi__[name]
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)
    return signature(_capsule_address(capsule, _capsule_name(capsule)))


def _lapack(name: str, *arguments: bytes | int | float | Floats | Ints) -> int:
    """Call a routine with its Fortran argument list, less the final `info`, which is returned."""
    info = ctypes.c_int()
    pointers = [_pointer(value) for value in arguments]
    _routine(name, len(pointers) + 1)(*pointers, ctypes.byref(info))
    return info.value


def _pointer(value: bytes | int | float | Floats | Ints) -> object:
    """Return what passes a value by reference, as Fortran takes every argument."""
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    if isinstance(value, bytes):
        return value
    return ctypes.byref(ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int(value))


def _fresh(rows: Floats) -> Floats:
    """Return a copy that LAPACK may overwrite."""
    return np.array(rows, float, order="C", ndmin=2)


class Cholesky:
    """This is the lower triangular L for which L L′ is a matrix, or its rows and columns in `order`.

    Right-hand sides and answers are rows, so that one call solves for several.
    """

    def __init__(self, factor: Floats, order: Ints) -> None:
        self._factor = factor
        self.order = order

    @staticmethod
    def of(matrix: Floats) -> "Cholesky | None":
        """Factorise a matrix, which this overwrites. Return None if it is not positive definite."""
        size = len(matrix)
        if size and _lapack("dpotrf", b"L", size, matrix, size) != 0:
            return None
        return Cholesky(matrix, np.arange(size))

    @staticmethod
    def pivoted(matrix: Floats, negligible: float) -> "Cholesky":
        """Factorise a matrix, which this overwrites, by the largest pivot left until that is negligible."""
        size = len(matrix)
        order = np.zeros(size, np.int32)
        rank = np.zeros(1, np.int32)
        if size and matrix.diagonal().max() > negligible:
            _lapack("dpstrf", b"L", size, matrix, size, order, rank, float(negligible), np.empty(2 * size))
        return Cholesky(matrix, order[: rank[0]].astype(int) - 1)

    def forward(self, rows: Floats) -> Floats:
        """Return L⁻¹ times each row."""
        return self._solve("dtrtrs", (b"L", b"N", b"N"), rows)

    def backward(self, rows: Floats) -> Floats:
        """Return L⁻ᵀ times each row."""
        return self._solve("dtrtrs", (b"L", b"T", b"N"), rows)

    def solve(self, rows: Floats) -> Floats:
        """Return (L L′)⁻¹ times each row."""
        return self._solve("dpotrs", (b"L",), rows)

    def _solve(self, name: str, flags: tuple[bytes, ...], rows: Floats) -> Floats:
        rows = _fresh(rows)
        rank = len(self.order)
        if rank:
            _lapack(name, *flags, rank, len(rows), self._factor, len(self._factor), rows, rank)
        return rows

    def log_determinant(self) -> float:
        """Return the logarithm of the determinant of L L′."""
        return 2 * float(np.log(self._factor.diagonal()[: len(self.order)]).sum())

    def upper_inverse(self) -> Floats:
        """Return a matrix that is (L L′)⁻¹ on and above its diagonal, for a factor that is not pivoted."""
        inverse = self._factor.copy()
        _lapack("dpotri", b"L", len(inverse), inverse, len(inverse))
        return inverse

    def inverse_diagonal(self) -> Floats:
        """Return the diagonal of (L L′)⁻¹."""
        rank = len(self.order)
        inverse = np.triu(self._factor[:rank, :rank])
        if rank:
            _lapack("dtrtri", b"L", b"N", rank, inverse, rank)
        return np.einsum("ij,ij->i", inverse, inverse)


class Tridiagonal:
    """This writes a symmetric matrix as Q T Q′, where Q is orthogonal and T is tridiagonal.

    This costs a third of an eigendecomposition, and serves as well to solve with many shifts of the diagonal.
    """

    def __init__(self, matrix: Floats) -> None:
        self._reflectors = _fresh(matrix)
        size = len(matrix)
        self._diagonal, self._beside, self._factors = np.zeros((3, size))
        work = np.empty(_BLOCK * size)
        vectors = self._diagonal, self._beside, self._factors
        _lapack("dsytrd", b"L", size, self._reflectors, size, *vectors, work, len(work))

    def _rotate(self, direction: bytes, rows: Floats) -> Floats:
        """Multiply each row, in place, by Q for b"N" and by Q′ for b"T"."""
        count, size = rows.shape
        work = np.empty(_BLOCK * (count + 2 * _BLOCK) if count > 1 else 1)
        product = self._reflectors, size, self._factors
        _lapack("dormtr", b"L", b"L", direction, size, count, *product, rows, size, work, len(work))
        return rows

    def shifted_solutions(self, target: Floats, shifts: Floats) -> Floats:
        """Return (matrix + shift I)⁻¹ target as a row for each shift. Each sum must be positive definite."""
        rotated = self._rotate(b"T", _fresh(target))[0]
        return self._rotate(b"N", solve_shifted(self._diagonal, self._beside, rotated, shifts))

    @cached_property
    def eigenvalues(self) -> Floats:
        """These are the matrix's eigenvalues, from the smallest up."""
        values = self._diagonal.copy()
        if _lapack("dsterf", len(values), values, self._beside.copy()):
            raise np.linalg.LinAlgError("The eigenvalues did not converge.")
        return values

    def leading_eigenvectors(self, count: int) -> Floats:
        """Return this many eigenvectors as rows, from the largest eigenvalue down."""
        from scipy.linalg import eigh_tridiagonal

        size = len(self._diagonal)
        # Finding them all by divide and conquer is as quick as finding a fifth of them one by one.
        some = {"select": "i", "select_range": (size - count, size - 1)} if 5 * count < size else {}
        vectors = eigh_tridiagonal(self._diagonal, self._beside[:-1], **some)[1]
        return self._rotate(b"N", _fresh(vectors.T[::-1][:count]))


def solve_shifted(diagonal: Floats, beside: Floats, target: Floats, shifts: Floats) -> Floats:
    """Return (T + shift I)⁻¹ target as a row for each shift, for a symmetric tridiagonal T.

    `beside` is T's off-diagonal and then a 0, so that the systems can be laid end to end and solved as one.
    """
    solutions = np.tile(target, (len(shifts), 1))
    size = solutions.size
    if _lapack("dptsv", size, 1, diagonal + shifts[:, None], np.tile(beside, len(shifts)), solutions, size):
        raise np.linalg.LinAlgError("A shifted matrix is not positive definite.")
    return solutions
