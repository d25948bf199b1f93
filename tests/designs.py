"""Designs made straight from arrays, for tests of the methods."""

import numpy as np

from regspec.families.catalogue import family_named
from regspec.language.parsing import parse
from regspec.problem.design import Model
from regspec.problem.layout import Layout
from regspec.problem.rows import Rows
from regspec.responses.catalogue import kind_of


def response_of(family):
    """The response that a spec would make for this family object."""
    power = f"(power={family.power})" if family.name == "tweedie" else ""
    formulas = {"cox": "Surv(t, y) ~ 1", "finegray": "Surv(t, y) ~ 1", "clogit": "y ~ strata(g)"}
    spec = parse(f"{formulas.get(family.name, 'y ~ 1')} | family={family.name}{power}")
    outcomes = {"outcomes": tuple(map(float, range(family.classes)))} if hasattr(family, "classes") else {}
    response = kind_of(family.name)(spec.response, spec["family"], **outcomes)
    vars(response)["family"] = family
    return response


def design_of(
    x, y, family="gaussian", *, widths=None, margins=None, kept=(), intercept=True,
    offset=None, counts=None, relative=None, trials=None, follow_up=None,
):  # fmt: skip
    """`x` is an array or a scipy sparse matrix; `kept` and `margins` number the terms."""
    n, p = x.shape
    widths = [1] * p if widths is None else widths
    layout = Layout(
        terms=tuple(f"t{term}" for term in range(len(widths))),
        columns=tuple(f"x{column}" for column in range(p)),
        starts=np.cumsum([0, *widths]),
        margins=margins or {},
        kept=np.isin(np.arange(len(widths)), kept),
        intercept=intercept,
    )
    centre, unit = np.zeros(p), np.ones(p)
    if isinstance(x, np.ndarray):
        centre = x.mean(axis=0) * intercept
        unit = np.sqrt(((x - centre) ** 2).mean(axis=0))
        unit[unit <= 1e-13 * np.abs(centre)] = 1
        x = np.asfortranarray((x - centre) / unit)

    def vector(values, default):
        return np.full(n, default) if values is None else np.array(values, float)

    family = family_named(family) if isinstance(family, str) else family
    model = Model(family, layout, centre, unit, response_of(family))
    vectors = vector(offset, 0.0), vector(counts, 1.0), vector(relative, 1.0), vector(trials, 1.0)
    return Rows(model, x, np.array(y, float), *vectors, follow_up)
