"""This refuses the words that have no meaning beside a random effect."""

from collections.abc import Iterator

from regspec.language.spec import Spec
from regspec.language.words.options import Fault

# These score a residual sum of squares, which a model with random effects does not minimise.
BY_SQUARES = ("Cp", "adjR2", "GCV", "L0")


def faults(spec: Spec) -> Iterator[Fault]:
    if not spec.has_random_effects:
        return
    if spec.firth:
        yield spec["family"], "Firth's correction is not defined with random effects. Use penalty=ridge."
    criterion = spec.criterion
    if criterion and criterion.name in BY_SQUARES:
        yield criterion, f"{criterion.name} has no meaning with random effects. Use AIC, BIC or cv."
    if criterion and str(criterion["sigma"]) == "full":
        yield criterion, "With random effects each model has its own variances, so leave out sigma=."
