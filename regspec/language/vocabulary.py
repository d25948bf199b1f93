"""Every clause is declared once, here. The clauses' words are in `words/`.

Checking, defaults, the canonical text, suggestions and the reference page all come from these.
"""

from regspec.language.formulas import ARITHMETIC, Terms
from regspec.language.values import ColumnName, Either, Option, Word, whole
from regspec.language.words.absorb import AbsorbedFactors
from regspec.language.words.components import REDUCTIONS
from regspec.language.words.contrasts import ColumnNames
from regspec.language.words.criteria import VALIDATIONS
from regspec.language.words.families import FAMILIES
from regspec.language.words.inference import ERRORS, INFERENCES
from regspec.language.words.missing import MISSING
from regspec.language.words.options import one_of
from regspec.language.words.penalties import PENALTIES
from regspec.language.words.selection import SELECTIONS
from regspec.language.words.weights import WEIGHTS

CLAUSES = Word(
    "spec",
    (
        Option("family", FAMILIES, help="by default, what the response suggests"),
        Option("select", SELECTIONS, help="choose terms"),
        Option("penalty", PENALTIES, help="shrink coefficients"),
        Option("reduce", REDUCTIONS, help="regress on components"),
        Option("keep", Terms(), help="terms that are always in, and never penalised or projected"),
        Option(
            "absorb", AbsorbedFactors(), help="factors that are always in, and whose levels are not listed"
        ),
        Option("positive", Terms(), help="terms whose coefficients may not be below 0"),
        Option("negative", Terms(), help="terms whose coefficients may not be above 0"),
        Option("rows", ARITHMETIC, help="the condition that rows must meet, in brackets"),
        Option(
            "weights",
            Either(WEIGHTS, ColumnName()),
            help="counts of repeated rows, or relative weights",
        ),
        Option("order", ColumnName(), help="times or dates: only the past trains, and errors allow for it"),
        Option("cluster", ColumnName(), help="rows that belong together, in splits and standard errors"),
        Option("missing", MISSING, MISSING["drop"](), "what a row with a missing value does"),
        one_of("unseen", "error", "baseline", "average", help="what a new level does at prediction"),
        Option("validate", VALIDATIONS, help="rerun the whole spec on resamples"),
        Option("infer", INFERENCES, help="standard errors after selection"),
        Option("se", ERRORS, ERRORS["auto"](), "the kind of standard errors"),
        Option("contrast", ColumnNames(), help="columns whose adjusted means and contrasts are shown"),
        Option("seed", whole(0, 2**53), 1, "for everything that is drawn at random"),
    ),
)
