"""Data in parts gives the fit of the same data in memory, on Dask's local scheduler."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.partitioned import sources
from regspec.partitioned.parts import Parts
from tests.partitioned.samples import assert_same_fit, awkward_frame, in_parts

FRAME = awkward_frame()
TERMS = "a + b + c + d + time + g"
SPECS = [
    "y ~ . - sick - visits",
    f"y ~ {TERMS} | weights=w | se=robust | rows=(a > -1 & g != 'west')",
    f"y ~ {TERMS} | weights=counts(copies) | select=subset(criterion=Cp)",
    "scale(y) ~ poly(a, 3) + ns(c, df=4) + bs(b, df=5) + cut(d, 3) + poly(scale(time), 2)",
    "y ~ I(a - mean(a)) + I(c > median(c)) + I(time / sd(time))",
    "y ~ I((a - min(a))^2 / max(a)) + scale(poly(c, 2))",
    "y ~ ns(a, knots=quantile(a, c(0.3, 0.6))) + ifelse(is.na(d), mean(d), d) + is.na(b) + as.numeric(g)",
    "y ~ interaction(g, held) + ifelse(is.na(d), 0, scale(d)) + addNA(cut(b, c(-1, 0, 1)))",
    "y ~ a * g + factor(held) + offset(b) | select=stepwise(criterion=AIC) | infer=naive",
    f"y ~ {TERMS} | select=forward(criterion=cv(5, repeats=2))",
    f"y ~ {TERMS} | select=backward(criterion=pvalue)",
    f"y ~ {TERMS} | select=hybrid(criterion=holdout(0.25)) | keep=d",
    f"y ~ {TERMS} | select=subset(criterion=cv(folds=fold, metric=mae))",
    f"y ~ {TERMS} | penalty=lasso",
    "y ~ 0 + a + b + g | penalty=lasso(grouped=true) | weights=w",
    f"y ~ {TERMS} | penalty=lasso(relax=true, criterion=holdout(held))",
    f"y ~ {TERMS} | penalty=enet(alpha=[0.2, 0.8], criterion=BIC)",
    f"y ~ {TERMS} | penalty=ridge(criterion=cv(folds=fold)) | weights=counts(copies)",
    f"y ~ {TERMS} | penalty=lasso(bound=1)",
    f"y ~ {TERMS} | penalty=mcp(factors=c(a=0.2), adaptive=plain) | positive=b",
    f"y ~ {TERMS} | select=subset(top=3, average=true)",
    f"y ~ {TERMS} | reduce=pcr",
    f"y ~ {TERMS} | reduce=pls",
    f"sick ~ {TERMS} | weights=w",
    f"sick ~ {TERMS} | penalty=lasso(criterion=cv(4)) | keep=d",
    f"sick ~ {TERMS} | penalty=ridge(lambda=grid(0.001, 1, 5), criterion=cv(folds=fold))",
    "cbind(visits, copies) ~ a + g | penalty=enet(lambda=0.01)",
    f"visits ~ {TERMS} + offset(log(w)) | family=poisson",
    f"visits ~ {TERMS} | family=poisson | penalty=lasso(criterion=AIC)",
]


@pytest.mark.parametrize("spec", SPECS)
def test_a_dask_frame_gives_the_fit_in_memory(spec):
    assert_same_fit(regspec.fit(spec, in_parts(FRAME)), regspec.fit(spec, FRAME))


def test_folds_and_knots_do_not_depend_on_the_parts_of_long_data():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"x": np.sort(random.gamma(2, size=150_000)), "z": random.normal(size=150_000)})
    frame["y"] = np.sin(frame.x) + random.normal(size=len(frame))
    spec = "y ~ ns(x, df=5) + z | select=forward(criterion=cv)"
    assert_same_fit(regspec.fit(spec, dd.from_pandas(frame, npartitions=7)), regspec.fit(spec, frame), 1e-9)


@pytest.mark.parametrize("form", ["csv", "csv.gz", "parquet", "pattern"])
def test_a_folder_or_pattern_gives_the_fit_in_memory(form, tmp_path):
    for number, start in enumerate(range(0, len(FRAME), 250)):
        piece, name = (
            FRAME.iloc[start : start + 250],
            tmp_path / f"part{number}.{form.replace('pattern', 'csv')}",
        )
        piece.to_parquet(name) if form == "parquet" else piece.to_csv(name, index=False)
    (tmp_path / "_SUCCESS").touch()
    source = tmp_path / "part*.csv" if form == "pattern" else tmp_path
    spec = "y ~ . - sick - visits | penalty=lasso"
    fit = regspec.fit(spec, source)
    assert_same_fit(fit, regspec.fit(spec, FRAME))
    np.testing.assert_allclose(fit.predict(source).compute(), fit.predict(FRAME))


def test_a_file_too_large_for_memory_is_read_in_parts(tmp_path, monkeypatch):
    path = tmp_path / "large.csv"
    path.write_text("Survey of 2024\n\n" + FRAME.to_csv(index=False, sep=";", decimal=","))
    expected = regspec.fit(f"y ~ {TERMS} | select=forward", path)
    monkeypatch.setattr(sources, "PART_BYTES", 10_000)
    monkeypatch.setattr(sources, "available_bytes", lambda: 100_000)
    fit = regspec.fit(f"y ~ {TERMS} | select=forward", path)
    assert_same_fit(fit, expected)
    with pytest.raises(regspec.RegspecError, match="read in parts"):
        _ = fit.fitted


def test_prediction_is_a_dask_series_on_the_frames_index():
    fit, frame = regspec.fit(f"sick ~ {TERMS}", FRAME), FRAME.set_index("id")
    for type in ("response", "class"):
        predicted = fit.predict(dd.from_pandas(frame, npartitions=3), type)
        assert isinstance(predicted, dd.Series)
        pd.testing.assert_series_equal(predicted.compute(), fit.predict(frame, type), check_index_type=False)


@pytest.fixture
def passes(monkeypatch):
    calls, total = [], Parts.total
    monkeypatch.setattr(Parts, "total", lambda parts, summand: (calls.append(1), total(parts, summand))[1])
    return calls


@pytest.mark.parametrize(
    ("method", "refined"), [("penalty=lasso", 0), ("penalty=ridge", 1), ("reduce=pls", 1)]
)
def test_gaussian_cross_validation_takes_one_pass_after_the_first(method, refined, passes):
    """Some methods then check the chosen model against the rows."""
    regspec.fit(f"y ~ a + c + time | {method}", dd.from_pandas(FRAME, npartitions=3))
    assert len(passes) == 2 + refined


def test_logistic_folds_share_their_passes(passes):
    counts = []
    for folds in (2, 10):
        passes.clear()
        regspec.fit(
            f"sick ~ a + c | penalty=lasso(grid(0.001, 0.1, 9), criterion=cv({folds}))", in_parts(FRAME)
        )
        counts.append(len(passes))
    assert counts[1] <= counts[0] + 2


@pytest.mark.parametrize(
    ("spec", "named"),
    [
        ("y ~ a | validate=bootstrap", "validate=bootstrap"),
        ("y ~ a | weights=counts(copies) | validate=cv", "counts"),
        ("y ~ a | cluster=fold", "cluster="),
        ("y ~ a | penalty=lasso(criterion=loo)", "loo"),
        ("y ~ a | select=forward | infer=split", "infer=split"),
        ("sick ~ a | family=binomial | select=subset", "subset for a binomial"),
        ("y ~ a | rows=(a < mean(a))", "mean"),
        ("y ~ a | order=time | penalty=lasso", "order="),
        ("y ~ a | missing=impute", "missing=impute"),
        ("y ~ a | missing=multiple(5)", "missing=multiple"),
        ("y ~ a + b | keep=a | select=forward | infer=double", "infer=double"),
        ("y ~ a | penalty=lasso(criterion=stability)", "stability"),
    ],
)
def test_what_needs_the_rows_together_is_refused_before_any_pass(spec, named, passes):
    with pytest.raises(regspec.DataError, match=named):
        regspec.fit(spec, in_parts(FRAME))
    assert not passes


def test_a_fault_names_its_file_and_line(tmp_path):
    (tmp_path / "a.csv").write_text("y,x\n1,2\n2,3\n4,4\n")
    (tmp_path / "b.csv").write_text("y,x\n1,2\n2,seven\n")
    with pytest.raises(regspec.DataError, match=r"b\.csv.*seven.*line 3"):
        regspec.fit("y ~ x", tmp_path)
