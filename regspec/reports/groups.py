"""This words what summaries and reports say of random effects."""

from collections.abc import Iterator

import numpy as np

from regspec.errors import counted, listing
from regspec.reports.tables import Exhibit
from regspec.reports.wording import figure
from regspec.results.result import Result


def variances(fit: Result) -> Exhibit | None:
    """Return each random effect's standard deviation and correlations, and the intraclass correlation."""
    if not fit._record.groups:
        return None
    table = fit.random
    names = [f"{group} {term}".rstrip() for group, term in zip(table["group"], table["term"], strict=True)]
    figures = {"sd": [figure(value) for value in table["sd"]]}
    for column in table.columns[3:]:
        heading = f"corr. with {column.removeprefix('corr_')}"
        figures[heading] = ["" if np.isnan(value) else f"{value:z.2f}" for value in table[column]]
    return Exhibit("Random effects", names, figures, _intraclass(fit))


def _intraclass(fit: Result) -> str:
    groups = fit._record.groups
    assert groups is not None
    if (shares := groups.shares) is None:
        return ""
    factors = fit._record.blueprint.random
    sentence = f"The intraclass correlation is {shares.sum():.3f}"
    if len(factors) > 1:
        each = (f"{share:.3f} for {factor.name}" for share, factor in zip(shares, factors, strict=True))
        sentence += f" ({listing(each)})"
    if groups.residual_variance is None:
        sentence += ", on the scale of the link"
    if any(factor.variables for factor in factors):
        sentence += ", on average over the rows"
    return f"{sentence}."


def sentences(fit: Result) -> Iterator[str]:
    """Yield what a methods section says of the random effects, and of how they were estimated."""
    record = fit._record
    factors = record.blueprint.random
    if not factors:
        return
    for factor in factors:
        effects = ["intercept" if name == "(Intercept)" else f"slope of {name}" for name in factor.effects]
        joint = ""
        if len(effects) > 1 and len(factor.parts) in (1, len(effects)):
            joint = ", which were correlated" if len(factor.parts) == 1 else ", which were independent"
        groups = counted(len(factor.levels), "group")
        yield f"Each of the {groups} of {factor.name} had a random {listing(effects)}{joint}."
    if not record.family.quadratic:
        is_lone = len(factors) == 1 and not factors[0].variables and not record.blueprint.smooths
        method = "adaptive Gauss-Hermite quadrature" if is_lone else "Laplace's method"
        yield f"The effects were integrated out by {method}."
    elif fit.spec["penalty"] and not fit.spec["penalty"]["relax"]:
        yield "The variances were estimated by maximum likelihood, together with the penalised coefficients."
    else:
        compared = ", and models were compared by maximum likelihood" if fit.spec["select"] else ""
        yield f"The variances were estimated by restricted maximum likelihood (REML){compared}."
    if record.family.quadratic and record.errors and record.errors.kind == "classical":
        yield "Tests had Satterthwaite's degrees of freedom."
