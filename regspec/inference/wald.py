"""An unpenalised model gets its standard errors, tests and 95% limits here, in original units."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import listing
from regspec.estimators.covariance.rule import NO_SHARE, ParameterCovariance, parameter_covariance
from regspec.estimators.fitted import Fitted
from regspec.problem.parameters import Parameters
from regspec.runtime.caching import cached_property
from regspec.solvers.likelihood.dispersion import overdispersion_notes
from regspec.solvers.likelihood.regression import Regression

LEVEL = 0.95

_ONE_CLUSTER = "one cluster, which cannot show how clusters vary"
_ONE_ROW = (
    "a row of leverage 1, such as the only row of a level, which is fitted exactly whatever its response. "
    "Merge rare levels"
)
# For each kind of errors, what a missing one rests on.
_RESTS_ON = {
    "robust": _ONE_ROW,
    "HC1": _ONE_ROW,
    "cluster": _ONE_CLUSTER,
    "jackknife": _ONE_CLUSTER,
    "autocorrelation": "one short span of time, which cannot show how the series drifts",
}


@dataclass(frozen=True, eq=False)
class Inference:
    """This is a model's table, with the covariance that it comes from."""

    errors: ParameterCovariance
    # Where the table's rows lie among the model's intercepts and then each predictor's slopes.
    positions: Ints
    table: dict[str, Floats]
    notes: tuple[str, ...]
    shown: Bools  # which of the parameters have a row
    missing: Bools  # which of the parameters have no error
    profiled: bool  # whether limits and tests come from the estimator's profile, and are not Wald's

    @property
    def fitted(self) -> Fitted:
        return self.errors.fitted

    @property
    def kind(self) -> str:
        """Return the kind of its `Rule`, or profile."""
        kind = self.errors.rule.kind
        return "profile" if self.profiled and kind == "classical" else kind

    @property
    def test(self) -> str:
        """Return how whole terms are tested."""
        classical = self.errors.rule.kind == "classical"
        if self.profiled:
            return "likelihood-ratio" if classical else "scaled likelihood-ratio"
        if not classical:
            return "Wald"
        if self.errors.df_varies:
            return "Wald F"
        if self.fitted.smoothing:
            return "Wald F" if self.errors.df < np.inf else "Wald"
        return "F" if self.errors.df < np.inf else "likelihood-ratio"

    @cached_property
    def scaled_covariance(self) -> Floats:
        """This covariance is in the solver's units. The model's own variance stands in for a missing one."""
        return self._of_shown(self.fitted.natural(self.errors.matrix))

    @property
    def covariance_for_limits(self) -> Floats:
        """This is the same for predictions, whose limits also allow for the smoothness being estimated."""
        smoothing = self.fitted.smoothing
        if not smoothing or self.fitted.regression.design.sampling.se == "classical":
            return self.scaled_covariance
        doubt = smoothing.doubt(self.errors.dispersion.phi)
        return self.scaled_covariance + self._of_shown(self.fitted.natural(doubt))

    @property
    def scaled_unsupported(self) -> Floats | None:
        """Return the part of that which rests on one cluster or time.

        For a lone row the model's own will do.
        """
        if self.errors.unsupported is None or self.errors.rule.kind in ("robust", "HC1"):
            return None
        return self._of_shown(self.fitted.natural(self.errors.unsupported)) * self.errors.dispersion.phi

    @cached_property
    def covariance(self) -> Floats:
        """This covariance is in original units, with NaN for a parameter that has no error."""
        units = _Units.of(self.fitted.regression)
        factors = np.where(self.missing, np.nan, 1 / units.unit)[self.shown]
        matrix = self._of_shown(units.uncentred(units.uncentred(self.errors.matrix).T))
        with np.errstate(over="ignore"):
            return matrix * factors * factors[:, None]

    def table_at(self, level: float) -> dict[str, Floats]:
        """Return the table with limits of this level."""
        if level == LEVEL:
            return self.table
        df = np.full(len(self.shown), self.errors.df, float)
        df[self.shown] = self.table.get("df", self.errors.df)
        if not self.profiled:
            return self.table | wald_columns(self.table["estimate"], self.table["se"], df[self.shown], level)
        units = _Units.of(self.fitted.regression)
        variances = np.where(self.missing, np.nan, np.maximum(units.variances(self.errors.matrix), 0))
        columns = _profile_columns(self.errors, variances / units.variances(self.fitted.inverse), df, level)
        return self.table | {name: values[self.shown] for name, values in columns.items()}

    def df_of_each(self, gradients: Floats) -> Floats:
        """Return the degrees of freedom of some combinations of the table's rows, in the solver's units."""
        return self._df_under(self.errors, gradients)

    def _df_under(self, errors: ParameterCovariance, gradients: Floats) -> Floats:
        if not errors.df_varies:
            return np.full(len(gradients), errors.df)
        natural = errors.fitted.regression.parameters.natural(np.eye(len(self.shown)))
        return errors.df_of_each(gradients @ natural[:, self.shown].T)

    def _of_shown(self, matrix: Floats) -> Floats:
        return matrix if self.shown.all() else matrix[np.ix_(self.shown, self.shown)]

    def of_columns(self, wanted: Bools) -> "Inference":
        """Return the same inference with rows for the slopes of these of the design's columns alone."""
        parameters = self.fitted.regression.parameters
        shown = parameters.by_column(wanted[parameters.columns], 0) > 0
        table = {name: values[shown] for name, values in self.table.items()}
        return replace(self, positions=self.positions[shown], table=table, shown=shown)


