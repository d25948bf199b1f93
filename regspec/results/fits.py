"""The fits of several specs, and their comparison."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import pandas as pd

from regspec.assessment.comparison import Comparison
from regspec.reports import text
from regspec.results.fit import Fit


class Fits(Mapping[str, Fit]):
    """A mapping of name to fit. The comparison is worked out when it is first asked for."""

    def __init__(self, fits: Mapping[str, Fit], compare: Callable[[], Comparison]) -> None:
        self._fits, self._compare = fits, compare

    def __getitem__(self, name: str) -> Fit:
        return self._fits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    @cached_property
    def comparison(self) -> Comparison:
        return self._compare() if len(self) > 1 else Comparison()

    def table(self) -> pd.DataFrame:
        """By model: its validated metrics, and its paired difference from the best in the leading one."""
        return self.comparison.table.copy()

    def summary(self) -> str:
        """The comparison or, of one model, its own summary."""
        if len(self) == 1:
            return next(iter(self.values())).summary()
        return text.comparison_summary(self.comparison)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from regspec.reports.html import fits_html

        return fits_html(self)
