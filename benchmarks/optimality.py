"""This works out how far a penalised path is from optimal, from its coefficients and the data alone."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from benchmarks.samples import Sample


class Standardised:
    """This is the scale that a penalty applies to: each group of columns is centred and orthonormal.

    Without `grouped`, every column is a group. Coefficients are candidates by equations by columns, with the
    intercept first.
    """

    def __init__(self, sample: Sample, grouped: bool) -> None:
        x = sample.x
        self.share = sample.weights / len(sample.y)
        self.sample = sample
        self.centre = self.share @ x
        groups = sample.terms if grouped else np.arange(x.shape[1])
        _, self.starts, self.sizes = np.unique(groups, return_index=True, return_counts=True)
        if grouped:
            blocks = np.split(x - self.centre, self.starts[1:], axis=1)
            roots = [np.linalg.cholesky((block.T * self.share) @ block).T for block in blocks]
            self.root = sparse.block_diag([sparse.coo_array(root) for root in roots])
            self.inverse = sparse.block_diag([sparse.coo_array(np.linalg.inv(root)) for root in roots])
        else:
            spread = np.sqrt(self.share @ x**2 - self.centre**2)
            self.root = sparse.diags_array(spread)
            self.inverse = sparse.diags_array(1 / spread)

    def matrix(self) -> np.ndarray:
        return (self.sample.x - self.centre) @ self.inverse

    def in_original_units(self, coef: np.ndarray) -> np.ndarray:
        slopes = _times(coef[..., 1:], self.inverse.T)
        return np.dstack([coef[..., 0] - slopes @ self.centre, slopes])

    def largest_lambda(self) -> float:
        """Return the smallest λ at which the lasso is empty."""
        sample = self.sample
        eta = sample.response.null(sample.y, self.share)[None, :, None] + np.zeros(len(sample.y))
        return float(
            (self._norms(self._descent(sample.response.residual(sample, eta))) / np.sqrt(self.sizes)).max()
        )

    def violation(
        self,
        coef: np.ndarray,
        lambdas: np.ndarray,
        alpha: float,
        relaxed: bool,
        slope: Callable | None = None,
    ) -> float:
        """Return the largest violation of the KKT conditions on the path, divided by λ.

        For a concave penalty, `slope` gives its derivative as a share of the lasso's, from |coefficient| / λ.
        """
        sample = self.sample
        strength = lambdas[:, None, None]
        residuals = sample.response.residual(sample, coef[..., :1] + _times(coef[..., 1:], sample.x.T))
        descent = self._descent(residuals) / strength
        theta = _times(coef[:, : descent.shape[1], 1:], self.root.T)
        norms = self._norms(theta)
        bound = alpha * np.sqrt(self.sizes)
        if relaxed:  # the columns in the model are unpenalised, and the others are no part of the problem
            active = self._norms(descent)
            inactive = 0.0
        else:
            here = bound * slope(norms / strength) if slope else bound
            shrinkage = np.repeat(here / np.where(norms > 0, norms, 1), self.sizes, axis=-1) + 1 - alpha
            active = self._norms(descent - shrinkage * theta)
            inactive = self._norms(descent) - bound
        intercept = np.abs(residuals @ self.share) / lambdas[:, None]
        return float(np.maximum(np.where(norms > 0, active, inactive).max(), intercept.max()))

    def _descent(self, residuals: np.ndarray) -> np.ndarray:
        weighted = residuals * self.share
        if self.sample.response.shared_slopes:
            weighted = weighted.sum(axis=1, keepdims=True)
        centred = _times(weighted, self.sample.x) - weighted.sum(axis=-1, keepdims=True) * self.centre
        return _times(centred, self.inverse)

    def _norms(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(np.add.reduceat(values**2, self.starts, axis=-1))


def _times(stack: np.ndarray, matrix: np.ndarray | sparse.sparray) -> np.ndarray:
    """A sparse matrix multiplies only two axes."""
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)
