"""A record keeps the effects of absorbed factors and, on request, the errors of those."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from regspec import limits
from regspec.arrays import Bools, Ints
from regspec.errors import counted
from regspec.estimators.fitted import Fitted
from regspec.inference.wald import Inference, infer
from regspec.language.spec import Spec
from regspec.language.words.absorb import absorbed_factors
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.layout import Layout
from regspec.problem.rows import Rows
from regspec.responses.covariance import LevelErrors
from regspec.results.absorbed import AbsorbedFactor
from regspec.solvers.absorbed.poisson import NO_COUNTS
from regspec.solvers.absorbed.rows import AbsorbedRows, absorbing
from regspec.solvers.absorbed.within import WithinRows, fields_of_rows
from regspec.solvers.likelihood.unpenalised import fit_columns


def recorded_factors(
    spec: Spec, design: Design, labels: Mapping[str, tuple[str, ...]], model: Coefficients
) -> tuple[AbsorbedFactor, ...]:
    """Return each factor's effects in one model, for columns in original units.

    The first factor takes the constant, so that each of the others has 0 for its first level.
    """
    assert isinstance(design, AbsorbedRows)
    # Under multiple imputation, the effects are the mean of those that each imputation gives the slopes.
    samples = [design] if design.imputations is None else design.imputations
    effects = np.mean([rows.effects(model)[0] for rows in samples if isinstance(rows, AbsorbedRows)], axis=0)
    spans = design.structure.spans
    known = design.known
    effects[spans[0]] += design.model.in_original_units(model).intercepts[0]
    for span in spans[1:]:
        first = effects[span][known[span]][0]
        effects[span] -= first
        effects[spans[0]] += first
    effects[~known] = NO_COUNTS
    idle = design.informative_projection.idle_change()
    factors = []
    for (name, variable), block, span in zip(
        absorbed_factors(spec).items(), design.factors, spans, strict=True
    ):
        weights = np.where(known[span], block.sums(design.weights), 0)
        mean = float(np.average(effects[span], weights=weights))
        levels = labels[name]
        if not block.present.all():
            levels = tuple(levels[code] for code in np.flatnonzero(block.present))
        own_idle = None if idle is None else idle[span][block.present]
        factors.append(AbsorbedFactor(name, variable, levels, effects[span][block.present], mean, own_idle))
    return tuple(factors)


def absorbed_notes(design: Design) -> Iterator[str]:
    """Yield a note on any levels that have no counts."""
    assert isinstance(design, AbsorbedRows)
    for block, span in zip(design.factors, design.structure.spans, strict=True):
        if empty := int(np.count_nonzero(block.present & ~design.known[span])):
            yield (
                f"Every count is 0 in {counted(empty, 'level')} of {block.name}. Those rows are predicted to "
                "be 0, and say nothing of the slopes."
            )


def level_errors(design: Design, inference: Inference) -> LevelErrors | None:
    """Return the covariance of the levels' effects and the slopes, from a fit that has a column for each.

    It is None if there are too many levels for that. `design` is the whole sample.
    """
    assert isinstance(design, AbsorbedRows)
    regression = inference.fitted.regression
    within = regression.design  # under infer=split, it has only some of the rows
    assert isinstance(within, WithinRows)
    rows = absorbing(within.original, within.projection.structure.blocks)
    present = np.concatenate([block.present for block in design.factors])
    if np.count_nonzero(present) > limits.LEVELS_WITH_LIMITS or design.imputations is not None:
        return None
    known = rows.known
    informative = rows.take(np.flatnonzero(rows.structure.times(np.where(known, 0.0, 1.0)) == 0), rows.unit)
    assert isinstance(informative, AbsorbedRows)

    levels = _beside_baselines(known, rows.structure.spans)
    written_out = _with_indicators(informative, np.sort(regression.parameters.columns), levels)
    solution = fit_columns(written_out, np.arange(written_out.p))
    if solution.separated:
        return None
    kind = inference.errors.rule.kind
    se = {"classical": "classical", "HC1": "HC1", "cluster": "HC1"}.get(kind, "robust")
    found = infer(Fitted.of(written_out, solution.coefficients), is_full=True, se=se)
    matrix = found.scaled_covariance
    if found.kind == "classical":
        matrix = matrix * inference.errors.dispersion.phi / found.errors.dispersion.phi
    level_sizes = np.concatenate([np.bincount(block.codes) for block in informative.factors])
    return LevelErrors(
        known=known[present],
        levels=(np.cumsum(present) - 1)[levels],
        positions=found.positions,
        estimates=found.table["estimate"],
        df=found.table.get("df", np.full(len(matrix), inference.errors.df)),
        matrix=matrix,
        unsupported=found.scaled_unsupported,
        fewest_rows=int(level_sizes[level_sizes > 0].min()),
    )


def _with_indicators(rows: AbsorbedRows, columns: Ints, levels: Ints) -> Rows:
    """Return the rows with nothing absorbed: they have these columns, and indicators of these levels."""
    from scipy import sparse

    size = len(rows.y)
    by_factor = [
        sparse.csc_array((np.ones(size), (np.arange(size), block.codes)), (size, block.levels))
        for block in rows.factors
    ]
    indicators = sparse.hstack(by_factor, "csc")[:, levels]
    x = sparse.hstack([sparse.csc_array(rows.dense(columns)), indicators], "csc")
    width = x.shape[1]
    layout = Layout.of_columns(("",) * width, intercept=True)
    model = replace(rows.model, layout=layout, centre=np.zeros(width), unit=np.ones(width))
    return replace(Rows(**fields_of_rows(rows)), model=model, source=x, index=None)


def _beside_baselines(known: Bools, spans: list[slice]) -> Ints:
    """Return the known levels, but for the first of each factor."""
    return np.concatenate([span.start + np.flatnonzero(known[span])[1:] for span in spans])
