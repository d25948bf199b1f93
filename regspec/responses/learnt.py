"""A model learns more than coefficients from its training rows, and a saved model holds all of it."""

from collections.abc import Mapping
from dataclasses import dataclass

from regspec.families.baseline import Baseline
from regspec.responses.covariance import Covariance
from regspec.responses.held_out import Residuals


@dataclass(frozen=True, eq=False)
class Auxiliary:
    """These are a model's other estimates. Each kind of response fills in those that it predicts by."""

    estimates: Mapping[str, float] | None = None  # parameters that the loss profiled out, such as θ
    baseline: Baseline | None = None
    smearing: float | None = None
    covariance: Covariance | None = None
    residuals: Residuals | None = None
