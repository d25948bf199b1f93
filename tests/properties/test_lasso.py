"""The lasso and the elastic net, with ridge where a theorem covers all three."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import regspec
from tests.properties.cases import (
    FAMILIES,
    LARGE,
    SHAPES,
    SMALL,
    Case,
    cases,
    orthonormal_frames,
    response,
    seeds,
)
from tests.properties.optimality import grouped_violation, penalty_scale, penalty_weights, violation
from tests.properties.oracles import assert_close
from tests.properties.recipes import PENALTIES, clause, listed

# The promised accuracy, on the path and for the chosen model.
ON_THE_PATH, WHEN_CHOSEN = 1e-4, 1e-8
alphas = st.sampled_from([1, 0.5, 0.05])
objectives = st.sampled_from(["auto", "mean", "sum", "glmnet"])
shares = st.floats(0.02, 0.95)


def largest_lambda(model):
    """The lasso's: the strongest pull on a standardised column, once the kept terms are fitted."""
    residuals = model.y - model.mean(model.fit(model.keep).eta)
    pull = model.average(model.centred(model.x) * residuals[:, None]) / penalty_scale(model)
    return np.abs(pull[model.free]).max()


def candidates(fit, model):
    """Some rows of the path, with its ends: λ and the coefficients."""
    rows = np.unique(np.linspace(0, len(fit.path) - 1, 23).astype(int))
    return zip(fit.path["lambda"].to_numpy()[rows], fit.path_coef[model.names].to_numpy()[rows], strict=True)


