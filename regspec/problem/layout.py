"""A layout says how the columns of a design group into terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Layout:
    """The terms are in formula order, lower orders first. The intercept is neither a term nor a column."""

    terms: tuple[str, ...]
    columns: tuple[str, ...]
    starts: Ints  # term t has the columns starts[t]:starts[t + 1], at least one
    margins: Mapping[int, tuple[int, ...]]  # for some terms, every earlier term that they need
    kept: Bools  # by term: always in, never penalised; includes a kept term's margins
    intercept: bool  # a constant is absorbed: by an intercept, or by a loss that ignores it
    term_signs: Ints | None = None  # 1 where positive= bounds a term at 0, −1 where negative= does
    term_factors: Floats | None = None  # what factors= multiplies each term's penalty by
    # By term: the number of factors that it crosses, or 0 if it has a number in it. None if none is known.
    factors_crossed: Ints | None = None
    # The columns that are held at 0 because imputation would hide that they are aliased.
    blanked: tuple[int, ...] = ()
    # The columns of each curve of s(). They share one variance, and are integrated out of the likelihood.
    curves: tuple[Ints, ...] = ()

    @staticmethod
    def of_columns(names: tuple[str, ...], intercept: bool, kept: int = 0) -> "Layout":
        """Return the layout in which each column is a term, and the first `kept` of them are kept."""
        count = len(names)
        return Layout(names, names, np.arange(count + 1), {}, np.arange(count) < kept, intercept)

    @cached_property
    def widths(self) -> Ints:
        """Return each term's number of columns."""
        return np.diff(self.starts)

    @cached_property
    def term_of(self) -> Ints:
        """Return each column's term."""
        return np.repeat(np.arange(len(self.terms)), self.widths)

    @cached_property
    def kept_columns(self) -> Bools:
        return self.kept[self.term_of]

    @cached_property
    def signs(self) -> Ints:
        """This gives, by column, the sign that its coefficient must have, or 0."""
        return np.zeros(len(self.term_of), int) if self.term_signs is None else self.term_signs[self.term_of]

    @cached_property
    def curve_of(self) -> Ints:
        """This gives, by column, its place in `curves`, or −1 for a column with a fixed coefficient."""
        places = np.full(len(self.columns), -1)
        for place, columns in enumerate(self.curves):
            places[columns] = place
        return places

    @cached_property
    def curved(self) -> Bools:
        """This says, by term, whether it is made of curves."""
        return self.curve_of[self.starts[:-1]] >= 0

    @cached_property
    def sizes(self) -> Ints:
        """This is what each term adds to a model's size: its columns, or its curves."""
        if not self.curves:
            return self.widths
        firsts = [columns[0] for columns in self.curves]
        curves_by_term = np.bincount(self.term_of[firsts], minlength=len(self.terms))
        return np.where(self.curved, curves_by_term, self.widths)

    @property
    def size(self) -> int:
        """This is the size of the model of every term."""
        return int(self.sizes.sum()) if self.curves else len(self.columns)

    @property
    def kept_size(self) -> int:
        return int(self.sizes @ self.kept)

    def size_of(self, columns: Ints) -> int:
        """Return the size of a model of these columns, in which a curve counts as 1, for its variance."""
        if not self.curves:
            return len(columns)
        curves = self.curve_of[columns]
        tallies = np.bincount(curves + 1, minlength=1)
        return int(tallies[0]) + int(np.count_nonzero(tallies[1:]))

    def after_move(self, terms: Bools, term: int) -> Bools:
        """Return a mask of terms with one taken out if it is in, and otherwise put in with its margins."""
        after = terms.copy()
        after[term] = not terms[term]
        if after[term] and term in self.margins:
            after[list(self.margins[term])] = True
        return after

    def columns_of(self, terms: Bools) -> Ints:
        """Return the columns of the terms in a mask."""
        return np.flatnonzero(terms[self.term_of])

    def terms_of(self, columns: Ints) -> list[str]:
        """Return the names of the terms that own any of these columns."""
        return [self.terms[term] for term in np.unique(self.term_of[columns])]
