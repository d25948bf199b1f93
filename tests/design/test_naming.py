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