@given(orthonormal_frames(), st.floats(0.01, 6), st.floats(0, 3))
def test_orthonormal_lasso_is_soft_thresholding_and_the_elastic_net_shrinks_it(frame, lasso, ridge):
    plain = frame.drop(columns="y").T @ frame["y"]
    thresholded = np.sign(plain) * np.maximum(np.abs(plain) - lasso / 2, 0)
    for penalty, expected in {
        f"lasso({lasso}, objective=sum, standardize=false)": thresholded,
        f"lasso({lasso / 2 / np.sqrt(len(frame))})": thresholded,
        f"enet(lasso={lasso}, ridge={ridge}, standardize=false)": thresholded / (1 + ridge),
    }.items():
        found = regspec.fit(f"y ~ . | penalty={penalty}", frame).coef[plain.index]
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shapes", [SMALL, LARGE], ids=["small", "large"])
@settings(max_examples=settings.default.max_examples // 2)
@given(st.data(), st.sampled_from([1, 0.5, 0.05, 0]), objectives)
def test_the_kkt_conditions_hold_on_the_path_and_when_chosen(shapes, family, data, alpha, objective):
    case = data.draw(cases([family], shapes))
    standardize, model = case.wild or data.draw(st.booleans()), case.model
    fit = case.fit(
        f"penalty=enet({alpha}, criterion=L0(0.02), objective={objective}, standardize={standardize})"
    )
    form = alpha, objective, standardize
    for strength, beta in candidates(fit, model):
        assert violation(model, beta, strength, *form) <= ON_THE_PATH
    assert violation(model, fit.coef[model.names].to_numpy(), fit.chosen["lambda"], *form) <= WHEN_CHOSEN
    assert_close(fit.path["deviance"], model.deviance(model.link(fit.path_coef)), 1e-6)


@settings(max_examples=settings.default.max_examples // 4)
@given(seeds, st.sampled_from(FAMILIES), st.sampled_from([1, 0.5]))
def test_screening_loses_no_column_on_a_coarse_grid(seed, family, alpha):
    case = Case(seed, family, rows=150, numbers=3000, correlation=0.5)
    model, top = case.model, largest_lambda(case.model) / alpha
    fit = case.fit(f"penalty=enet({alpha}, lambda=grid({top / 100}, {top}, 8), criterion=size(1000))")
    for strength, beta in candidates(fit, model):
        assert violation(model, beta, strength, alpha) <= ON_THE_PATH


@given(cases(shapes=tuple(SHAPES)), alphas, shares)
def test_a_lambda_off_the_path_is_solved_and_not_interpolated(case, alpha, share):
    model, top = case.model, largest_lambda(case.model)
    fit = case.fit(f"penalty=enet({alpha}, lambda={listed([top, top / 100])}, criterion=size(1000))")
    beta = fit.at(lambda_=share * top).coef[model.names].to_numpy()
    assert violation(model, beta, share * top, alpha) <= WHEN_CHOSEN


@given(cases(shapes=("tall", "wide", "large"), factors=("g", "h")), alphas)
def test_the_grouped_penalty_meets_its_optimality_conditions(case, alpha):
    fit, model = case.fit(f"penalty=enet({alpha}, grouped=true, criterion=size(5))"), case.model
    for strength, beta in candidates(fit, model):
        assert grouped_violation(model, beta, strength, alpha) <= ON_THE_PATH
    assert (
        grouped_violation(model, fit.coef[model.names].to_numpy(), fit.chosen["lambda"], alpha) <= WHEN_CHOSEN
    )


@given(cases(shapes=tuple(SHAPES)), alphas)
def test_the_automatic_grid_starts_at_the_smallest_lambda_that_zeroes_everything(case, alpha):
    fit, model = case.fit(f"penalty=enet({alpha}, criterion=EBIC)"), case.model
    first, second = fit.path_coef[model.names].to_numpy()[:2, model.free]
    assert not first.any()
    assert second.any()
    end = 1e-2 if model.n < model.p else 1e-4
    top = largest_lambda(model) / penalty_weights(model, alpha, "auto")[0]
    assert_close(fit.path["lambda"][:2], [top, top * end ** (1 / 99)])


@given(cases(), st.sampled_from(PENALTIES))
def test_lambda_zero_is_the_plain_fit_and_infinity_the_empty_one(case, penalty):
    for strength, terms in (("0", case.terms), ("Inf", case.keep)):
        fit = case.fit(clause(penalty, f"lambda={strength}"))
        assert_close(case.model.link(fit.coef), case.model.fit(terms).eta)


@given(cases(shapes=SMALL), st.sampled_from([0, 1]))
def test_the_elastic_net_at_alpha_zero_and_one_is_ridge_and_the_lasso(case, alpha):
    mixed = case.fit(f"penalty=enet({alpha}, criterion=EBIC)")
    pure = case.fit(clause("lasso" if alpha else "ridge", "criterion=EBIC"))
    assert_close(mixed.path["lambda"], pure.path["lambda"])
    assert_close(case.model.link(mixed.path_coef), case.model.link(pure.path_coef))


@given(cases(shapes=SMALL), st.just(0) | alphas, shares)
def test_each_bound_has_its_lambda(case, alpha, share):
    model = case.model
    strength = share * largest_lambda(model) * model.n
    penalised = case.fit(f"penalty=enet({alpha}, lambda={strength}, objective=sum)")
    b = (penalised.coef[model.names] * penalty_scale(model))[model.free]
    bounded = case.fit(f"penalty=enet({alpha}, bound={alpha * np.abs(b).sum() + (1 - alpha) * b @ b})")
    assert_close(model.link(bounded.coef), model.link(penalised.coef), 1e-6)
    assert_close(bounded.chosen["lambda"], strength, 1e-5)


@given(cases(shapes=SMALL, aliases=("twin",)), st.sampled_from([0, 0.1, 0.9]), shares)
def test_duplicate_columns_share_an_elastic_net_coefficient(case, alpha, share):
    coef = case.fit(f"penalty=enet({alpha}, lambda={share**2 * largest_lambda(case.model)})").coef
    assume(coef["x1"] or coef["twin"])
    assert_close(coef["twin"], coef["x1"], 1e-6)


@given(cases(), alphas, shares, st.booleans())
def test_the_relaxed_fit_is_the_plain_fit_of_the_active_set(case, alpha, share, grouped):
    model, options = case.model, f"{alpha}, lambda={share * largest_lambda(case.model)}, grouped={grouped}"
    active = (case.fit(f"penalty=enet({options})").coef[model.names] != 0) | ~model.free
    relaxed = case.fit(f"penalty=enet({options}, relax=true)")
    assert_close(model.link(relaxed.coef), model.fit_to(model.x[:, active]).eta)


@settings(max_examples=settings.default.max_examples // 4)
@given(seeds, st.sampled_from(FAMILIES), st.sampled_from([0, 0.5, 1]), st.booleans(), st.booleans())
def test_sparse_columns_give_the_fit_of_dense_ones(seed, family, alpha, grouped, intercept):
    # Only a design of over a million cells is kept sparse.
    rng, n, p = np.random.default_rng(seed), 7200, 150
    x = rng.random((n, p)) * (rng.random((n, p)) < 0.03)
    dense = pd.DataFrame(x * 10.0 ** rng.integers(-3, 4, p)).add_prefix("x")
    y = response(rng, family, x[:, :20] @ rng.normal(size=20))
    others = {"g": rng.choice([*"abcd"], n), "y": y, "w": rng.uniform(1, 3, n)}
    options = f"{alpha}, lambda=[0.03, 0.01, 0.003], criterion=cv(3), grouped={grouped and alpha > 0}"
    spec = f"y ~ {int(intercept)} + . | family={family} | penalty=enet({options}) | weights=w | keep=x0"
    expected = regspec.fit(spec, dense.assign(**others))
    found = regspec.fit(spec, dense.astype(pd.SparseDtype(float, 0)).assign(**others))
    assert_close(found.path["score"], expected.path["score"], 1e-5)
    assert_close(found.fitted, expected.fitted)
