import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import regspec
from tests.frames import SQUARE, mixed

FRAME = mixed()[["y", "a", "b", "c", "g", "h"]]


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ .", "a b c g h"),
        ("y ~ a*b", "a b a:b"),
        ("y ~ b:a + a", "a b:a"),
        ("y ~ (a + b + c)^2 - a:c", "a b c a:b b:c"),
        ("y ~ (. - g - h)^3", "a b c a:b a:c b:c a:b:c"),
        ("y ~ g/(a + b)", "g g:a g:b"),
        ("y ~ (a + b)/c", "a b a:b:c"),
        ("y ~ a + b %in% a", "a a:b"),
        ("y ~ a + a + A + a:a", "a"),
        ("y ~ a - a + b", "b"),
        ("log(abs(y)) ~ . - g - h + offset(c)", "a b"),
        ("y ~ cols('[ab]') + cols(g, h)", "a b g h"),
        ("y ~ cols(1, 3)", "a b"),
    ],
)
def test_operators_expand_as_in_r(formula, terms):
    assert regspec.fit(formula, FRAME).terms == terms.split()


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("y ~ a - 1", "a"),
        ("y ~ 0 + g + h", "g[p] g[q] g[r] h[v]"),
        ("y ~ 0 + a + 1", "(Intercept) a"),
        ("y ~ a*h", "(Intercept) a h[v] a:h[v]"),
        ("y ~ a:h", "(Intercept) a:h[u] a:h[v]"),
        ("y ~ I(a^2) + I(b>0)", "(Intercept) I(a^2) I(b>0)[True]"),
        (
            "y ~ poly(a,2):h + h",
            "(Intercept) h[v] poly(a,2)[1]:h[u] poly(a,2)[2]:h[u] poly(a,2)[1]:h[v] poly(a,2)[2]:h[v]",
        ),
        ("y ~ relevel(g, ref='r')", '(Intercept) relevel(g,ref="r")[p] relevel(g,ref="r")[q]'),
        ("y ~ cut(a, c(-Inf, 0, Inf))", "(Intercept) cut(a,c(-Inf,0,Inf))[(0,Inf]]"),
    ],
)
def test_coefficient_names(formula, names):
    assert [name.replace(" ", "") for name in regspec.fit(formula, FRAME).coef.index] == names.split()


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("I(a^2)", FRAME.a**2),
        ("I(-a^2 + 2*b/4)", -(FRAME.a**2) + FRAME.b / 2),
        ("log(abs(a), 2)", np.log2(FRAME.a.abs())),
        ("pmin(a, b, 0)", FRAME[["a", "b"]].min(axis=1).clip(upper=0)),
        ("ifelse(a > 0, log(a), 0)", np.log(FRAME.a.where(FRAME.a > 0, 1))),
        (
            "I((g %in% c('p', 'r') & !(h == 'u')) * a)",
            (FRAME.g.isin(["p", "r"]) & (FRAME.h != "u")) * FRAME.a,
        ),
        ("sin(pi * a)", np.sin(np.pi * FRAME.a)),
        ("scale(a)", (FRAME.a - FRAME.a.mean()) / FRAME.a.std()),
    ],
)
def test_calculations(term, column):
    np.testing.assert_allclose(regspec.fit(f"y ~ {term}", FRAME).coef, np.polyfit(column, FRAME.y, 1)[::-1])


def test_a_header_that_looks_like_another_coefficient_is_told_apart():
    frame = FRAME.assign(**{"exp(a)": FRAME.b, "(Intercept)": FRAME.c})[["y", "a", "exp(a)", "(Intercept)"]]
    names = regspec.fit("y ~ . + exp(a)", frame).coef.index
    assert list(names) == ["(Intercept)", "a", "`exp(a)`", "`(Intercept)`", "exp(a)"]


