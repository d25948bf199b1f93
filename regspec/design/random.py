"""A formula's random terms learn their groups from the training rows, and then make blocks of any rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.data.columns import Column, Labels
from regspec.design.coding import Coding, Shape
from regspec.design.expressions import Scope, as_numbers, recoded
from regspec.design.terms import INTERCEPT_NAME, RandomTerm, as_variable
from regspec.errors import DataError, counted
from regspec.language.syntax import Expr, Text
from regspec.problem.blocks import Block
from regspec.runtime.caching import cached_property

# A group has at most this many effects, whose covariance has 210 parameters.
MOST_EFFECTS = 20
# An effect repeats the earlier ones if they leave less than this share of its column's length.
REPEATED = 1e-12


@dataclass(frozen=True, eq=False)
class RandomFactor:
    """This is one grouping factor, with all the random terms that the formula gives it."""

    terms: tuple[RandomTerm, ...]
    labels: tuple[tuple[str, ...], ...]  # for each grouping variable, its label in each of the groups
    shapes: Mapping[str, Shape]  # of the effects' variables that are factors or bases, by their text
    basis: Floats  # a block's z is this matrix times the effects' own columns

    @property
    def name(self) -> str:
        return self.terms[0].name

    @property
    def groups(self) -> tuple[Expr, ...]:
        return self.terms[0].groups

    @property
    def variables(self) -> list[Expr]:
        """Return what the effects' columns are made of."""
        return list(dict.fromkeys(variable for term in self.terms for variable in term.variables))

    @cached_property
    def levels(self) -> list[str]:
        """Return the name of each group."""
        return list(map(":".join, zip(*self.labels, strict=True)))

    @cached_property
    def _codings(self) -> list[Coding]:
        shapes = {
            as_variable(each): self.shapes[str(each)] for each in self.variables if str(each) in self.shapes
        }
        return [
            Coding([tuple(map(as_variable, slope)) for slope in term.slopes], shapes, term.intercept)
            for term in self.terms
        ]

    @cached_property
    def _names(self) -> list[list[str]]:
        found = []
        for term, coding in zip(self.terms, self._codings, strict=True):
            names = [INTERCEPT_NAME] if term.intercept else []
            for at, slope in enumerate(term.slopes):
                names += coding.names.get(at, [str(as_variable(slope[0]))])
            found.append(names)
        return found

    @property
    def effects(self) -> list[str]:
        """Return the name of each of a group's effects."""
        return [name for names in self._names for name in names]

    @property
    def parts(self) -> tuple[int, ...]:
        """Return the sizes of the runs of effects that are correlated with each other."""
        sizes: list[int] = []
        for term, names in zip(self.terms, self._names, strict=True):
            sizes += [len(names)] if term.correlated else [1] * len(names)
        return tuple(sizes)

    def columns(self, scope: Scope) -> Floats:
        """Return the effects' own columns, as effects by rows."""
        values = {as_variable(variable): self._shaped(variable, scope) for variable in self.variables}
        rows: list[Floats] = []
        for term, coding in zip(self.terms, self._codings, strict=True):
            if term.intercept:
                rows.append(np.ones(scope.size))
            for at, slope in enumerate(term.slopes):
                if at not in coding.terms:
                    rows.append(as_numbers(values[as_variable(slope[0])], slope[0]))
                    continue
                for piece in coding.columns(at, values, scope.size):
                    rows += list(piece.T if isinstance(piece, np.ndarray) else piece.toarray().T)
        return np.array(rows, float)

    def _shaped(self, variable: Expr, scope: Scope) -> Column:
        value = scope.finite(variable)
        levels = self.shapes.get(str(variable))
        if isinstance(value, Labels) != isinstance(levels, tuple):
            raise DataError(f"{variable} is not of the type that it had in training.")
        if not (isinstance(value, Labels) and isinstance(levels, tuple)):
            return value
        known = recoded(value, levels)
        if (known.codes < 0).any():
            row = int(np.argmax(known.codes < 0))
            label = Text(value.levels[value.codes[row]])
            raise DataError(
                f"{variable} is {label} at {scope.place(row)}, a level that has no random effect."
            )
        return known

    def codes(self, groups: Sequence[Labels]) -> Ints:
        """Return each row's group, given its label in each grouping variable, or −1 for a new group."""
        codes = np.zeros(len(groups[0].codes), int)
        own = np.zeros(len(self.levels), int)
        for labels, column in zip(self.labels, groups, strict=True):
            distinct, numbers = np.unique(np.array(labels, object), return_inverse=True)
            theirs = recoded(column, tuple(distinct)).codes
            # Each combination so far is numbered by its place among those of training.
            keys, own = np.unique(own * len(distinct) + numbers, return_inverse=True)
            wanted = codes * len(distinct) + theirs
            places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            codes = np.where((codes >= 0) & (theirs >= 0) & (keys[places] == wanted), places, -1)
        return np.where(codes < 0, -1, np.argsort(own)[codes])

    def block(self, codes: Ints, columns: Floats) -> Block:
        """Return the block of some rows, from their groups and their effects' own columns."""
        return Block(self.name, codes, len(self.labels[0]), self.basis @ columns, self.parts)


