"""For code that still asks which family it has."""

from regspec.families.catalogue import family_named
from regspec.families.family import Family

__all__ = ["BINOMIAL", "FAMILIES", "GAUSSIAN", "POISSON", "Family"]

FAMILIES = {name: family_named(name) for name in ("gaussian", "binomial", "poisson")}
GAUSSIAN, BINOMIAL, POISSON = FAMILIES.values()
