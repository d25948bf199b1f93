import dataclasses
import pickle

import pytest

import regspec
from regspec import limits
from regspec.language.parsing import parse_file, parse_models


@pytest.mark.parametrize(
    ("typed", "canonical"),
    [
        ("y~x1+x2", "y ~ x1 + x2"),
        (
            "y ~ . | PENALTY = Ridge(1), family = Gaussian",
            "y ~ . | family=gaussian | penalty=ridge(lambda=1)",
        ),
        ("y ~ . | select=best(bic)", "y ~ . | select=subset(criterion=BIC)"),
        ("y ~ . | family=logistic(firth=TRUE, 'a')", 'y ~ . | family=binomial(event="a", firth=true)'),
        ("y ~ . | penalty=lasso([1e-3, Inf])", "y ~ . | penalty=lasso(lambda=c(0.001, Inf))"),
        ("y ~ . | penalty=enet(lambda=grid(1e-3,10,50))", "y ~ . | penalty=enet(lambda=grid(0.001, 10, 50))"),
        (
            "y ~ . | reduce=pls(c(1,2,3), criterion=cv(5, rule=1SE))",
            "y ~ . | reduce=pls(components=1:3, criterion=cv(folds=5, rule=1se))",
        ),
        ("y ~ . | weights=counts", "y ~ . | weights=counts"),
        ("y ~ . | weights=counts(`n of rows`)", "y ~ . | weights=counts(`n of rows`)"),
        ("lambda ~ select + `x` + `a``b` + .y + região.2", "lambda ~ select + x + `a``b` + .y + região.2"),
        ("d$y ~ stats::poly(d$x, 2) + d$`a b` | weights=d$w", "y ~ poly(x, 2) + `a b` | weights=w"),
        ("d$y ~ . + I(pi * d$x)", "y ~ . + I(pi * x)"),
        ("y ~ (a+b)**2 - 1 + I(a*b>2&!c)", "y ~ (a + b)^2 - 1 + I(a * b > 2 & !c)"),
        ("y ~ a | rows=(a > 1 | g %in% c('u', \"v\"))", 'y ~ a | rows=(a > 1 | g %in% c("u", "v"))'),
        ("\ufeffy\u00a0~ . – a | family=binomial(event=“Sim”)", 'y ~ . - a | family=binomial(event="Sim")'),
    ],
)
def test_a_spec_has_one_canonical_text(typed, canonical):
    spec = regspec.parse(typed)
    assert str(spec) == canonical
    assert regspec.parse(canonical) == spec == pickle.loads(pickle.dumps(spec))
    assert hash(regspec.parse(canonical)) == hash(spec)


def test_a_spec_is_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        regspec.parse("y ~ x").response = None


@pytest.mark.parametrize(
    ("text", "at", "words"),
    [
        ("y ~ . | penalty=lasso(lamda=1)", "lamda", "Did you mean lambda?"),
        ("y ~ . | selct=forward", "selct", "Did you mean select?"),
        ("y ~ . | select=foward", "foward", "Did you mean forward?"),
        ("y ~ lg(x)", "lg", "Did you mean log?"),
        ("y ~ LOG(x)", "LOG", "Did you mean log?"),
        ("y ~ . | penalty=lasso(s=0.1)", "s=0", "Write lambda=."),
        ("y ~ te(x, z)", "te(", "s() for a smooth"),
        ("y ~ max(x, 0)", "max", "pmax()"),
        ("y ~ I(x > quantile(x))", "quantile", "one probability"),
        ("y ~ factor(x, labels=c(1, 2))", "factor", "levels="),
        ("y ~ mgcv::s(x)", ":s", "package"),
        ("a$y ~ b$x", "b$", "both a and b"),
        ("y ~ x + print(z)", "print", "not a function"),
        ("y ~ . | select=exhaustive", "exhaustive", "select=subset"),
        ("y ~ . | select=both", "both", "select=stepwise"),
        ("y ~ . | penalty=elasticnet", "elasticnet", "penalty=enet"),
        ("y ~ . | select=lasso", "lasso", "penalty=lasso"),
        ("y ~ . | select=subset(nvmax=3)", "nvmax", "max="),
        ("y ~ . | penalty=enet(l1_ratio=0.5)", "l1_ratio", "alpha"),
        ("y ~ . | penalty=lasso(criterion=cv(foldid=f))", "foldid", "folds="),
        ("y ~ x:(1 | g)", "1 |", "random term"),
        ("y ~ . | penalty=enet(alpha=1.5)", "1.5", "from 0 to 1"),
        ("y ~ . | penalty=lasso(-1)", "-1", "0 or more"),
        ("y ~ . | penalty=lasso(grid(0, 1, 5))", "grid", "cannot start at 0"),
        ("y ~ . | penalty=lasso(c(1, 1))", "c(", "twice"),
        ("y ~ . | penalty=lasso(1, cv)", "cv", "criterion="),
        ("y ~ . | penalty=lasso(max=1, MAX=2)", "MAX", "twice"),
        ("y ~ . | seed=1 | Seed=2", "Seed", "twice"),
        ("y ~ . | select=forward | penalty=lasso", "penalty", "select= and penalty="),
        ("y ~ . | select=stepwise(cv)", "cv", "hybrid"),
        ("y ~ . | reduce=pls(criterion=AIC)", "AIC", "cv"),
        ("y ~ . | family=binomial | select=forward(Cp)", "Cp", "gaussian"),
        ("y ~ . | select=forward(cv, stop=first)", "first", "whole path"),
        ("y ~ . | penalty=lasso(1, bound=2)", "lasso", "bound="),
        ("y ~ . | penalty=ridge | infer=split", "split", "ridge"),
        ("y ~ . | select=forward | se=robust", "robust", "infer="),
        ("y ~ . | validate=cv(rule=1se)", "rule", "not an option"),
        ("y ~ log(x", "(", "never closed"),
        ("y ~ 'x", "'", "not closed"),
        ("y ~ x z", "z", "back-ticks"),
        ("y ~ x$z", "$", "back-ticks"),
        ("y ~ 'x'", "'", "back-ticks"),
        ("y ~ 2*x", "2", "I()"),
        ("y ~ x > 2", "x", "I(x > 2)"),
        ("y ~ x^0.5", "0.5", "whole number"),
        ("y ~ a:offset(b)", "offset", "interaction"),
        ("~ x", "~", "needs a response"),
        ("y ~ x | forward | seed=1", "| seed", "name=value"),
    ],
)
def test_an_error_gives_the_cause_and_a_caret_at_the_place(text, at, words):
    with pytest.raises(regspec.SpecError) as caught:
        regspec.parse(text)
    cause, line, caret = str(caught.value).split("\n")
    assert words in cause
    assert line.strip() == text
    assert caret.index("^") == line.index(at)


