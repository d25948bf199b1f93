"""Principal components regression and partial least squares."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import regspec
from tests.properties.cases import cases
from tests.properties.optimality import penalty_scale
from tests.properties.oracles import assert_close, basis_of
from tests.properties.recipes import REDUCTIONS
from tests.responses import ALL_KINDS, columns_of

some_shapes = cases(numbers=5) | cases(["gaussian"], ("wide", "large", "large and wide"))


def without_kept(model, values):
    """Weighted, with the intercept and the kept columns regressed out."""
    roots = np.sqrt(model.weights)[:, None]
    kept = basis_of(roots * model.x[:, ~model.free])
    return roots * values - kept @ (kept.T @ (roots * values))


def fit_along(model, x, directions):
    return model.fit_to(np.column_stack([model.x[:, ~model.free], x @ directions]))


@given(cases() | cases(["gaussian"], ["wide"]), st.sampled_from(REDUCTIONS))
def test_every_component_gives_the_plain_fit_and_none_the_empty_one(case, method):
    full, empty = case.model.fit(case.terms), case.model.fit(case.keep)
    for count, expected in ((full.size - empty.size, full), (0, empty)):
        eta = case.model.link(case.fit(f"reduce={method}({count})").coef)
        assert_close(eta, expected.eta, 1e-6, unit=case.family != "gaussian")


@given(some_shapes, st.integers(1, 3), st.booleans())
def test_pcr_regresses_on_the_leading_singular_vectors(case, count, standardize):
    model, standardize = case.model, standardize or case.wild
    x = (model.centred(model.x) / penalty_scale(model, standardize))[:, model.free]
    _, values, directions = np.linalg.svd(without_kept(model, x), full_matrices=False)
    assume(values[count] < 0.99 * values[count - 1])
    fit = case.fit(f"reduce=pcr({count}, standardize={standardize})")
    assert_close(model.link(fit.coef), fit_along(model, x, directions[:count].T).eta, 1e-6)


@given(some_shapes, st.integers(1, 3), st.booleans())
def test_pls_regresses_on_the_krylov_space_of_the_cross_products(case, count, standardize):
    model, standardize = case.model, standardize or case.wild
    x = (model.centred(model.x) / penalty_scale(model, standardize))[:, model.free]
    null = model.fit(case.keep).eta
    target = model.y - model.mean(null)
    free = without_kept(model, x)
    krylov = free.T @ without_kept(model, target[:, None])
    for _ in range(count - 1):
        krylov = np.linalg.qr(np.column_stack([krylov, free.T @ (free @ krylov[:, -1])]))[0]
    fit = case.fit(f"reduce=pls({count}, standardize={standardize})")
    assert_close(model.link(fit.coef), fit_along(model, x, krylov).eta, 1e-6)


@given(cases(["gaussian"], ("wide", "large")))
def test_pls_fits_at_least_as_closely_as_pcr(case):
    """De Jong (1993)."""
    pcr, pls = (case.fit(f"reduce={name}(0:6, criterion=size(99))").path["deviance"] for name in REDUCTIONS)
    assert (pls <= pcr * (1 + 1e-9)).all()
    assert (np.diff(pls) <= 0).all()


@pytest.mark.parametrize("kind", ALL_KINDS)
@pytest.mark.parametrize("method", REDUCTIONS)
def test_in_every_family_the_path_runs_from_the_kept_model_to_the_plain_one(kind, method):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(80, 4)), columns=list("abcd"))
    frame, spec = frame.assign(**columns_of(kind, frame["a"].to_numpy(), random)), ALL_KINDS[kind][1].format
    fit = regspec.fit(spec("a + b + c + d") + f" | reduce={method}(criterion=cv(3)) | keep=b", frame)
    for count, terms in ((0, "b"), (3, "a + b + c + d")):
        assert_close(
            fit.at(components=count).predict(frame), regspec.fit(spec(terms), frame).predict(frame), 1e-6
        )
    assert (np.diff(fit.path["deviance"]) < 1e-8).all()
