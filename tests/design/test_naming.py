import pytest

import regspec
from regspec.data.sources import read
from regspec.design.preparing import prepare
from tests.frames import mixed

TABLE = read(mixed()[["y", "a", "b", "c", "g"]])


def layout(clauses):
    return prepare(regspec.parse(f"y ~ a * b + g + exp(c) | {clauses}"), TABLE).sample.design.layout


@pytest.mark.parametrize(
    ("clauses", "signs"),
    [
        ("positive=b:a | negative=g", [0, 0, -1, 0, 1]),
        ("positive=. | negative=b", [1, -1, 1, 1, 1]),
        ("negative=. - a", [0, -1, -1, -1, -1]),
        ("positive=cols(a, c)", [1, 1, 0, 0, 0]),
    ],
)
def test_signs(clauses, signs):
    assert layout(clauses).term_signs.tolist() == signs


@pytest.mark.parametrize(
    ("written", "factors"),
    [
        ('c(a=0.2, `a:b`=2, "exp(c)"=0)', [0.2, 1, 1, 0, 2]),
        ('c(cols("[abc]")=3, a:b=4, b=1.5)', [3, 1.5, 1, 1, 4]),
        ("c(.=2, exp(c)=5)", [2, 2, 2, 5, 2]),
    ],
)
def test_factors(written, factors):
    found = layout(f"penalty=lasso(factors={written})")
    assert found.term_factors.tolist() == factors
    assert found.kept.tolist() == [factor == 0 for factor in factors]


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("positive=a | negative=a + b", "both"),
        ("positive=. | negative=.", "both"),
        ("negative=c", "not a term"),
    ],
)
def test_a_sign_is_for_a_term_and_is_given_once(clauses, words):
    with pytest.raises(regspec.SpecError, match=words):
        layout(clauses)
