"""The text of specs, and the columns that a formula stands for."""

import re
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import regspec
from tests.properties.cases import seeds
from tests.properties.oracles import assert_close, basis_of
from tests.properties.specs import specs

_SPACED = r"""
    y x . ~ ~ | | , , = = ( ( ) ) [ ] + - * / : ^ ** %in% %% ! & == < # ` ' " \
    0 1 2 -1 0.5 1e999 1e-999 99999999999999999999 2L 1se Inf TRUE NA `a` 'b' 1:3 é “c” −
    select penalty reduce family keep rows weights validate infer seed criterion lambda alpha max
    forward subset lasso enet pls binomial cv BIC size pvalue grid c counts bootstrap split data
    I log poly ns cut factor relevel cols offset cbind table
"""
TOKENS = [*_SPACED.split(), "\n"]
many = settings(max_examples=10 * settings.default.max_examples)


def parses_or_is_refused(text):
    with suppress(regspec.SpecError):
        spec = regspec.parse(text)
        assert regspec.parse(str(spec)) == spec


@settings(max_examples=5 * settings.default.max_examples)
@given(specs())
def test_printing_and_parsing_are_inverses(text):
    spec = regspec.parse(text)
    again = regspec.parse(str(spec))
    assert (again, hash(again), str(again)) == (spec, hash(spec), str(spec))


@given(st.text(min_size=1).filter(lambda text: not {*text} & {"\n", "\r"}), st.floats(0, allow_infinity=True))
def test_any_name_label_and_number_survives_printing(text, number):
    name, label = text.replace("`", "``"), text.replace('"', '""')
    spec = regspec.parse(
        f'y ~ `{name}` | family=binomial(event="{label}") | penalty=ridge({str(abs(number)).title()})'
    )
    assert regspec.parse(str(spec)) == spec


@many
@given(st.sampled_from(["", "y ~ ", "y ~ x | "]), st.text())
def test_any_characters_parse_or_raise_spec_error(start, text):
    parses_or_is_refused(start + text)


@many
@given(
    st.sampled_from(["", "y ~ ", "y ~ I(", "y ~ x | ", "y ~ x | penalty=enet("]),
    st.lists(st.sampled_from(TOKENS), max_size=8),
    st.sampled_from(["", " "]),
)
def test_any_tokens_parse_or_raise_spec_error(start, tokens, gap):
    parses_or_is_refused(start + gap.join(tokens) + ")" * start.count("("))


@settings(max_examples=5 * settings.default.max_examples)
@given(specs(), st.randoms(use_true_random=True))
def test_a_spec_with_one_token_changed_parses_or_raises_spec_error(text, random):
    for word in re.finditer(r"[\w.]+|\S", text):
        if random.random() < 0.3:
            parses_or_is_refused(text[: word.start()] + random.choice(["", *TOKENS]) + text[word.end() :])


def crossed(left, right):
    return {a | b for a, b in product(left, right)}


def everything_in(terms):
    return {frozenset().union(*terms)}


# R's operators, on sets of terms. A term is a set of variables.
OPERATORS = {
    "+": lambda left, right: left | right,
    "-": lambda left, right: left - right,
    ":": crossed,
    "*": lambda left, right: left | right | crossed(left, right),
    "/": lambda left, right: left | crossed(everything_in(left), right),
    "%in%": lambda left, right: crossed(left, everything_in(right)),
}


def joined(left, operator, right):
    return f"({left[0]} {operator} {right[0]})", OPERATORS[operator](left[1], right[1])


def squared(operand):
    return f"({operand[0]})^2", crossed(operand[1], operand[1])


def larger(smaller):
    formulas = st.builds(joined, smaller, st.sampled_from(list(OPERATORS)), smaller) | smaller.map(squared)
    return formulas.filter(lambda formula: formula[1])


variables = st.sampled_from(["a", "g", "b", "h", "k"]).map(lambda name: (name, {frozenset([name])}))
formulas = larger(st.recursive(variables, larger, max_leaves=4))


@settings(max_examples=3 * settings.default.max_examples)
@given(formulas, st.booleans(), seeds)
def test_a_formulas_columns_span_every_cell_of_each_of_its_terms(formula, intercept, seed):
    """A random response has the same projection on two spaces only if they are one space."""
    (text, terms), rng, n = formula, np.random.default_rng(seed), 240
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "y"])
    frame = frame.assign(g=rng.choice([*"pqr"], n), h=rng.choice([*"uv"], n), k=rng.random(n) < 0.5)
    cells = {name: pd.get_dummies(frame[name]).to_numpy(float).T for name in "ghk"}
    cells |= {name: [frame[name].to_numpy()] for name in "ab"}
    columns = [np.prod(parts, axis=0) for term in terms for parts in product(*(cells[name] for name in term))]
    basis = basis_of(np.column_stack(columns + [np.ones(n)] * intercept))
    fit = regspec.fit(f"y ~ {int(intercept)} + {text}", frame)
    assert_close(fit.fitted, basis @ (basis.T @ frame["y"]))
    assert_close(fit.predict(frame[:7]), fit.fitted[:7])