def test_the_dot_leaves_out_columns_with_another_role_and_never_reads_a_removed_one():
    frame = FRAME.assign(
        w=2.0, fold=np.arange(120) % 3, who=np.arange(120), junk=["1", "x"] * 59 + ["2", None]
    )
    fit = regspec.fit("y ~ . - junk | weights=w | cluster=who | penalty=ridge(criterion=cv(fold))", frame)
    assert (fit.terms, fit.n) == (["a", "b", "c", "g", "h"], 120)


def test_the_dot_leaves_out_other_models_folds_and_the_resolved_spec_says_so():
    frame = FRAME.assign(fold=np.arange(120) % 3)
    fit = regspec.run("y ~ .\ny ~ . | penalty=lasso(criterion=cv(fold))", frame)["model1"]
    assert fit.terms == regspec.fit(fit.spec, frame).terms == ["a", "b", "c", "g", "h"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("y ~ x1 + xx2", "xx2.*Did you mean x2"),
        ("y ~ . - x3", "no column x3"),
        ("y ~ x1 | weights=w", "no column w"),
        ("y ~ x1 + y", "is the response"),
        ("y ~ x1 | keep=x2", "x2, which is not a term"),
        ("y ~ log(x1 + 1)", r"log\(x1 \+ 1\) is not finite at row 1, where x1 is -1"),
        ("y ~ I(sqrt(x2) > 0)", "has no value at row 1"),
        ("y ~ cut(x1, c(0, 5))", "has no value at row 1"),
        ("y ~ poly(x1, 2)", "distinct values"),
        ("y ~ log(factor(x1))", "labels"),
        ("y ~ relevel(x1, ref=7)", 'no label "7"'),
        ("y ~ x1 | rows=(y > 99)", "No rows are left"),
        ("y ~ x1 | rows=(y + 1)", "takes a condition"),
        ("y ~ x1 | weights=x2", "negative at row 1"),
    ],
)
def test_what_the_data_cannot_support(spec, words):
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit(spec, SQUARE)


def test_a_misspelt_label_in_a_condition_is_not_ignored():
    with pytest.raises(regspec.DataError, match=r'g has no label "Q"\. Did you mean q'):
        regspec.fit("y ~ a | rows=(g != 'Q')", FRAME)


@pytest.mark.parametrize(("columns", "formula"), [(40, ".^30"), (13, ".^30"), (5000, ".^2"), (5000, ".:.")])
def test_a_vast_expansion_is_refused(columns, formula):
    frame = (
        pd.DataFrame(np.random.default_rng(0).normal(size=(3, columns))).add_prefix("x").assign(y=[1, 2, 4])
    )
    with pytest.raises(regspec.SpecError, match="limit"):
        regspec.fit(f"y ~ {formula}", frame)


def test_a_design_larger_than_memory_is_refused_before_it_is_made(monkeypatch):
    monkeypatch.setattr("regspec.runtime.memory.available_bytes", lambda: 2**27)
    rows = np.arange(100_000)
    with pytest.raises(regspec.DataError, match=r"100,000 rows and 999 columns needs about 2\.2 GiB"):
        regspec.fit("y ~ factor(g) | select=forward", {"y": np.sin(rows), "g": rows % 1000})


AUDITED = """
import sys, regspec
seen = []
sys.addaudithook(lambda event, args: event in ("compile", "exec") and seen.append(
    repr(getattr(args[0], "co_names", args[0]))))
data = {"y": [1, 2, 4, 3, 7, 9, 8, 5], "zq_mark": [1, 2, 3, 5, 6, 9, 7, 8]}
data |= {"zq_mark()": ["zq_mark_a", "zq_mark_b"] * 4}
regspec.fit("y ~ log(zq_mark) * `zq_mark()` + bs(zq_mark, df=3)", data).predict(data)
assert seen and not [text for text in seen if "zq_mark" in text]
"""


def test_no_text_of_a_spec_or_of_the_data_is_compiled_or_executed():
    subprocess.run([sys.executable, "-c", AUDITED], check=True)
