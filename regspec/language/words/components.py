"""These are the words of reduce=."""

from regspec.language.values import Either, OneOf, Option, Several, Word, whole
from regspec.language.words.criteria import AUTO, BY_SIZE, CRITERION, INFORMATION
from regspec.language.words.options import STANDARDIZE

_COMPONENTS = Option("components", Either(OneOf(AUTO), Several(whole(0))), AUTO(), "how many to use")
REDUCTIONS = OneOf(
    Word("pcr", (_COMPONENTS, CRITERION, STANDARDIZE), "principal components regression"),
    Word("pls", (_COMPONENTS, CRITERION, STANDARDIZE), "partial least squares"),
)

# Each method can be tuned by these criteria.
CRITERIA_OF = {
    "pcr": (*INFORMATION, *BY_SIZE),
    "pls": BY_SIZE,
}
