"""A labelled column keeps its codes and its labels: in training, new rows, saved models and parts."""

import pickle

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose

import regspec
from regspec import DataError, fit

SIZES = {1: "Low", 2: "Mid", 5: "High"}
ENDS = {1: "never", 5: "always"}
CODES = np.array([1, 2, 5, 5, 2, 1, 2, 5.0])
NOISE = np.array([0.1, 0.2, -0.3, 0.1, -0.3, -0.1, 0.1, 0.2])  # which sums to 0 within each code


@pytest.fixture(params=["dta", "sav"])
def write(request, tmp_path):
    def written(name, columns, **labels):
        path = tmp_path / f"{name}.{request.param}"
        path.parent.mkdir(exist_ok=True)
        writer = getattr(pyreadstat, f"write_{request.param}")
        writer(pd.DataFrame(columns), path, variable_value_labels=labels)
        return path

    return written


@pytest.fixture
def sizes(write):
    return write("sizes", {"s": CODES, "y": 3 * CODES + NOISE}, s=SIZES)


def test_the_labels_are_levels_and_arithmetic_uses_the_codes(sizes):
    assert fit("y ~ s", sizes).coef.to_dict() == pytest.approx({"(Intercept)": 3, "s[Mid]": 3, "s[High]": 12})
    for term in ("as.numeric(s)", "I(s + 0)", "exp(log(s))"):
        assert_allclose(fit(f"y ~ {term}", sizes).coef, [0, 3], atol=1e-9)
    assert_allclose(fit("y ~ relevel(s, 5)", sizes).coef, [15, -12, -9])
    assert_allclose(fit('y ~ factor(s, levels=c(2, 5, 1), labels=c("b", "c", "a"))', sizes).coef, [6, 9, -3])


@pytest.mark.parametrize("labels", [SIZES, {5: "High"}], ids=["a factor", "a number"])
@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("s == 5", 3),
        ('s == "High"', 3),
        ('"High" != s', 5),
        ('s < "High"', 5),
        ("s >= 2", 6),
        ("s %in% c(1, 5)", 5),
        ('s %in% c("High", 1)', 5),
    ],
)
def test_a_condition_takes_a_code_or_a_label(write, labels, condition, count):
    file = write("a", {"s": CODES, "y": NOISE + 1}, s=labels)
    assert fit(f"y ~ 1 | rows=({condition})", file).n == count


@pytest.mark.parametrize("labels", [SIZES, {5: "High"}], ids=["a factor", "a number"])
def test_a_label_that_is_not_declared_is_an_error(write, labels):
    with pytest.raises(DataError, match=r'no label "Hihg"'):
        fit('y ~ 1 | rows=(s != "Hihg")', write("a", {"s": CODES, "y": NOISE}, s=labels))


def test_a_bare_number_is_never_taken_for_a_label(write):
    file = write("a", {"year": CODES, "y": NOISE}, year={1: "2019", 2: "2020", 5: "2021"})
    assert fit('y ~ 1 | rows=(year == "2020")', file).n == fit("y ~ 1 | rows=(year == 2)", file).n == 3
    with pytest.raises(DataError, match="2020 is the label of code 2"):
        fit("y ~ 1 | rows=(year >= 2020)", file)


def test_labels_that_spell_their_codes_leave_a_number(write):
    file = write("a", {"s": CODES, "y": 3 * CODES + NOISE}, s={0: "0 (Missing)", 1: "1", 2: "2.0", 5: "5"})
    assert_allclose(fit("y ~ s", file).coef, [0, 3], atol=1e-9)


def test_text_may_be_a_code(tmp_path):
    frame = pd.DataFrame({"sex": list("MFFMXX"), "y": [1, 4, 6, 3, 8, 10.0]})
    pyreadstat.write_sav(
        frame, tmp_path / "a.sav", variable_value_labels={"sex": {"F": "Female", "M": "Male"}}
    )
    model = fit("y ~ sex", tmp_path / "a.sav")
    assert list(model.coef.index) == ["(Intercept)", "sex[Male]", "sex[X]"]
    assert_allclose(model.predict({"sex": ["M", "Male", "X"]}), [2, 2, 9])
    for name in ("M", "Male"):
        assert fit(f'y ~ 1 | rows=(sex == "{name}") | family=gaussian', tmp_path / "a.sav").coef.iloc[
            0
        ] == pytest.approx(2)


