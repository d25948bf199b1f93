"""Stability selection: its halves, its bound, and what it keeps."""

import numpy as np
import pandas as pd
import pytest

import regspec
from tests import responses


def sparse_signal(seed, rows=160, columns=200):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return x.assign(y=x.iloc[:, :4] @ [1, -1, 1, -1] + random.normal(size=rows))


@pytest.mark.parametrize("method", ["select=forward", "penalty=lasso"])
def test_it_keeps_the_signal_with_under_a_third_of_the_lassos_false_terms(method):
    stable = lasso = 0
    for seed in range(4):
        data, true = sparse_signal(seed), {"x0", "x1", "x2", "x3"}
        terms = set(regspec.fit(f"y ~ . | {method}(criterion=stability(pairs=15))", data).terms)
        assert true <= terms
        stable += len(terms - true)
        lasso += len(set(regspec.fit("y ~ . | penalty=lasso", data).terms) - true)
    assert stable < min(lasso / 3, 4)


@pytest.mark.parametrize("method", ["select=forward", "penalty=lasso"])
@pytest.mark.parametrize(("cutoff", "false", "q"), [(0.75, 1, 5), (0.9, 2, 8), (0.6, 0.5, 2)])
def test_each_half_gives_as_many_terms_as_the_bound_allows_and_the_stable_are_refitted(
    method, cutoff, false, q
):
    data = sparse_signal(0, columns=51)
    scheme = f"stability(cutoff={cutoff}, false={false}, pairs=5)"
    fit = regspec.fit(f"y ~ . | keep=x50 | {method}(criterion={scheme})", data)
    shares = fit.shares
    assert shares.drop("x50").sum() == pytest.approx(q)
    assert sorted(fit.terms) == sorted(shares.index[shares >= cutoff])
    plain = regspec.fit("y ~ " + " + ".join(fit.terms), data)
    assert fit.coef[plain.coef.index].tolist() == pytest.approx(plain.coef.tolist())


@pytest.mark.parametrize("method", ["select=forward", "penalty=lasso"])
@pytest.mark.parametrize("kind", ["binomial", "negbin", "multinomial", "ordinal", "cox"])
def test_it_finds_the_signal_in_every_kind_of_response(kind, method):
    random = np.random.default_rng(1)
    x = pd.DataFrame(random.normal(size=(240, 9))).add_prefix("x")
    data = x.assign(**responses.columns_of(kind, 1.5 * x.x4.to_numpy(), random))
    spec = responses.KINDS[kind][1].format(" + ".join(x))
    assert regspec.fit(f"{spec} | {method}(criterion=stability(cutoff=0.9, pairs=8))", data).terms == ["x4"]


@pytest.mark.parametrize(
    ("method", "words"),
    [
        ("select=forward(stability(false=0.01))", "choose none"),
        ("select=forward(stability(false=100))", "choose all"),
        ("select=forward(stability(cutoff=0.5))", "above 0.5"),
        ("select=forward(stability(pairs=10001))", "10,?000"),
        ("select=forward(stability, max=3)", "Leave out max="),
        ("select=backward(stability)", "no meaning for backward"),
        ("penalty=lasso(0.1, criterion=stability)", "Leave out lambda="),
        ("penalty=enet(alpha=c(0.5, 1), criterion=stability)", "one alpha"),
    ],
)
def test_what_cannot_work_is_refused(method, words):
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit(f"y ~ . | {method}", sparse_signal(0, 40, 8))


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_a_concave_path_may_fill_up_between_two_steps(penalty):
    data = sparse_signal(0, rows=60, columns=80).assign(y=lambda frame: 5 * frame["x0"] + frame["y"] / 10)
    for false in (0.03, 0.1, 0.3, 1):
        fit = regspec.fit(f"y ~ . | penalty={penalty}(criterion=stability(false={false}, pairs=5))", data)
        assert fit.shares.idxmax() == "x0"
