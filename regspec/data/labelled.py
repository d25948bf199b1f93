"""A labelled column has codes, such as 1 and 2, and a codebook that calls them "No" and "Yes".

Training decides whether it is a factor or a number. New rows may then give either the codes or the labels.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.data.cells import quoted, tidy
from regspec.data.columns import Codebook, Labels, alphabetical, number_label, number_spelt, relabel
from regspec.data.numbers import plain_label
from regspec.errors import listing, printable


def codebook_of(value_labels: Mapping[Any, str]) -> Codebook | None:
    """Return a file's labels in the order of their codes, without those that only spell the code."""
    labels = {}
    for value, label in value_labels.items():
        if pd.isna(value):
            continue
        code = tidy(value) if isinstance(value, str) else number_label(value)
        label = tidy(label)
        if code and label and code not in (label, plain_label(label, ".")):
            labels[code] = label
    if not labels:
        return None
    uses = Counter(labels.values())
    # Two codes with one label stay two levels.
    distinct = {code: label if uses[label] == 1 else f"{label} ({code})" for code, label in labels.items()}
    return Codebook({code: distinct[code] for code in in_order(distinct)})


def in_order(codes: Iterable[str]) -> list[str]:
    """Return the codes sorted, as numbers if they all are."""
    distinct = set(codes)
    if any(number_spelt(code) is None for code in distinct):
        return sorted(distinct, key=alphabetical)
    return sorted(distinct, key=lambda code: (float(code), code))


def is_factor(codes: Iterable[str], codebook: Codebook) -> bool:
    """A column is a factor if each of its codes has a label, or if some code is no number."""
    distinct = set(codes)
    if any(number_spelt(code) is None for code in distinct):
        return True
    return bool(distinct) and distinct <= codebook.labels.keys()


def has_unlabelled(values: Floats, codebook: Codebook) -> bool:
    """Say the same as `is_factor` would of measurements, without spelling each of them."""
    codes = np.array([number_spelt(code) for code in codebook.labels], float)
    return not (np.isnan(values) | np.isin(values, codes)).all()


def as_factor(codes: Labels, codebook: Codebook) -> Labels:
    """Return a level for each declared label and for each code without one, in the order of the codes."""
    levels = [codebook.level(code) for code in in_order([*codebook.labels, *codes.levels])]
    labels = relabel(codes.codes, [codebook.level(code) for code in codes.levels], levels)
    return replace(labels, codebook=codebook)


def notes_on_numbers(name: str, values: Floats, codebook: Codebook) -> list[str]:
    """Return a note if some of the numbers have labels, as a code for "Refused" may."""
    present = [
        f"{code} ({quoted(label)})"
        for code, label in codebook.labels.items()
        if (values == number_spelt(code)).any()
    ]
    if not present:
        return []
    return [
        f"Column {printable(name)} has labels only for {listing(present, most=3)}, so its values were used."
    ]


def same_label(first: str, second: str, code: str) -> bool:
    """A label has its code after it only in a file where another code shares it."""
    return first.removesuffix(f" ({code})") == second.removesuffix(f" ({code})")


def as_trained_labels(
    cells: Labels, own: Codebook | None, trained: Codebook | None, levels: tuple[str, ...]
) -> Labels:
    """Return the cells of new rows as training would have labelled them.

    The rows' `own` label comes before training's, because `encode` numbers the same labels differently in
    each file.
    """
    if own and trained:
        texts = [_reconciled(code, own, trained) for code in cells.levels]
    elif own:
        # Training had the same column without a codebook, either as its labels or as its codes.
        known = set(levels)
        had_codes = known.isdisjoint(own.codes) and not known.isdisjoint([*own.labels, "False", "True"])
        texts = [code if had_codes else own.level(code) for code in cells.levels]
    elif trained and all(number_spelt(label) is None for label in trained.codes):
        texts = [_label_for(text, trained) for text in cells.levels]
    else:
        # Among labels that are numerals, a bare number is taken for a label.
        return cells
    return relabel(cells.codes, texts)


def _reconciled(code: str, own: Codebook, trained: Codebook) -> str:
    if code not in own.labels:
        return trained.level(code)
    if code in trained.labels and same_label(own.labels[code], trained.labels[code], code):
        return trained.labels[code]
    return own.labels[code]


def _label_for(text: str, trained: Codebook) -> str:
    if text in trained.codes:
        return text
    return trained.labels.get(text) or trained.labels.get(plain_label(text, ".") or text, text)


def as_codes(cells: Labels, trained: Codebook) -> Labels:
    """Return the cells of new rows with each of training's labels replaced by its code."""
    texts = [
        text if number_spelt(text) is not None else trained.codes.get(text, text) for text in cells.levels
    ]
    return relabel(cells.codes, texts)


def extended(first: Codebook, second: Codebook) -> Codebook:
    """Return the first codebook, with those entries of the second whose code and label are both new."""
    labels = {code: label for code, label in second.labels.items() if label not in first.codes}
    labels |= first.labels
    return Codebook({code: labels[code] for code in in_order(labels)})
