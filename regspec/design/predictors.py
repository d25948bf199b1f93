"""Predictors are the data's columns that the terms read, gathered so that their gaps can be filled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats
from regspec.data.columns import Column, Labels
from regspec.design.inputs import Inputs, PlainColumns
from regspec.design.sources import Reading
from regspec.runtime.memory import require_memory


@dataclass(frozen=True)
class Predictors:
    names: Sequence[str]  # of the columns of numbers
    numbers: Floats  # rows by `names`
    labels: Mapping[Reading, Labels]

    @staticmethod
    def of(inputs: Inputs, readings: Sequence[Reading]) -> "Predictors":
        """Copy the inputs' blocks, and these other columns."""
        columns = {reading: inputs.columns[reading] for reading in readings}
        loose = {
            name: x
            for (name, _), x in columns.items()
            if not isinstance(x, Labels) and name not in inputs.blocked
        }
        names = [*(name for block in inputs.blocks for name in block.names), *loose]
        size = len(inputs.rows)
        require_memory(size, len(names), 3 * size * len(names))
        parts = [block.matrix.toarray() if block.sparse else block.matrix for block in inputs.blocks]
        numbers = np.column_stack([np.empty((size, 0)), *parts, *loose.values()])
        return Predictors(names, numbers, {key: x for key, x in columns.items() if isinstance(x, Labels)})

    def empty(self) -> list[str]:
        """Return the names of the columns that have no value."""
        numbers = [self.names[at] for at in np.flatnonzero(np.isnan(self.numbers).all(axis=0)).tolist()]
        return numbers + [name for (name, _), labels in self.labels.items() if (labels.codes < 0).all()]

    def put_in(self, inputs: Inputs) -> Inputs:
        """Return the inputs with these values in place of their own."""
        place = {name: at for at, name in enumerate(self.names)}
        blocks = [
            PlainColumns(block.names, self.numbers.T[[place[name] for name in block.names]].T)
            for block in inputs.blocks
        ]
        columns: dict[Reading, Column] = {}
        for (name, written), column in inputs.columns.items():
            if not written and name in place:
                columns[name, written] = self.numbers[:, place[name]]
            else:
                columns[name, written] = self.labels.get((name, written), column)
        return replace(inputs, blocks=blocks, columns=columns, unfilled=inputs.columns)
