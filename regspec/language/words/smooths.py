"""This refuses the words that have no meaning beside a smooth."""

from collections.abc import Iterator

from regspec.language.spec import Spec
from regspec.language.words.options import Fault
from regspec.language.words.random_effects import BY_SQUARES


def faults(spec: Spec) -> Iterator[Fault]:
    if not spec.has_smooths:
        return
    # Families import numpy, which checking any other spec's text need not wait for.
    from regspec.families.catalogue import family_named

    family = spec["family"]
    if spec.firth:
        yield family, "Firth's correction is not defined beside s(). Write ns() or rcs() in its place."
    if family and not family_named(family.name).has_likelihood:
        why = f"The smoothness of s() is estimated by likelihood, and a {family.name} model has none."
        yield family, f"{why} Write ns() or rcs() in its place."
    if family and family.name == "multinomial" and spec["penalty"]:
        yield (
            spec["penalty"],
            "A multinomial model with s() cannot take penalty=. Use select=, or write ns().",
        )
    criterion = spec.criterion
    # These score a residual sum of squares by a count of columns, which says nothing of a penalised curve.
    if criterion and criterion.name in BY_SQUARES:
        yield criterion, f"{criterion.name} has no meaning beside s(). Use AIC, BIC or cv."
    if criterion and str(criterion["sigma"]) == "full":
        yield criterion, "With s() each model has its own variances, so leave out sigma=."
