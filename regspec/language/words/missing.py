"""These are the words of missing=."""

from collections.abc import Iterator

from regspec import limits
from regspec.language.formulas import Terms
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Chain, Expr, Name
from regspec.language.values import OneOf, Option, Word, fault, whole
from regspec.language.words.options import Fault, one_of


class ColumnSum(Terms):
    """This kind is a sum of whole columns."""

    description = "columns, such as age + factor(site)"

    def read(self, expr: Expr) -> Expr:
        super().read(expr)
        is_sum = isinstance(expr, Chain) and set(expr.operators) == {"+"}
        for part in expr.children if is_sum else [expr]:
            if not _is_whole_column(part):
                raise fault(part, f"using= takes {self.description}. Work out anything else in the data.")
        return expr


def _is_whole_column(expr: Expr) -> bool:
    if not isinstance(expr, Call):
        return isinstance(expr, Name)
    is_factor = expr.function in ("factor", "as.factor") and len(expr.operands) == 1
    return expr.function == "cols" or (is_factor and isinstance(expr.operands[0], Name))


MISSING = OneOf(
    Word("drop", help="leave the row out. Unless this is written, losing over half the rows is an error"),
    Word("error", help="refuse any missing value that the spec needs"),
    Word(
        "impute",
        (one_of("by", "regression", "median", help="from the row's other predictors, or the column alone"),),
        "fill predictors once, in each training set, for prediction",
    ),
    Word(
        "multiple",
        (
            Option("times", whole(2, limits.IMPUTATIONS), 20, "imputations"),
            Option("using", ColumnSum(), help="columns that inform the draws and stay out of the model"),
        ),
        "fill predictors many times and pool the fits, for standard errors",
    ),
)


def fills(spec: Spec) -> bool:
    """Say whether the spec fills in missing predictors, rather than dropping their rows."""
    return spec["missing"].name in ("impute", "multiple")


def faults(spec: Spec) -> Iterator[Fault]:
    """Yield each way in which missing= does not suit the rest of the spec."""
    missing = spec["missing"]
    has_table = not spec["penalty"] or spec["infer"] or spec["penalty"]["relax"]
    if missing.name == "multiple" and (spec["positive"] or spec["negative"]) and has_table:
        yield missing, "Bounded coefficients have no standard errors to pool. Write missing=impute."
    # Beside cluster= or a method, se= also governs what needs no imputation, so it is no fault there.
    robust = spec["se"].name in ("robust", "HC1") and not (spec["cluster"] or spec.method)
    if missing.name == "impute" and (spec["infer"] or robust):
        advice = "For them, write missing=multiple(20)."
        yield spec["infer"] or spec["se"], f"One imputation makes standard errors too small. {advice}"
