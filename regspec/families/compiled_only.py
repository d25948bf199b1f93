"""Some losses are written only as loops, so Python calls their compiled form too."""

import numpy as np

from regspec.arrays import Floats
from regspec.families.loss import EVERY_EQUATION, Derivatives, Loss


class CompiledOnly(Loss):
    def deviances(self, eta: Floats) -> Floats:
        from regspec.families.compiled import half_deviances

        values = np.empty(len(eta))
        loss = self.compiled
        half_deviances(
            loss, _plain(eta).reshape(len(eta), -1), np.empty((len(eta), 0)), np.empty(loss.width), values
        )
        return 2 * values

    def derivatives(self, eta: Floats, expected: bool = False) -> Derivatives:
        from regspec.families.compiled import half_deviances

        value = np.empty(1)
        residual = np.empty(eta.shape)
        state = np.empty(self.compiled.width)
        half_deviances(self.compiled, _plain(eta).reshape(1, -1), residual.reshape(1, -1), state, value)
        return Derivatives(2 * float(value[0]), residual, state[: eta.size].reshape(eta.shape), state)

    def coupled(self, at: Derivatives, x: Floats, equation: int = EVERY_EQUATION) -> Floats:
        from regspec.families.compiled import couple_each

        products = np.empty((len(x), self.compiled.rank))
        couple_each(self.compiled, at.state.copy(), equation, _plain(x), products)
        return products

    def times_hessian(self, at: Derivatives, change: Floats) -> Floats:
        from regspec.families.compiled import times_hessian_each

        state = at.state.copy()
        room = np.empty(self.compiled.rank)
        products = np.empty((len(change), 1, change.size))
        for equation, part in enumerate(_plain(change)):
            times_hessian_each(self.compiled, state, equation, part[None], products[equation], room)
        return products.sum(axis=0).reshape(change.shape)


def _plain(array: Floats) -> Floats:
    """Return a contiguous, writable array, since numba compiles anew for each other kind."""
    return np.require(array, np.float64, ["C", "W"])
