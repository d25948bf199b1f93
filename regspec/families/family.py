"""Every family declares its loss, and the names that go with it.

Other code asks a family what it can do, never which it is. How a response is read, predicted, scored and
described is in `regspec.responses`.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias

import numpy as np

from regspec.arrays import Floats
from regspec.families.conditional import ConditionalLoss
from regspec.families.curvature import UNKNOWN, CurvatureDecay
from regspec.families.loss import Loss, Observed

# A number is known. `auto` is 1 unless the full model shows overdispersion. `profiled` is each candidate's
# own, and part of its likelihood. `pearson` has no likelihood, so criteria use the full model's.
Dispersion: TypeAlias = float | Literal["auto", "profiled", "pearson"]


@dataclass(frozen=True)
class Family(ABC):
    """A family's fields are the options of its word, and facts about the response such as `classes`."""

    name: ClassVar[str]
    quadratic: ClassVar[bool] = False  # the loss is half a residual sum of squares
    has_intercept: ClassVar[bool] = True  # false where a constant added to η changes nothing
    interpolates: ClassVar[bool] = False  # far fewer columns than rows can take the deviance to its least
    dispersion_needs_trials: ClassVar[bool] = False  # rows of one trial each cannot show overdispersion
    can_separate: ClassVar[bool] = True  # false where every fit is finite, however large its η
    has_likelihood: ClassVar[bool] = True  # false for a loss that is no model of the response's distribution
    loss_name: ClassVar[str] = ""  # only such a loss needs a name
    nuisance: ClassVar[int] = 0  # parameters that a criterion counts besides the coefficients
    deviance_name: ClassVar[str] = "deviance"
    likelihood_name: ClassVar[str] = "likelihood"
    likelihood_symbol: ClassVar[str] = "L"
    certain_outcome: ClassVar[str] = "the outcome"  # what a separated model predicts perfectly
    # Why errors are a sandwich even for plain rows, if the loss is no likelihood. Reports put it in words.
    sandwich_reason: ClassVar[str] = ""
    # No row of the Hessian over η has a norm above this times its residual. That is worth saying where the
    # loss's `curvature`, which leaves out the coupling, stays large in a nearly separated fit.
    curvature_per_residual: ClassVar[float] = np.inf

    dispersion: Dispersion = 1.0

    @property
    @abstractmethod
    def title(self) -> str:
        """This is the model's name, as in the middle of a sentence: "logistic regression"."""

    @property
    @abstractmethod
    def equation(self) -> str:
        """This is the formula from η to the prediction, for a reader who works it out by hand."""

    @property
    def ratio(self) -> str | None:
        """This is the name of exp(coefficient), if that has a meaning."""
        return None

    @property
    def curvature_decay(self) -> CurvatureDecay:
        """It says how fast the loss can flatten out, so that a search can rule models out unfitted."""
        return CurvatureDecay(UNKNOWN)

    @property
    def allows_firth(self) -> bool:
        """This says whether Firth's correction is on offer as a remedy for separation."""
        return False

    @property
    def over_rows(self) -> bool:
        """This says whether the loss is a sum of terms that each depend on one row alone."""
        return True

    @property
    def equations(self) -> int:
        """This is the number of rows of η, each of which has an intercept."""
        return 1

    @property
    def predictors(self) -> int:
        """This is the number of slopes of each column: one for each equation, or one that they share.

        With several, a constant added to all of them changes nothing, so unpenalised fits hold the first
        predictor and its intercept at 0.
        """
        return 1

    @abstractmethod
    def loss(self, observed: Observed) -> Loss: ...

    def given_effects(self, observed: Observed) -> ConditionalLoss | None:
        """Return the loss as it is integrated over random effects, or None if that is not on offer."""
        return None

    def averaged(self, eta: Floats, variance: Floats | float) -> Floats:
        """Return the η that predicts the mean over groups, whose effects on η have this variance."""
        return eta

    def latent_variance(self, mean: float, estimates: Mapping[str, float]) -> float | None:
        """Return the variance within a group on the scale of η, for an intraclass correlation.

        `mean` is that of the response, and `estimates` are the fit's other parameters.
        """
        return None

    @property
    def profiles(self) -> bool:
        """It is true if the loss finds a parameter of its own, and is `over_rows` once that is fixed."""
        return False

    def convex_versions(self, rows: float) -> tuple["Family", ...]:
        """Where the loss may have several minima on this many rows, return convex ones to start from."""
        return ()

    def digest(self, observed: Observed, etas: Iterable[Floats]) -> Any:
        """Where the loss `profiles`, return sums that add over blocks of rows and determine `settled`."""
        raise NotImplementedError

    def settled(self, digest: Any) -> Sequence["Family"]:
        """Return for each model a family `over_rows`, with what this one profiles out held at its best."""
        raise NotImplementedError

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """Return the prediction on the response's scale.

        Classes get a probability each, before the rows' axis.
        """

    def tally(self, y: Floats, weights: Floats) -> Floats:
        """Return the sum of each outcome's weights or, for numbers, of the weights and the weighted y."""
        return np.array([weights.sum(), weights @ y])

    @abstractmethod
    def null_intercepts(self, tally: Floats) -> Floats:
        """Return each equation's intercept in the model with no column or offset, kept finite."""

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        """Return each observation's share of −2 log L that no coefficient changes."""
        return np.zeros_like(y)

    def profiled(self, deviance: Floats, n: float) -> Floats:
        """Return −2 log L less that constant, at the best dispersion if that is profiled."""
        return deviance
