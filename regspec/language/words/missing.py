"""These are the words of missing=."""

from collections.abc import Iterator

from regspec import limits
from regspec.language.spec import Spec
from regspec.language.values import OneOf, Option, Word, whole
from regspec.language.words.options import Fault, one_of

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
        (Option("times", whole(2, limits.IMPUTATIONS), 20, "imputations"),),
        "fill predictors many times and pool the fits, for standard errors",
    ),
)


def fills(spec: Spec) -> bool:
    """Tells whether the spec fills in missing predictors, rather than dropping their rows."""
    return spec["missing"].name in ("impute", "multiple")


def faults(spec: Spec) -> Iterator[Fault]:
    """Yields each way in which missing= does not suit the rest of the spec."""
    missing = spec["missing"]
    if missing.name == "multiple":
        if spec.method:
            yield missing, f"multiple pools plain fits. With {spec.method.name}, write missing=impute."
        if spec["validate"]:
            yield missing, "multiple uses the response, so it cannot be validated. Write missing=impute."
        if spec["positive"] or spec["negative"]:
            yield missing, "Bounded coefficients have no standard errors to pool. Write missing=impute."
    # Beside cluster= or a method, se= also governs what needs no imputation, so it is no fault there.
    robust = spec["se"].name in ("robust", "HC1") and not (spec["cluster"] or spec.method)
    if missing.name == "impute" and (spec["infer"] or robust):
        advice = "For them, fit the terms with missing=multiple and no method."
        yield spec["infer"] or spec["se"], f"One imputation makes standard errors too small. {advice}"