@dataclass(frozen=True, eq=False)
class _Units:
    """This converts to original units.

    Scaling comes last, so that a column on a wild scale keeps its error.
    """

    parameters: Parameters
    centres: Floats  # by column, in the solver's units
    unit: Floats  # by parameter

    @staticmethod
    def of(regression: Regression) -> "_Units":
        parameters = regression.parameters
        model = regression.design.model
        unit = model.unit[parameters.columns]
        return _Units(parameters, model.centre[parameters.columns] / unit, parameters.by_column(unit, 1.0))

    def uncentred(self, theta: Floats) -> Floats:
        """Return the parameters for columns that are scaled and not centred."""
        whitening = self.parameters.whitening
        if whitening is None:
            return self.parameters.shifted(theta, self.centres)
        # Two shifts in turn could cancel each other.
        whitening = whitening._replace(mean=whitening.mean + self.centres)
        return replace(self.parameters, whitening=whitening).natural(theta)

    def contrasts(self) -> Floats:
        """Return the contrast of θ that gives each uncentred parameter."""
        return self.uncentred(np.eye(len(self.unit))).T

    def variances(self, covariance: Floats) -> Floats:
        """Return the diagonal after uncentring. Unless columns are whitened, only the intercepts' changes."""
        count = len(covariance) if self.parameters.whitening else self.parameters.first_slope
        rows = self.uncentred(covariance)[:, :count].T
        return np.append(self.uncentred(rows).diagonal(), covariance.diagonal()[count:])


def infer(fitted: Fitted, is_full: bool = False, se: str | None = None, profiled: bool = True) -> Inference:
    """Return the table of a fitted model, with the errors that its rows' sampling calls for.

    `is_full` says that the model was offered every column. `se` takes the place of the sampling's own.
    With `profiled` false, limits are Wald's even where the estimator has better ones.
    """
    design = fitted.regression.design
    parameters = fitted.regression.parameters
    errors = parameter_covariance(fitted, is_full, se)
    units = _Units.of(fitted.regression)
    notes = overdispersion_notes(design, errors.dispersion)

    missing = np.zeros(parameters.size, bool)
    if errors.unsupported is not None:
        missing = units.variances(errors.unsupported) > NO_SHARE * units.variances(fitted.inverse)
        notes += _missing_notes(errors, missing)
    variances = np.where(missing, np.nan, np.maximum(units.variances(errors.matrix), 0))
    estimate = units.uncentred(fitted.theta) / units.unit
    table: dict[str, Floats] = {"estimate": estimate, "se": np.sqrt(variances) / units.unit}

    df = np.full(parameters.size, errors.df, float)
    if errors.df_varies:
        df[~missing] = errors.df_of_each(units.contrasts()[~missing])
        df[missing] = np.nan
    profiled = profiled and fitted.profile is not None
    if profiled:
        table |= _profile_columns(errors, variances / units.variances(fitted.inverse), df)
    else:
        table |= wald_columns(estimate, table["se"], df)
    if errors.df_varies:
        table["df"] = df
    positions = parameters.positions(parameters.columns, design.p)
    return Inference(errors, positions, table, tuple(notes), np.ones(len(df), bool), missing, profiled)


def wald_columns(estimate: Floats, se: Floats, df: Floats, level: float = LEVEL) -> dict[str, Floats]:
    """Return the table's statistics, p-values and limits, from Student's t."""
    from scipy.special import stdtr, stdtrit

    with np.errstate(all="ignore"):
        statistic = estimate / se
    margin = stdtrit(df, (1 + level) / 2) * se
    p = 2 * stdtr(df, -np.abs(statistic))
    return {"statistic": statistic, "p": p, "lower": estimate - margin, "upper": estimate + margin}


def _profile_columns(
    errors: ParameterCovariance, design_effects: Floats, df: Floats, level: float = LEVEL
) -> dict[str, Floats]:
    """Return the same columns from the estimator's profile.

    Under robust errors, each coefficient's profile is divided by its design effect, which is the ratio of its
    robust variance to its classical one (Rao and Scott, 1984), and is then referred to F in place of χ².
    """
    from scipy.special import stdtr, stdtrit

    profile = errors.fitted.profile
    assert profile is not None
    regression = errors.fitted.regression
    units = _Units.of(Regression.of(regression.design, regression.parameters.columns))
    contrasts = units.contrasts() / units.unit[:, None]
    if errors.rule.kind == "classical":
        lower, upper, statistic = profile.limits(contrasts, float(stdtrit(np.inf, (1 + level) / 2)) ** 2)
    else:
        rises = design_effects * stdtrit(df, (1 + level) / 2) ** 2
        figures = np.full((3, len(contrasts)), np.nan)
        for row in np.flatnonzero(np.isfinite(rises)):
            figures[:, row] = np.ravel(profile.limits(contrasts[[row]], rises[row]))
        lower, upper, statistic = figures
        statistic = statistic / design_effects
    return {"statistic": statistic, "p": 2 * stdtr(df, -np.sqrt(statistic)), "lower": lower, "upper": upper}


def _missing_notes(errors: ParameterCovariance, missing: Bools) -> list[str]:
    if not missing.any():
        return []
    regression = errors.fitted.regression
    parameters = regression.parameters
    columns = parameters.by_column(parameters.columns, -1).astype(int)[missing]
    names = ("the intercept" if at < 0 else regression.design.layout.columns[at] for at in columns)
    cause = _RESTS_ON[errors.rule.kind]
    return [f"There is no robust error for {listing(dict.fromkeys(names))}: it rests on {cause}."]
