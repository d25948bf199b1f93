"""Someone who asks for a model that regspec lacks is told so, and where to go."""

import pytest

import regspec


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("y ~ x | design=d", "R's survey"),
        ("y ~ x | fpc=n", "R's survey"),
        ("y ~ x | family=zip", "glmmTMB"),
        ("y ~ x | family=ZINB", "glmmTMB"),
        ("y ~ x | ziformula=~1", "glmmTMB"),
        ("y ~ x + w | z + w", "ivreg"),
        ("y ~ x + [d ~ z]", "ivreg"),
        ("y ~ x | instruments=z", "ivreg"),
        ("y ~ x | id + year", "absorb="),
        ("y ~ x + 1 | site", r"\(1 \| site\)"),
        ('y ~ s(site, bs="re")', r"\(1 \| g\)"),
        ("y ~ x | random=site", r"\(1 \| g\)"),
        ("y ~ x | select=subset(QAICc)", "overdispersion"),
        ("y ~ x | select=model.avg", "average=true"),
        ("Surv(t, e) ~ tt(x)", r"x:strata\(period\)"),
        ("Surv(t, e) ~ x | family=weibull", "survreg"),
        ('Surv(t, e) ~ x | dist="lognormal"', "survreg"),
        ("Surv(t, e) ~ x + frailty(g)", r"\(1 \| g\)"),
    ],
)
def test_the_error_says_where_to_go(text, advice):
    with pytest.raises(regspec.SpecError, match=advice):
        regspec.parse(text)
