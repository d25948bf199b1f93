"""Information criteria."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.properties.cases import cases
from tests.properties.oracles import assert_close
from tests.properties.recipes import BY_LIKELIHOOD, BY_SQUARES, clause

methods = st.sampled_from(["subset", "forward", "backward", "hybrid", "ridge", "lasso", "enet", "pcr"])


@pytest.mark.parametrize("criterion", BY_LIKELIHOOD + BY_SQUARES)
@settings(max_examples=settings.default.max_examples // 3)
@given(methods, st.data())
def test_each_criterion_has_its_formula_and_picks_its_best_value(criterion, method, data):
    case = data.draw(cases(["gaussian"]) if criterion in BY_SQUARES else cases())
    fit, model = case.fit(clause(method, f"criterion={criterion}")), case.model
    path, links = fit.path, model.link(fit.path_coef)
    d = path["df" if "df" in path else "size"]
    rows = np.unique(np.linspace(0, len(path) - 1, 6).astype(int))
    assert_close(path["score"][rows], [model.score(criterion, links[row], d[row]) for row in rows], 1e-6)
    assert_close(
        fit.chosen["score"], path["score"].max() if criterion == "adjR2" else path["score"].min(), 1e-9
    )


@given(cases(["gaussian"], aliases=()))
def test_the_paths_table_has_the_textbooks_statistics(case):
    model, path = case.model, case.fit("select=forward").path
    fits = [model.fit(terms) for terms in path["terms"]]
    for name in ("AIC", "BIC", "Cp", "adjR2"):
        np.testing.assert_allclose(
            path[name],
            [model.score(name, each.eta, each.size) for each in fits],
            1e-7,
            1e-12 * (name == "adjR2"),
        )
    assert_close(path["R2"], 1 - path["deviance"] / model.fit([]).deviance)
    assert_close(path["mallows_cp"].iloc[-1], model.p + model.ones)


@given(cases(["gaussian"], numbers=7), st.sampled_from(["subset", "forward", "backward", "lasso"]))
def test_l0_at_twice_the_error_variance_over_n_picks_what_cp_picks(case, method):
    price = 2 * case.model.error_variance / case.model.n
    by_price, by_cp = (case.fit(clause(method, f"criterion={name}")) for name in (f"L0({price})", "Cp"))
    assert by_price.terms == by_cp.terms
    assert_close(by_price.chosen["score"], by_cp.chosen["score"])


@given(cases(numbers=7))
def test_a_dearer_criterion_never_picks_a_larger_subset(case):
    aic, bic, ebic = (case.fit(f"select=subset({name})").chosen["size"] for name in ("AIC", "BIC", "EBIC"))
    assert ebic <= bic <= aic


@given(
    cases(["gaussian"], ["wide"], weighting="none"),
    st.sampled_from(["auto", "BIC"]),
    st.sampled_from(["forward", "hybrid"]),
)
def test_with_more_columns_than_rows_the_criterion_is_ebic_and_paths_end_at_half_the_rows(case, name, walk):
    fit = case.fit(f"select={walk}({name})")
    assert "criterion=EBIC" in str(fit.spec)
    assert fit.path["size"].max() == case.rows // 2


@given(
    cases(["gaussian"], numbers=5, keep=(), aliases=(), offset=False, wild=False),
    st.sampled_from(["subset", "forward", "backward", "hybrid"]),
    st.sampled_from(["AIC", "BIC", "adjR2", "Cp", "cv(fold)"]),
)
def test_the_smallest_perfect_model_wins(case, method, criterion):
    frame = case.frame.assign(y=3 * case.frame["x1"])
    assert case.fit(f"select={method}({criterion})", frame).terms == ["x1"]
