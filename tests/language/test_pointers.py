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
        ("y ~ x [pweight=w]", "R's survey"),
        ("svy: regress y x", "R's survey"),
        ("fit <- survey::svyglm(y ~ x, design=d)", "R's survey"),
        ("y ~ x | strata=region", "in the formula.*R's survey"),
        ("y ~ x | zi=~x", "no zero-inflated"),
        ("y ~ x | 1", "glmmTMB"),
        ("y ~ x, inflate(z)", "no zero-inflated"),
        ("zeroinfl(y ~ x | z)", "no zero-inflated"),
        ("zip y x, inflate(z)", "no zero-inflated"),
        ("y ~ w + (x = z)", "ivreg"),
        ("y ~ w | (x ~ z)", "ivreg"),
        ("y ~ x | method=2sls", "ivreg"),
        ("ivregress 2sls y (x = z)", "ivreg"),
        ("Surv(t, e) ~ x, tvc(x)", "vary smoothly with time"),
        ("Surv(t, e) ~ x, distribution(weibull)", "survreg"),
        ("Surv(t, e) ~ x | family=lognormal", "survreg"),
        ("survreg(Surv(t, e) ~ x)", "no parametric survival"),
        ("streg x, dist(weibull)", "no parametric survival"),
        ("Surv(t, e) ~ x | family=gamma", "survreg"),
        ('Surv(a, b, type="interval2") ~ x', "survreg"),
        ("regress y x", "A spec is a formula"),
        ("lm(y ~ x, data=d)", r"with no lm\(\) around it.\n"),
        ("y ~ x, vce(cluster id)", "cluster=id"),
        ("y ~ x | family=binomial(link=log)", "contrast="),
        ("y ~ arm##sex", r"a \* b"),
        ("y ~ log(x)#(a + b)", "a:b"),
        ("Surv(t, e) ~ x + frailty(g)", r"\(1 \| g\)"),
    ],
)
def test_the_error_says_where_to_go(text, advice):
    with pytest.raises(regspec.SpecError, match=advice):
        regspec.parse(text)


@pytest.mark.parametrize("text", ["y ~ x #b", "y ~ x# b", "y ~ x ##b", "y ~ x## b", "#a#b\ny ~ x", "y ~ x#"])
def test_a_hash_that_does_not_join_two_names_starts_a_comment(text):
    assert str(regspec.parse(text)) == "y ~ x"
