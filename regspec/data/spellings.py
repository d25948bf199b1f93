"""Labels: which spellings are one label, the order of the levels, and new labels matched to training's."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from regspec.data.cells import TextColumn, quoted, tidy
from regspec.data.columns import BOOLEAN_LEVELS, Labels, alphabetical, relabel
from regspec.data.numbers import plain_label
from regspec.errors import listing

# Shorter labels may be told apart by case alone, as the genotypes AA, Aa and aa are.
FEWEST_LETTERS = 3

_YES_OR_NO = frozenset({"yes", "no", "y", "n", "sim", "não", "nao", "s"})
# As spreadsheets write booleans in English, Portuguese, Spanish, French and German.
_TRUTH = dict.fromkeys(("true", "verdadeiro", "verdadero", "vrai", "wahr"), "True") | dict.fromkeys(
    ("false", "falso", "faux", "falsch"), "False"
)


def _folded(label: str) -> str:
    return label.casefold().removesuffix(".")


def _by_folded(labels: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for label in labels:
        groups[_folded(label)].append(label)
    return groups


def _are_one_label(spellings: list[str], yes_or_no: bool) -> bool:
    """Whether spellings that fold to the same text differ only as ordinary writing does."""
    words = (word for spelling in spellings for word in spelling.split())
    ordinary = all(word in (word.lower(), word.upper(), word.title(), word.capitalize()) for word in words)
    return yes_or_no or (ordinary and sum(map(str.isalpha, spellings[0])) >= FEWEST_LETTERS)


def read_booleans(cells: Labels) -> Labels | None:
    """The cells as booleans, if every one is true or false. R's T and F count when both are there."""
    truth = {"t": "True", "f": "False"} if set(cells.levels) == {"T", "F"} else _TRUTH
    if not cells.levels or not all(_folded(text) in truth for text in cells.levels):
        return None
    texts = [truth[_folded(text)] for text in cells.levels]
    return replace(relabel(cells.codes, texts, BOOLEAN_LEVELS), boolean=True)


def merged_labels(column: TextColumn) -> Labels:
    """The labels in alphabetical order, with porto, PORTO and Porto. all spelt the commonest way."""
    texts = column.cells.levels
    rows = dict(zip(texts, column.cells.counts().tolist(), strict=True))
    groups = _by_folded(texts)
    yes_or_no = groups.keys() <= _YES_OR_NO
    respelt: dict[str, str] = {}
    for spellings in (group for group in groups.values() if len(group) > 1):
        if _are_one_label(spellings, yes_or_no):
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
    """The labels as they are, except that a column of numbers has one label for each value, in order."""
    texts = column.cells.levels
    numbers = []
    for text in texts:
        number = plain_label(text, column.conventions.decimal)
        if number is None:
            return relabel(column.cells.codes, texts, sorted(texts, key=alphabetical))
        numbers.append(number)
    return relabel(column.cells.codes, numbers, sorted(numbers, key=lambda label: (float(label), label)))


def matched_labels(column: TextColumn, levels: tuple[str, ...], boolean: bool) -> Labels:
    """The labels coded by training's `levels`. Those that training did not see come after."""
    known = {tidy(level): level for level in levels}
    if boolean:
        known |= {"0": "False", "1": "True", "F": "False", "T": "True"}
    groups = _by_folded(known)
    yes_or_no = groups.keys() <= _YES_OR_NO
    # If training told labels apart by case, another case is another label.
    case_matters = len(groups) < len(known)
    respelt = {}

    def level_of(text: str) -> str:
        if text in known:
            return known[text]
        if boolean and _folded(text) in _TRUTH:
            return _TRUTH[_folded(text)]
        if (number := plain_label(text, column.conventions.decimal or ".")) in known:
            return known[number]
        twins = groups.get(_folded(text))
        if twins and not case_matters and _are_one_label([text, *twins], yes_or_no):
            respelt[text] = known[twins[0]]
        return respelt.get(text, text)

    labels = relabel(column.cells.codes, [level_of(text) for text in column.cells.levels], levels)
    _report(column, respelt)
    return replace(labels, boolean=boolean and labels.levels == BOOLEAN_LEVELS)
