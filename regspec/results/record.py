"""A record is all that a fit knows without its training rows. It is what a saved model holds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.validation import Validation
from regspec.design.blueprint import Blueprint
from regspec.design.terms import Variable
from regspec.errors import RegspecError, not_saved
from regspec.families.baseline import Baseline
from regspec.families.family import Family
from regspec.inference.smooths import SmoothTable
from regspec.language.spec import Spec
from regspec.language.values import listed
from regspec.problem.loadings import Loadings
from regspec.problem.span import Span
from regspec.responses.covariance import Covariance
from regspec.responses.held_out import Residuals
from regspec.responses.learnt import Auxiliary
from regspec.responses.response import Response
from regspec.results.absorbed import AbsorbedFactor
from regspec.results.answers import Answer
from regspec.results.groups import GroupErrors, Groups
from regspec.results.model_average import ModelAverage
from regspec.results.profile import Profile
from regspec.results.ranges import Ranges
from regspec.runtime.caching import cached_property
from regspec.solvers.path import Shares, Shortlist


@dataclass(frozen=True, eq=False)
class Errors:
    """These are standard errors, tests and limits. Under infer= they are those of a separate fit."""

    kind: str  # classical, robust (HC3), HC1, cluster (HC1), jackknife, autocorrelation or profile
    table: Mapping[str, Floats]
    positions: Ints  # of the table's rows, among the intercepts and then each predictor's slopes
    df: float = math.inf  # of Student's t
    dispersion: float = 1.0
    test: str = ""  # of whole terms: F, likelihood-ratio or Wald
    n: int | None = None  # the observations that it rests on
    terms: tuple[int, ...] = ()  # all that were fitted
    controls: tuple[int, ...] = ()  # those of them that are there only because they predict a kept term
    reason: str = ""  # what sets the rows apart: clusters, order, both, weights, overdispersion or nothing
    smooths: SmoothTable | None = None

    @property
    def profiled(self) -> bool:
        """This says whether the limits are from a profile likelihood, and are not Wald's."""
        return self.kind == "profile" or self.test == "scaled likelihood-ratio"


@dataclass(frozen=True, eq=False)
class Record:
    name: str
    spec: Spec
    version: str  # of the regspec that made the fit
    source: str  # the data file's name, if there was one
    rows_read: int
    rows_used: int
    n: int
    outcome_counts: tuple[float, ...] | None  # of each class, or of non-events and then events
    blueprint: Blueprint
    intercept: float | Floats  # one for each equation, if there are several
    slopes: Floats  # for every column, in original units; predictors by columns, if there are several
    spreads: Floats  # each column's standard deviation, which puts the slopes on one scale
    terms: Ints
    path: Mapping[str, Any]  # the table's columns; `terms` holds each candidate's term numbers
    chosen: int
    errors: Errors | None
    validation: Validation | None
    notes: tuple[str, ...]
    kept: tuple[int, ...] = ()  # the terms of keep=
    span: Span | None = None
    weight_unit: float = 1.0  # the relative weight that counts as 1 in the dispersion
    baseline: Baseline | None = None
    estimates: Mapping[str, float] | None = None  # of the chosen model, that the path does not have
    shortlist: Shortlist | None = None
    shares: Shares | None = None
    step_errors: str = "classical"  # under criterion=pvalue, the kind of errors that the tests used
    clusters: int | None = None  # how many there are, if that was recorded
    in_parts: bool = False
    missing: Mapping[str, int] | None = None  # the gaps in each of the data's columns
    smooths: SmoothTable | None = None  # of the model itself
    groups: Groups | None = None  # the random effects
    absorbed: tuple[AbsorbedFactor, ...] = ()  # their effects take the place of the intercept
    # A fit that has its training rows works these out only when they are needed.
    data_sha256: str = ""
    ranges: Ranges | None = None
    profile: Profile | None = None
    covariance: Covariance | None = None
    tests: pd.DataFrame | None = None
    smearing: float | None = None
    residuals: Residuals | None = None
    answers: tuple[Answer, ...] = ()  # for contrast=, and for each spline
    diagnostics: Mapping[str, pd.DataFrame] | None = None  # under vif, and the response's assumption
    loadings: Loadings | None = None
    group_errors: GroupErrors | None = None
    average: ModelAverage | None = None  # under subset(average=true)

    @property
    def response(self) -> Response:
        return self.blueprint.response

    @property
    def family(self) -> Family:
        return self.response.family

    @property
    def learnt(self) -> Auxiliary:
        return Auxiliary(self.estimates, self.baseline, self.smearing, self.covariance, self.residuals)

    @property
    def intercepts(self) -> int:
        """Return the number of intercepts that are coefficients. Cox's model has one only to centre η."""
        if self.absorbed:
            return 0
        return self.family.equations if self.blueprint.intercept and self.family.has_intercept else 0

    @property
    def parameters(self) -> Floats:
        """Return the intercepts, and then each predictor's slopes."""
        return np.append(np.ravel(self.intercept)[: self.intercepts], self.slopes)

    @property
    def term_names(self) -> list[str]:
        """Return the names of all the model's terms, among which a smooth's straight line has its own."""
        return [self.blueprint.term_names[term] for term in self.terms]

    @property
    def selects_terms(self) -> bool:
        penalty = self.spec["penalty"]
        sparse = penalty and penalty.name != "ridge" and listed(penalty["alpha"]) != (0,)
        return bool(self.spec["select"] or sparse)

    @property
    def allows_inference(self) -> bool:
        """This says whether its spec would take infer=split, to give p-values after selection."""
        return self.selects_terms and not self.in_parts and self.spec["missing"].name != "impute"

    @property
    def refitted(self) -> bool:
        """Say whether `errors` are of another fit than the model."""
        infer = self.spec["infer"]
        if not (self.errors and infer):
            return False
        is_the_selected_fit = infer.name == "naive" and self.spec["select"] and not self.shortlist
        return not is_the_selected_fit

    @property
    def component_count(self) -> int:
        return int(self.path["components"][self.chosen]) if "components" in self.path else 0

    @property
    def read_besides_terms(self) -> list[Variable]:
        """These are the strata, random slopes and absorbed factors, on which a prediction may depend."""
        absorbed = (factor.variable for factor in self.absorbed)
        return [*self.response.conditions, *self.blueprint.random_slopes, *absorbed]

    def lacks(self, what: str) -> RegspecError:
        return RegspecError(not_saved(what))

    @cached_property
    def used_columns(self) -> Ints:
        return np.flatnonzero(np.atleast_2d(self.slopes).any(axis=0))
