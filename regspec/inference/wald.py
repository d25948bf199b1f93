"""Standard errors, tests and 95% limits for an unpenalised model, in original units."""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import listing
from regspec.estimators.fitted import Fitted
from regspec.inference.covariance import clustered, robust
from regspec.problem.design import Design
from regspec.runtime.caching import cached_property
from regspec.solvers.likelihood.dispersion import UNIT, model_dispersion, overdispersion_notes
from regspec.solvers.likelihood.regression import Parameters, Regression

UPPER_QUANTILE = 0.975
# A smaller share of a variance than this is rounding error.
NO_SHARE = 1e-10


@dataclass(frozen=True, eq=False)
class Inference:
    kind: str  # classical, robust, cluster or profile
    # Where the table's rows lie among the model's intercepts and then each predictor's slopes.
    positions: Ints
    table: dict[str, Floats]
    df: float  # of Student's t; infinite for the normal distribution
    dispersion: float
    notes: tuple[str, ...]
    fitted: Fitted
    spread: Floats  # the covariance of `fitted.theta`
    shown: Bools  # which of the parameters have a row

    @property
    def test(self) -> str:
        """How whole terms are tested."""
        if self.kind in ("robust", "cluster"):
            return "Wald"
        return "F" if self.df < np.inf else "likelihood-ratio"

    @cached_property
    def scaled_covariance(self) -> Floats:
        """In the solver's units. Where HC3 is missing, it has the model's own variance for those rows."""
        whole = self.fitted.natural(self.spread)
        return whole if self.shown.all() else whole[np.ix_(self.shown, self.shown)]

    @cached_property
    def covariance(self) -> Floats:
        units = _Units.of(self.fitted.regression)
        size = np.where(np.isnan(self.table["se"]), np.nan, 1 / units.unit[self.shown])
        matrix = units.uncentred(units.uncentred(self.spread).T)
        with np.errstate(over="ignore"):
            return matrix[np.ix_(self.shown, self.shown)] * size * size[:, None]

    def of_columns(self, wanted: Bools) -> "Inference":
        """With rows for the slopes of these of the design's columns alone."""
        parameters = self.fitted.regression.parameters
        shown = parameters.by_column(wanted[parameters.columns], 0) > 0
        table = {name: values[shown] for name, values in self.table.items()}
        return replace(self, positions=self.positions[shown], table=table, shown=shown)


@dataclass(frozen=True, eq=False)
class _Units:
    """The way to original units. Scaling comes last, so that a column on a wild scale keeps its error."""

    parameters: Parameters
    centres: Floats  # by column, in the solver's units
    unit: Floats  # by parameter

    @staticmethod
    def of(regression: Regression) -> "_Units":
        parameters, model = regression.parameters, regression.design.model
        unit = model.unit[parameters.columns]
        return _Units(parameters, model.centre[parameters.columns] / unit, parameters.by_column(unit, 1.0))

    def uncentred(self, theta: Floats) -> Floats:
        parameters = self.parameters
        if (whitening := parameters.whitening) is None:
            return parameters.shifted(theta, self.centres)
        # Two shifts in turn could cancel each other.
        whitening = whitening._replace(mean=whitening.mean + self.centres)
        return replace(parameters, whitening=whitening).natural(theta)

    def variances(self, covariance: Floats) -> Floats:
        """The diagonal after uncentring. Unless columns are whitened, only the intercepts' changes."""
        count = len(covariance) if self.parameters.whitening else self.parameters.first_slope
        rows = self.uncentred(covariance)[:, :count].T
        return np.append(self.uncentred(rows).diagonal(), covariance.diagonal()[count:])


def to_original_units(design: Design, columns: Ints) -> Floats:
    """The matrix that takes the parameters of an unpenalised model of these columns to original units."""
    units = _Units.of(Regression.of(design, columns))
    return (units.uncentred(np.eye(len(units.unit))) / units.unit).T


def infer(
    fitted: Fitted,
    is_robust: bool,
    clusters: Ints | None,
    is_full: bool = False,
) -> Inference:
    """`is_full` says that the model was offered every column."""
    from scipy.special import chdtrc, stdtr, stdtrit

    design = fitted.regression.design
    model = fitted.regression.coefficients(fitted.theta)
    if fitted.profile:
        kind = "profile"
    elif clusters is not None:
        kind = "cluster"
    else:
        kind = "robust" if is_robust else "classical"
    known = fitted.known_dispersion is not None or (
        design.family.dispersion == "auto" and kind != "classical"
    )
    if known:
        dispersion = replace(UNIT, phi=fitted.known_dispersion or 1.0)
    else:
        dispersion = model_dispersion(design, model, is_full)
    notes, df = [] if known else overdispersion_notes(design), dispersion.df
    units = _Units.of(fitted.regression)
    missing = np.zeros(len(units.unit), bool)
    if kind == "cluster" and clusters is not None:
        spread, df = clustered(fitted, clusters), int(clusters.max())
    elif kind == "robust":
        spread, exact = robust(fitted, dispersion.phi)
        if exact is not None:
            shares, wholes = (units.variances(each) for each in (exact, fitted.inverse))
            missing = shares > NO_SHARE * wholes
            notes += _leverage_notes(design, units.parameters, missing)
    else:
        spread = fitted.inverse * dispersion.phi if dispersion.phi != 1 else fitted.inverse
    estimate = units.uncentred(fitted.theta) / units.unit
    se = np.sqrt(np.maximum(units.variances(spread), 0)) / units.unit
    se[missing] = np.nan
    if fitted.profile:
        lower, upper, statistic = fitted.profile.limits(to_original_units(design, model.columns))
        p = chdtrc(1, statistic)
    else:
        with np.errstate(all="ignore"):
            statistic = estimate / se
        p, reach = 2 * stdtr(df, -np.abs(statistic)), stdtrit(df, UPPER_QUANTILE)
        lower, upper = estimate - reach * se, estimate + reach * se
    table = {"estimate": estimate, "se": se, "statistic": statistic, "p": p, "lower": lower, "upper": upper}
    positions, shown = units.parameters.positions(model.columns, design.p), np.ones(len(se), bool)
    return Inference(kind, positions, table, df, dispersion.phi, tuple(notes), fitted, spread, shown)


def _leverage_notes(design: Design, parameters: Parameters, missing: Bools) -> list[str]:
    names = ["the intercept"] * parameters.first_slope + [
        design.layout.columns[at] for at in parameters.columns
    ]
    return [
        f"There is no robust error for {listing(np.array(names)[missing])}: it rests on a row of leverage 1, "
        "such as the only row of a level, which is fitted exactly whatever its response. Merge rare levels."
    ] * int(missing.any())