@pytest.mark.parametrize(
    "text",
    [
        "y ~ " + "(" * 100_000 + "x" + ")" * 100_000,
        "y ~ I(" + "-" * 5000 + "x)",
        "y ~ poly(x, 31)",
        "y ~ bs(x, degree=11)",
        "y ~ ns(x, df=501)",
        "y ~ x | penalty=lasso(grid(1, 2, 10001))",
        "y ~ x | reduce=pcr(1:1e12)",
        "y ~ x | penalty=enet(grid(0, 1, 100), lambda=grid(1, 2, 2000))",
        "y ~ x | validate=bootstrap(100001)",
        "y ~ x | validate=cv(1000, repeats=1000)",
        "y ~ x | seed=1e999",
        "y ~ x" + " " * limits.SPEC_CHARACTERS,
    ],
    ids=lambda text: text[:40],
)
def test_a_spec_past_a_limit_is_refused_briefly(text):
    with pytest.raises(regspec.SpecError) as caught:
        regspec.parse(text)
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize(
    "text",
    [*(f"y ~ {name}(x)" for name in ("cor", "sum", "rank", "length")), "y ~ log(x, scale=2)"],
)
def test_an_unlikely_meaning_is_not_suggested(text):
    with pytest.raises(regspec.SpecError) as caught:
        regspec.parse(text)
    assert "Did you mean" not in str(caught.value) and "Write" not in str(caught.value)


def test_a_long_formula_is_flat():
    text = "y ~ " + " + ".join(f"x{at}" for at in range(5000))
    assert str(regspec.parse(text)) == text


def test_control_characters_in_an_error_are_spelt_out():
    with pytest.raises(regspec.SpecError) as caught:
        regspec.parse("y ~ x \x1b[2J")
    assert "\x1b" not in str(caught.value)


FILE = """\
# a comment
data = table("sub\\dados.csv", sep=";", na=["-99"])   # another
validate = cv(10), penalty = ridge

região: y ~ a +
    b
  + c
    # between
    | select=subset(
        criterion=BIC)
    | validate=holdout
y ~ a | family=binomial(event="Não")
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_spec_file_as_editors_save_it(encoding, ending, tmp_path):
    (tmp_path / "a.regspec").write_bytes(FILE.replace("\n", ending).encode(encoding))
    parsed = parse_file(tmp_path / "a.regspec")
    assert parsed.data_path == tmp_path / "sub\\dados.csv"
    assert {name: str(spec) for name, spec in parsed.models.items()} == {
        "região": "y ~ a + b + c | select=subset(criterion=BIC) | validate=holdout",
        "model2": 'y ~ a | family=binomial(event="Não") | penalty=ridge | validate=cv(folds=10)',
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y ~ x\npenalty=lasso", "Line 2: This clause stands alone"),
        ("a: y ~ x\nA: y ~ z", "already a model called A"),
        ("`../up`: y ~ x", "model's name"),
        ("y ~ x | data='a.csv'", "line of its own"),
        ("# nothing\nseed=1", "no model"),
    ],
)
def test_faults_in_a_spec_file(text, words):
    with pytest.raises(regspec.SpecError, match=words):
        parse_models(text)
