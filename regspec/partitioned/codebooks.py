"""Each part of a folder has its own value labels, and a labelled column is judged over them all."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from regspec.data import labelled
from regspec.data.columns import Codebook, ColumnType, number_spelt
from regspec.data.numbers import plain_label
from regspec.design.sources import Reading, Source
from regspec.errors import printable


def pooled_source(
    reading: Reading, codebooks: Sequence[Codebook], cells: Collection[str], plain: ColumnType
) -> tuple[Source, list[str]]:
    """Return how every part is to read the column, with notes.

    `cells` has each label that occurs in some part, and each code that its own part does not label.
    """
    name, written = reading
    largest_first = sorted(codebooks, key=lambda codebook: -len(codebook.labels))
    joined = reduce(labelled.extended, largest_first)
    declared = dict.fromkeys(label for codebook in largest_first for label in codebook.codes)
    bare = [cell for cell in cells if cell not in declared]
    notes = []
    if all(_agrees(codebook, joined) for codebook in codebooks):
        codes = [plain_label(cell, ".") or cell for cell in bare]
        is_factor = not codes or labelled.is_factor(codes, joined)
        levels = tuple(map(joined.level, labelled.in_order([*joined.labels, *codes])))
        factor = Source(ColumnType("label", codebook=joined), levels)
    else:
        is_factor = not bare or any(number_spelt(cell) is None for cell in bare)
        factor = Source(ColumnType("label"), (*declared, *labelled.in_order(bare)))
        used = "labels" if is_factor or written else "codes"
        notes.append(f"The parts label the codes of {printable(name)} differently, and its {used} were used.")
    if is_factor or written:
        return factor, notes
    numbers = np.array([joined.number(cell) for cell in cells], float)
    notes += labelled.notes_on_numbers(name, numbers, joined)
    return Source(replace(plain, codebook=joined)), notes


def _agrees(codebook: Codebook, joined: Codebook) -> bool:
    return all(
        code in joined.labels and labelled.same_label(label, joined.labels[code], code)
        for code, label in codebook.labels.items()
    )