@pytest.mark.parametrize("term", ["s", "factor(s)", "as.numeric(s)", 'I(s == 5) + I(s == "Mid")'])
def test_new_rows_may_give_codes_or_labels(term, sizes, write, tmp_path):
    model = fit(f"y ~ {term}", sizes)
    model.save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text("s\n5.0\nLow\n")
    sources = [
        {"s": [5, 1]},
        pd.DataFrame({"s": [5, 1]}),
        {"s": ["High", "Low"]},
        tmp_path / "new.csv",
        write("bare", {"s": [5, 1.0]}),
        write("partly", {"s": [5, 1.0]}, s={1: "Low"}),
        write("encoded", {"s": [1, 2.0]}, s={1: "High", 2: "Low"}),
    ]
    for copy in (model, regspec.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        for new in sources:
            assert_allclose(copy.predict(new), [15, 3])


def test_a_new_code_or_label_is_a_new_level_of_that_row_alone(sizes, write):
    new = write("new", {"s": [5, 2, 9.0]}, s=SIZES)
    assert_allclose(fit("y ~ s | unseen=baseline", sizes).predict(new), [15, 6, 3])
    with pytest.raises(DataError, match='"Huge" at row 1'):
        fit("y ~ s", sizes).predict(write("other", {"s": [1.0]}, s={1: "Huge"}))


def test_a_number_in_training_stays_a_number(write):
    file = write("a", {"s": CODES, "y": 3 * CODES + NOISE}, s=ENDS)
    for spec in ("y ~ s", 'y ~ s + I(s == "always")'):
        for new in (write("b", {"s": [1, 5.0]}, s=ENDS), {"s": ["never", "5"]}):
            assert_allclose(fit(spec, file).predict(new), [3, 15])


@pytest.mark.parametrize(
    ("term", "column"), [("s", CODES), ("factor(s)", CODES), ("s", [SIZES[code] for code in CODES])]
)
def test_a_model_of_a_frame_predicts_a_labelled_file(term, column, sizes):
    assert_allclose(fit(f"y ~ {term}", {"s": column, "y": 3 * CODES + NOISE}).predict(sizes), 3 * CODES)


@pytest.mark.parametrize(
    ("spec", "of_the_codes"),
    [
        ("died ~ x", "died ~ x"),
        ("died ~ x | family=binomial(event=0)", "I(1 - died) ~ x"),
        ("Surv(t, died) ~ x", "Surv(t, died) ~ x"),
        ("s ~ x | family=ordinal", "s ~ x | family=ordinal"),
        ("s ~ x | family=ordinal(levels=c(5, 2, 1))", "s ~ x | family=ordinal(levels=c(5, 2, 1))"),
        ("s ~ x | family=poisson", "s ~ x | family=poisson"),
        ("x ~ t | order=s", "x ~ t | order=s"),
        ("x ~ t + offset(s) | rows=(died)", "x ~ t + offset(s) | rows=(died == 1)"),
    ],
)
def test_a_labelled_column_in_any_role_gives_the_fit_of_its_codes(spec, of_the_codes, write):
    random = np.random.default_rng(1)
    columns = {"x": random.normal(size=60), "t": random.exponential(size=60)}
    columns |= {"died": random.integers(0, 2, 60), "s": random.choice([1, 2, 5], 60)}
    file = write("a", columns, died={0: "alive", 1: "dead"}, s=SIZES)
    assert_allclose(fit(spec, file).coef, fit(of_the_codes, columns).coef, rtol=1e-7)


def test_a_labelled_column_marks_the_rows_to_hold_out(write):
    columns = {"y": 3 * CODES + NOISE, "x": CODES, "held": [0] * 5 + [1] * 3}
    file = write("a", columns, held={0: "train", 1: "test"})
    labelled, plain = (fit("y ~ x | validate=holdout(held)", data) for data in (file, columns))
    pd.testing.assert_frame_equal(labelled.validation.metrics, plain.validation.metrics)


def test_labelled_codes_of_1_and_2_do_not_say_which_is_the_event(write):
    file = write("a", {"t": CODES, "x": NOISE, "e": [1, 2] * 4}, e={1: "dead", 2: "alive"})
    for spec in ("Surv(t, e) ~ x", "e ~ x"):
        with pytest.raises(DataError, match="is the event"):
            fit(spec, file)


def test_an_imputed_code_is_one_of_the_codes(write):
    file = write("a", {"s": [*CODES, 2, np.nan], "y": [*(3 * CODES + NOISE), 6, 6]}, s=SIZES)
    assert_allclose(fit("y ~ as.numeric(s) | missing=impute", file).coef, [0, 3], atol=1e-9)


@pytest.mark.parametrize("term", ["s", "factor(s)", 'I(s == "High") + I(s == 2)'])
@pytest.mark.parametrize(
    ("labels", "second_labels"),
    [(SIZES, SIZES), (SIZES, {1: "Low"}), (SIZES, {}), ({5: "High"}, {5: "High"}), ({5: "High"}, {})],
)
def test_parts_give_the_fit_of_the_whole(term, labels, second_labels, write):
    frame = pd.DataFrame({"s": CODES, "y": CODES**2 + NOISE}).sort_values("s", ascending=False)
    write("parts/a", frame[:3], s=labels)
    folder = write("parts/b", frame[3:], s=second_labels).parent
    expected = fit(f"y ~ {term}", write("whole", frame, s=labels))
    pd.testing.assert_series_equal(fit(f"y ~ {term}", folder).coef, expected.coef)


def test_parts_that_were_encoded_separately_are_matched_by_label(write):
    write("parts/a", {"s": [1, 2, 1, 2.0], "y": [1, 5, 3, 7.0]}, s={1: "b", 2: "c"})
    folder = write("parts/b", {"s": [1, 2, 3.0], "y": [0, 2, 6.0]}, s={1: "a", 2: "b", 3: "c"}).parent
    model = fit("y ~ s", folder)
    assert model.coef.to_dict() == pytest.approx({"(Intercept)": 0, "s[b]": 2, "s[c]": 6})
    assert "The parts label the codes of s differently, and its labels were used." in model.notes


@pytest.mark.parametrize("mark", ["-9", "Refused"])
@pytest.mark.parametrize("others", [{}, {1: "No", 2: "Yes"}], ids=["a number", "a factor"])
def test_na_takes_a_code_or_a_label_and_holds_for_new_files(mark, others, write, tmp_path):
    file = write("a", {"q": [1, 2, 1, 2, -9.0], "y": [2, 4.5, 5.5, 8, 5]}, q={-9: "Refused"} | others)
    model = regspec.run(f'data = table("{file.as_posix()}", na=["{mark}"])\nm: y ~ q\n')["m"]
    model.save(tmp_path / "model.json")
    assert model.n == 4
    (tmp_path / "codes.csv").write_text("q\n1\n2\n1\n2\n-9\n")
    for new in (file, tmp_path / "codes.csv"):
        assert_allclose(regspec.load(tmp_path / "model.json").predict(new), [3.75, 6.25, 3.75, 6.25, np.nan])
