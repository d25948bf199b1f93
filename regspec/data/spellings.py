"""These rules say which spellings are one label, how levels are ordered, and how new labels match old."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from regspec.data.cells import TextColumn, quoted, tidy
from regspec.data.columns import BOOLEAN_LEVELS, Labels, alphabetical, relabel
from regspec.data.numbers import plain_label
from regspec.errors import listing

# Shorter labels may be told apart by case alone, as the genotypes AA, Aa and aa are.
FEWEST_LETTERS = 3
# So may longer genotypes and ratings (AABB, aabb; AAA, Aaa), and gene symbols (BRCA1, Brca1).
_CODE = re.compile(r"(?:([a-z])\1++\W*+)++$|[a-z]+\d")

_YES_OR_NO = frozenset({"yes", "no", "y", "n", "sim", "não", "nao", "s"})
# As spreadsheets write booleans in English, Portuguese, Spanish, French and German.
_TRUTH = dict.fromkeys(("true", "verdadeiro", "verdadero", "vrai", "wahr"), "True")
_TRUTH |= dict.fromkeys(("false", "falso", "faux", "falsch"), "False")


def _folded(label: str) -> str:
    return label.casefold().removesuffix(".")


def _by_folded(labels: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[_folded(label)].append(label)
    return groups


def _are_one_label(spellings: list[str], yes_or_no: bool) -> bool:
    """Say whether spellings that fold to the same text differ only as ordinary writing does."""
    words = (word for spelling in spellings for word in spelling.split())
    ordinary = all(word in (word.lower(), word.upper(), word.title(), word.capitalize()) for word in words)
    is_word = sum(map(str.isalpha, spellings[0])) >= FEWEST_LETTERS and not _CODE.match(_folded(spellings[0]))
    return yes_or_no or (ordinary and is_word)


def read_booleans(cells: Labels) -> Labels | None:
    """Return the cells as booleans, if each is true or false. R's T and F count when both are there."""
    truth = {"t": "True", "f": "False"} if set(cells.levels) == {"T", "F"} else _TRUTH
    if not cells.levels or not all(_folded(text) in truth for text in cells.levels):
        return None
    texts = [truth[_folded(text)] for text in cells.levels]
    return replace(relabel(cells.codes, texts, BOOLEAN_LEVELS), boolean=True)


def merged_labels(column: TextColumn) -> Labels:
    """Return the labels in alphabetical order, with porto, PORTO and Porto. all spelt the commonest way."""
    texts = column.cells.levels
    rows = dict(zip(texts, column.cells.counts().tolist(), strict=True))
    groups = _by_folded(texts)
    yes_or_no = groups.keys() <= _YES_OR_NO
    respelt: dict[str, str] = {}
    for spellings in (group for group in groups.values() if len(group) > 1):
        # If case is all that varies in a column, it is what the column records.
        if _are_one_label(spellings, yes_or_no) and len(groups) > 1:
            usual = max(spellings, key=lambda text: (rows[text], -len(text), text.istitle(), text))
            respelt |= {text: usual for text in spellings if text != usual}
        elif len({text.casefold() for text in spellings}) < len(spellings):
            cited = listing([column.cite(texts.index(text)) for text in spellings[:4]])
            raise column.fault(
                f"has labels that differ only in case: {cited}. Spell them alike if they are one label, "
                f"or write factor({column.name}) to keep them apart."
            )
    _report(column, respelt)
    labels = [respelt.get(text, text) for text in texts]
    return relabel(column.cells.codes, labels, sorted(set(labels), key=alphabetical))


def _report(column: TextColumn, respelt: dict[str, str]) -> None:
    if respelt:
        changes = listing((f"{quoted(old)} as {quoted(new)}" for old, new in respelt.items()), most=4)
        column.remark(f"spells a label in more than one way: read {changes}.")


def literal_labels(column: TextColumn) -> Labels:
    """Return the labels as they are written, and in the order of their values if all are numbers."""
    texts = column.cells.levels
    decimal = column.conventions.decimal or "."
    values = list(takewhile(bool, (plain_label(text, decimal) for text in texts)))
    if len(values) < len(texts):
        return relabel(column.cells.codes, texts, sorted(texts, key=alphabetical))
    # Another program's 1.0 and another country's 0,5 get the usual spelling, unless that joins two labels.
    usual = [text.replace(decimal, ".").removesuffix(".0") for text in texts]
    labels = usual if len(set(usual)) == len(texts) else texts
    order = sorted(zip(map(float, filter(None, values)), labels, strict=True))
    return relabel(column.cells.codes, labels, [label for _, label in order])


def are_two_letter_codes(labels: tuple[str, ...]) -> bool:
    """Say whether NA could be one of them, as North America and Namibia are."""
    codes = [len(label) for label in labels if re.fullmatch("[A-Z]{2,4}", label)]
    return 2 in codes and 2 * len(codes) > len(labels)


def matched_labels(column: TextColumn, levels: tuple[str, ...], boolean: bool) -> Labels:
    """Return the labels coded by training's `levels`. Those that training did not see come after."""
    known = {tidy(level): level for level in levels}
    if boolean:
        known |= {"0": "False", "1": "True", "F": "False", "T": "True"}
    groups = _by_folded(known)
    yes_or_no = groups.keys() <= _YES_OR_NO
    # If training told labels apart by case, another case is another label.
    case_matters = len(groups) < len(known)
    respelt = {}

    # A frame has 1.5 for the label 1.50.
    all_known = known.keys() >= set(column.cells.levels)
    by_value = {} if all_known else {plain_label(text, "."): level for text, level in known.items()}

    def level_of(text: str) -> str:
        if text in known:
            return known[text]
        if boolean and _folded(text) in _TRUTH:
            return _TRUTH[_folded(text)]
        if (number := plain_label(text, column.conventions.decimal or ".")) and number in by_value:
            return by_value[number]
        twins = groups.get(_folded(text))
        if twins and not case_matters and _are_one_label([text, *twins], yes_or_no):
            respelt[text] = known[twins[0]]
        return respelt.get(text, text)

    labels = relabel(column.cells.codes, [level_of(text) for text in column.cells.levels], levels)
    _report(column, respelt)
    return replace(labels, boolean=boolean and labels.levels == BOOLEAN_LEVELS)
