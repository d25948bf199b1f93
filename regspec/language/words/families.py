"""The words of family=."""

from collections.abc import Iterator

from regspec.language.spec import Spec
from regspec.language.syntax import Call
from regspec.language.values import (
    Flag,
    Label,
    OneOf,
    Option,
    Word,
)
from regspec.language.words.options import Fault

FAMILIES = OneOf(
    Word("gaussian", help="least squares"),
    Word(
        "binomial",
        (
            Option("event", Label(), help="the outcome whose probability is modelled"),
            Option("firth", Flag(), False, "Firth's correction, for the chosen model"),
        ),
        "logistic regression",
        aliases=("logistic",),
    ),
    Word("poisson", help="counts, with a log link"),
)


ONLY_FOR_FAMILY = {
    "gaussian": ("Cp", "adjR2", "GCV", "sigma=full"),
    "binomial": ("metric=auc", "metric=brier", "metric=error"),
}


def faults(spec: Spec) -> Iterator[Fault]:
    family, criterion = spec["family"], spec.criterion
    if not family:
        return
    if isinstance(spec.response, Call) and spec.response.function == "cbind":
        if family.name != "binomial":
            yield family, "A cbind(successes, failures) response needs family=binomial."
        if family.has("event"):
            yield family, "The event of cbind() is its first column, so leave out event=."
    if spec.firth and spec.method and spec.method_clause != "select":
        yield family, f"firth=true is for plain fits and select=, not for {spec.method.name}."
    if criterion:
        words = {criterion.name, *(f"{name}={value}" for name, value in criterion.written)}
        for needed, reserved in ONLY_FOR_FAMILY.items():
            for word in words.intersection(reserved) if family.name != needed else ():
                instead = "metric=deviance" if needed == "binomial" else "AIC, BIC or cv"
                yield (
                    criterion,
                    f"{word} is for {needed} models, and this one is {family.name}. Use {instead}.",
                )
