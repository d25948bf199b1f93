"""Rewrite the tables of language.md from the language's own declarations: python docs/tables.py"""

import re
from collections import defaultdict
from pathlib import Path

from regspec import limits
from regspec.language.combinations import CRITERIA_OF
from regspec.language.formulas import FUNCTIONS, VARIADIC
from regspec.language.values import REQUIRED, value_text
from regspec.language.vocabulary import CLAUSES
from regspec.language.words.components import REDUCTIONS
from regspec.language.words.criteria import CRITERIA, VALIDATIONS
from regspec.language.words.data import TABLE
from regspec.language.words.families import FAMILIES
from regspec.language.words.inference import INFERENCES
from regspec.language.words.missing import MISSING
from regspec.language.words.penalties import PENALTIES
from regspec.language.words.selection import SELECTIONS

PAGE = Path(__file__).with_name("language.md")
MARKED = re.compile(r"(<!-- table: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)

METHODS = (*SELECTIONS.words, *PENALTIES.words, *REDUCTIONS.words)
LIMITS = {
    "characters in a spec": limits.SPEC_CHARACTERS,
    "models in a file": limits.MODELS,
    "depth of nesting": limits.NESTING,
    "values in a list, range or grid": limits.LIST_LENGTH,
    "values of `alpha` times values of `lambda`": limits.CANDIDATES,
    "folds times repeats, rows under `loo`, or bootstraps": limits.RESAMPLES,
    "models under `top=` or `within=`": limits.LISTED_MODELS,
    "`pairs=` of stability selection": limits.PAIRS,
    "imputations": limits.IMPUTATIONS,
    "levels of a factor that `missing=multiple` imputes": limits.IMPUTED_LEVELS,
    "classes of a response": limits.CLASSES,
    "events, with their counts, under `ties=efron`": limits.EFRON_EVENTS,
    "observations in a matched set with several cases and several controls": limits.MATCHED_SET,
    "sum of the squared sizes of such sets": limits.MATCHED_PAIRS,
    "degree of `poly`": limits.POLYNOMIAL_DEGREE,
    "degree of `bs`": limits.SPLINE_DEGREE,
    "`df` or knots of a spline": limits.SPLINE_DF,
    "intervals of `cut`": limits.INTERVALS,
    "variables in one interaction": limits.INTERACTION_ORDER,
    "interactions": limits.INTERACTION_TERMS,
    "terms": limits.TERMS,
    "columns from factors, splines and interactions": limits.CODED_COLUMNS,
}


def table(header, rows):
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def code(names):
    return ", ".join(f"`{name}`" for name in names)


def with_default(option):
    if option.default is REQUIRED:
        return option.name
    return f"{option.name}={'' if option.default is None else value_text(option.default)}"


def signature(word):
    options = ", ".join(["a, b, ..."] * (word.name in VARIADIC) + list(map(with_default, word.options)))
    written = f"`{word.name}({options})`" if options else f"`{word.name}`"
    return f"{written}, also {code(word.aliases)}" if word.aliases else written


def words(heading, found):
    """Words that mean the same share a row."""
    rows = defaultdict(list)
    for word in found:
        rows[word.help or "as in R"].append(signature(word))
    return table((heading, "meaning"), [(", ".join(names), meaning) for meaning, names in rows.items()])


def options(heading, found):
    distinct = dict.fromkeys((f"`{with_default(o)}`", o.kind.description, o.help) for o in found)
    return table((heading, "takes", "meaning"), distinct)


def words_and_options(heading, found):
    return f"{words(heading, found)}\n{options('option', (o for word in found for o in word.options))}"


def pairings():
    rows = defaultdict(list)
    for method, criteria in CRITERIA_OF.items():
        rows[criteria].append(method)
    return table(("method", "criteria"), [(code(names), code(criteria)) for criteria, names in rows.items()])


TABLES = {
    "functions": words("function", FUNCTIONS.values()),
    "clauses": options("clause", CLAUSES.options),
    "methods": words_and_options("method", METHODS),
    "criteria": words_and_options("criterion", CRITERIA.words),
    "pairings": pairings(),
    "families": words_and_options("family", FAMILIES.words),
    "validation": words_and_options("scheme", VALIDATIONS.words),
    "inference": words_and_options("kind", INFERENCES.words),
    "missing": words_and_options("rule", MISSING.words),
    "data": options("option", TABLE.options),
    "limits": table(("", "limit"), [(what, f"{most:,}") for what, most in LIMITS.items()]),
}


def refreshed(page):
    return MARKED.sub(lambda found: found[1] + TABLES[found[2]] + found[3], page)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text("utf-8")), "utf-8")
