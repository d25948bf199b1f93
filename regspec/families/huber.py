"""Huber's loss is half the square of a residual up to k times the scale, and a straight line beyond."""

from dataclasses import dataclass
from typing import Any

from regspec.families.elementary import elementwise, maximum, where
from regspec.families.glm import Formulas
from regspec.families.robust import RobustFamily

# Far from the fit the loss is straight, and a Newton step that believed so could be of any length. So a row
# gives steps at least this curvature at a corner, and less beyond. The minimum is unchanged.
CURVATURE_AT_CORNER = 0.02


@elementwise
def _clipped(residual: Any, corner: float) -> Any:
    return -maximum(-maximum(residual, -corner), -corner)


@elementwise
def _loss(y: Any, eta: Any, corner: float) -> Any:
    slope = _clipped(y - eta, corner)
    return slope * (y - eta - slope / 2)


@elementwise
def _derivatives(y: Any, eta: Any, corner: float) -> tuple[Any, Any]:
    size = abs(y - eta)
    beyond_corner = CURVATURE_AT_CORNER * (corner / maximum(size, corner)) ** 2
    return _clipped(y - eta, corner), where(size <= corner, 1.0, beyond_corner)


@dataclass(frozen=True)
class Huber(RobustFamily):
    name = "huber"
    title = "Huber regression"
    equation = "centre = η"
    formulas = Formulas(name, _loss, _derivatives)
    loss_name = "Huber loss"

    k: float = 1.345
    scale: float | None = None  # None until an estimator has found it

    @property
    def parameter(self) -> float:
        return self.k * (self.scale or 1.0)


FAMILY = Huber
