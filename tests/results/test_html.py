import hashlib
import re
from html import unescape

import numpy as np
import pytest

import regspec
from regspec.language.combinations import CRITERIA_OF
from regspec.reports import html
from regspec.reports.narrative import methods_paragraph
from tests.results import hostile
from tests.results.samples import TERMS, mixed

DATA = mixed()


def page_of(fits):
    return html.report_html(fits, fits._comparison)


@pytest.mark.parametrize(
    ("spec", "said", "unsaid"),
    [
        ("y ~ a", ["linear regression of y to 200 rows", "least squares", "classical"], ["seed", "imputed"]),
        ("y ~ 0 + a | weights=relative(w) | se=robust", ["no intercept", "in proportion to w", "HC3"], []),
        ("y ~ a | weights=counts(w)", [f"{DATA.w.sum()} observations in 200 rows"], ["proportion"]),
        ("y ~ a | rows=(a > 0)", [f"{(DATA.a > 0).sum()} of 200 rows", "condition (a > 0)"], []),
        ("y ~ a | cluster=clinic", ["same clinic", "cluster-robust"], ["resample"]),
        ("visits ~ a + offset(log(w)) | family=poisson", ["Poisson", "offset(log(w)),"], ["event"]),
        ("cbind(visits, w) ~ a", [f"{DATA.visits.sum()} of {(DATA.visits + DATA.w).sum()} trials"], []),
        ("ill ~ a | family=binomial(firth=true)", ["“yes”", "Firth", "profile"], ["maximum likelihood"]),
        ("y ~ a * b | select=subset | keep=a", ["included a.", "lower-order", "no p-values"], ["step"]),
        ("y ~ a + b | select=forward(criterion=AIC, stop=first)", ["until no move"], ["This gave"]),
        ("y ~ a + b | select=forward(criterion=pvalue(0.01))", ["p < 0.01, by F tests"], ["left at"]),
        ("ill ~ a + b | select=backward(criterion=pvalue)", ["p > 0.1, by likelihood-ratio"], ["entered"]),
        ("y ~ a + b | select=stepwise(start=full)", ["from the full model"], []),
        ("y ~ a + b | select=forward(criterion=BIC(sigma=full))", ["variance from the full model"], []),
        ("y ~ a + b | select=hybrid(criterion=loo) | cluster=clinic", ["one-cluster-out", "AIC"], ["seed"]),
        ("y ~ a + b | select=forward | infer=split(0.4)", ["random 40%", "own terms", "seed 1"], []),
        ("y ~ a + b | penalty=lasso | infer=naive", ["unpenalised refit", "ignores the selection"], []),
        ("y ~ a + b | penalty=lasso(0.1, relax=true)", ["relaxed", "λ = 0.1"], ["We chose", "seed"]),
        ("y ~ a + b | penalty=lasso(bound=0.5)", ["subject to sum(|b|) <= 0.5"], ["We tried"]),
        ("y ~ a + b | penalty=enet(alpha=c(0.2, 1))", ["pairs of α (0.2 and 1)"], []),
        ("y ~ a + b | penalty=ridge(criterion=cv(folds=fold))", ["folds in fold"], ["p-values", "seed"]),
        ("ill ~ a + b | penalty=lasso(criterion=cv(5, rule=1se, metric=auc))", ["of the highest area"], []),
        ("y ~ a + b | reduce=pcr(1, standardize=false)", ["principal", "unscaled", "had 1 comp"], ["chose"]),
        ("ill ~ a | validate=cv(3, repeats=2)", ["repeated 2 times (stratified", "validated AUC"], []),
        ("y ~ a | validate=holdout(0.25) | seed=7", ["25% hold-out", "seed 7"], ["stratified"]),
        ("y ~ a | validate=bootstrap(5)", ["5 bootstrap resamples", "optimism"], []),
        ("y ~ factor(clinic) * a + g * b | rows=(clinic < 2) | penalty=ridge(1) | validate=bootstrap(5)",
         ["not drawn"], ["optimism"]),
    ],
)  # fmt: skip
def test_the_methods_paragraph_says_what_was_done(spec, said, unsaid):
    paragraph = methods_paragraph(regspec.fit(spec, DATA))
    assert [words for words in said if words not in paragraph] == []
    assert [words for words in unsaid if words in paragraph] == []


@pytest.mark.parametrize("method", CRITERIA_OF)
def test_every_criterion_of_every_method_has_words_of_its_own(method):
    clause = (
        "penalty"
        if method in ("ridge", "lasso", "enet", "mcp", "scad")
        else "reduce"
        if method[0] == "p"
        else "select"
    )
    paragraphs = set()
    for name in CRITERIA_OF[method]:
        criterion = f"{name}(2)" if name in ("L0", "size") else name
        fit = regspec.fit(f"y ~ {TERMS} | {clause}={method}(criterion={criterion})", DATA[:30])
        paragraphs.add(paragraph := methods_paragraph(fit).partition("The final model")[0])
        assert not re.search(r"None|\bnan\b|[{}]", paragraph + html.fit_html(fit).partition("</style>")[2])
    assert len(paragraphs) == len(CRITERIA_OF[method])


def test_the_report_has_what_a_paper_needs(tmp_path):
    DATA.assign(a=DATA.a.where(np.arange(200) >= 7)).to_csv(file := tmp_path / "study.csv", index=False)
    fits = regspec.compare({"one": "ill ~ a", "two": "ill ~ a + b | select=forward | validate=cv(3)"}, file)
    page = unescape(page_of(fits))
    rarer = DATA.ill[7:].value_counts().min()
    for words in (
        "Comparison for ill on 193 observations",
        methods_paragraph(fits["two"]),
        "193 of 200 rows",
        "Dropped 7 rows with a missing value in a (7).",
        f"{rarer / 2:.1f} non-events per candidate parameter",
        "Stability over 3 resamples",
        str(fits["two"].spec),
        hashlib.sha256(file.read_bytes()).hexdigest(),
        f"regspec {regspec.__version__}",
    ):
        assert words in page
    addresses = re.findall(r'(?:src|href)="(.{5})', page)
    assert sorted(addresses) == ["#mode"] * 2 + ["data:"] * (1 + 6 + 9)
    assert not re.search(r"<script|<link|url\(|@import", page)


def test_the_same_run_gives_the_same_page():
    assert len({page_of(regspec.run("y ~ a", DATA)) for _ in range(2)}) == 1


def test_of_very_many_models_only_the_first_are_plotted(monkeypatch):
    monkeypatch.setattr(html, "MOST_PLOTTED_MODELS", 1)
    page = page_of(regspec.compare(["y ~ a", "y ~ b"], DATA))
    assert page.count("<img") == 1 + 3 and "fit.plot() draws the rest" in page


def test_a_notebook_gets_tables_with_names_as_text():
    fits = regspec.compare([hostile.SPEC, f"{hostile.SPEC} | select=backward"], hostile.frame())
    view = fits["model2"]._repr_html_()
    assert "<table" in view and not re.search("<script|<img|<svg|<b>|\x1b", view)
    assert hostile.NAMES[0] in unescape(view) and "{{ 7 * 7 }}" in view
    assert "behind best" in fits._repr_html_()
