"""The words of select=."""

from regspec.language.values import OneOf, Option, Real, Word
from regspec.language.words.criteria import BY_SIZE, CRITERION, INFORMATION, MAX
from regspec.language.words.options import one_of

_STOP = one_of(
    "stop", "end", "first", help="walk the whole path, or stop at the first step that is no better"
)
_START = one_of("start", "null", "full", help="the first model")
_TIME_LIMIT = Option("time_limit", Real(0, strict=True), 60.0, "seconds; if written, the best so far will do")

SELECTIONS = OneOf(
    Word("subset", (CRITERION, MAX, _TIME_LIMIT), "the best model of each size, exactly", ("best",)),
    Word("forward", (CRITERION, MAX, _STOP), "start empty and add a term at each step"),
    Word("backward", (CRITERION, MAX, _STOP), "start full and remove a term at each step"),
    Word("stepwise", (CRITERION, MAX, _START), "add or remove a term until nothing improves"),
    Word("hybrid", (CRITERION, MAX, _STOP), "forward, with removals that beat a smaller model"),
)


CRITERIA_OF = {
    "subset": (*INFORMATION, *BY_SIZE),
    "forward": (*INFORMATION, *BY_SIZE, "pvalue"),
    "backward": (*INFORMATION, *BY_SIZE, "pvalue"),
    "stepwise": (*INFORMATION, "pvalue"),
    "hybrid": (*INFORMATION, *BY_SIZE),
}