def group_labels(variable: Expr, scope: Scope) -> Labels:
    """Return a grouping variable as labels, which may be missing."""
    with np.errstate(all="ignore"):
        value = scope.value(variable)
    return value if isinstance(value, Labels) else Labels.of(as_numbers(value, variable))


def learn_factors(
    terms: Sequence[RandomTerm], scope: Scope, shape_of: Callable[[Column], Shape | None]
) -> tuple[tuple[RandomFactor, ...], tuple[Block, ...]]:
    """Return the grouping factors of some random terms, and the block that each has in these rows."""
    by_groups: dict[frozenset[Expr], list[RandomTerm]] = {}
    for term in terms:
        by_groups.setdefault(frozenset(term.groups), []).append(term)
    factors = []
    blocks = []
    for own in by_groups.values():
        codes, labels = _combinations([group_labels(variable, scope) for variable in own[0].groups])
        values = {str(variable): scope.finite(variable) for term in own for variable in term.variables}
        shapes = {name: shape for name, value in values.items() if (shape := shape_of(value))}
        factor = RandomFactor(tuple(own), labels, shapes, np.empty(0))
        _check_size(factor)
        z = factor.columns(scope)
        basis = _standardise(factor, z)
        factors.append(replace(factor, basis=basis))
        blocks.append(Block(factor.name, codes, len(labels[0]), z, factor.parts))
    _check_distinct(factors, blocks)
    return tuple(factors), tuple(blocks)


def _combinations(groups: list[Labels]) -> tuple[Ints, tuple[tuple[str, ...], ...]]:
    """Return each row's combination of labels, and each variable's label in each combination."""
    present = np.flatnonzero(groups[0].counts())
    numbers = np.zeros(len(groups[0].levels), int)
    numbers[present] = np.arange(len(present))
    codes = numbers[groups[0].codes]
    members = [present]
    for inner in groups[1:]:
        keys, codes = np.unique(codes * len(inner.levels) + inner.codes, return_inverse=True)
        outer, own = np.divmod(keys, len(inner.levels))
        members = [*(earlier[outer] for earlier in members), own]
    by_variable = zip(groups, members, strict=True)
    return codes, tuple(tuple(map(column.levels.__getitem__, own.tolist())) for column, own in by_variable)


def _check_size(factor: RandomFactor) -> None:
    if len(factor.labels[0]) < 2:
        raise DataError(f"{factor.name} has one group in the rows used, which cannot show how groups vary.")
    if len(factor.effects) > MOST_EFFECTS:
        raise DataError(
            f"Each group of {factor.name} would have {counted(len(factor.effects), 'effect')}, above the "
            f"limit of {MOST_EFFECTS}. For an effect of each level of f within g, write (1 | g/f)."
        )


def _standardise(factor: RandomFactor, z: Floats) -> Floats:
    """Make each run of correlated effects orthonormal over the rows, in place, and return the basis.

    The model is the same in any such basis, and its variances are best conditioned in this one.
    """
    basis = np.eye(len(z))
    rows = z.shape[1]
    corner = 0
    for size in factor.parts:
        for effect in range(corner, corner + size):
            largest = np.abs(z[effect]).max() or 1.0
            z[effect] /= largest
            basis[effect] /= largest
            before = z[effect] @ z[effect] / rows
            for earlier in range(corner, effect):
                slope = z[effect] @ z[earlier] / rows
                z[effect] -= slope * z[earlier]
                basis[effect] -= slope * basis[earlier]
            after = z[effect] @ z[effect] / rows
            name = factor.effects[effect]
            if after <= REPEATED**2 * before or name in factor.effects[:effect]:
                advice = "Write (0 + x | g) for a slope alone." if name == INTERCEPT_NAME else "Leave it out."
                raise DataError(f"The random effect {name} of {factor.name} repeats its others. {advice}")
            z[effect] /= np.sqrt(after)
            basis[effect] /= np.sqrt(after)
        corner += size
    return basis


def _check_distinct(factors: list[RandomFactor], blocks: list[Block]) -> None:
    """Raise an error if two factors have the same groups and an effect in common."""
    for at, (factor, block) in enumerate(zip(factors, blocks, strict=True)):
        for other, earlier in zip(factors[:at], blocks, strict=False):
            if block.levels != earlier.levels or set(factor.effects).isdisjoint(other.effects):
                continue
            if len(np.unique(block.codes * block.levels + earlier.codes)) == block.levels:
                raise DataError(
                    f"{other.name} and {factor.name} make the same groups, so their variances cannot be told "
                    "apart. Leave one out."
                )


def require_replicates(factors: Sequence[RandomFactor], blocks: Sequence[Block], counts: Floats) -> None:
    """Raise an error if a factor's effects cannot be told from a residual that has its own variance."""
    for factor, block in zip(factors, blocks, strict=True):
        if block.levels * max(block.parts) >= counts.sum():
            raise DataError(
                f"{factor.name} has {counted(block.levels * max(block.parts), 'random effect')} for "
                f"{counted(counts.sum(), 'row')}, so they cannot be told from the residuals. Each group "
                "needs more rows than effects."
            )
