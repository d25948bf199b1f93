"""The order of the stages: text, table, design, estimate, fit."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from regspec.analysis import Analysis
from regspec.assessment import comparison
from regspec.criteria.folds import TUNING, held_out
from regspec.data.sources import FileOptions, read
from regspec.data.table import Table
from regspec.design.learning import Prepared, prepare
from regspec.errors import DataError, RegspecError, SpecError, counted
from regspec.language.parsing import SpecFile, models_of, named_specs, one_model
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.syntax import Call, Chain, Dot, Expr, Group, Name
from regspec.language.values import listed
from regspec.plan import make_plan
from regspec.results.fit import Fit
from regspec.results.fits import Fits
from regspec.runtime import job


def fit(spec: str | Spec, data: Any, *, jobs: int | None = None) -> Fit:
    """Fit one spec to a data frame, a dict of columns or a file, on `jobs` threads (default: all cores)."""
    (only,) = run_models(one_model(spec), data, jobs).values()
    return only


def run(spec_file: str | os.PathLike[str], data: Any = None, *, jobs: int | None = None) -> Fits:
    """Fit every model of a spec file, or of its text. `data` takes the place of its `data =` line."""
    return run_models(models_of(spec_file), data, jobs)


def compare(
    specs: Iterable[str | Spec] | Mapping[str, str | Spec], data: Any, *, jobs: int | None = None
) -> Fits:
    """Fit several specs, in a list or by name, and compare them on the same rows and resamples."""
    return run_models(named_specs(specs), data, jobs)


def run_models(models: SpecFile, data: Any, jobs: int | None) -> Fits:
    with job(jobs), _memory_as_error():
        table = read_table(models, data)
        analyses, fits = {}, {}
        # Every model is checked against the data before any is fitted.
        for name, (spec, prepared) in dict(prepared_models(models, table)).items():
            with _naming(name, models):
                analyses[name] = Analysis.of(name, spec, table, prepared)
                fits[name] = analyses[name].fit()
    return Fits(fits, partial(_comparison, analyses, jobs))


def check(models: SpecFile, data: Any) -> list[str]:
    """A line on each model's design, then its notes. Faults are raised as a run would raise them."""
    lines = []
    with job(), _memory_as_error():
        for name, (spec, prepared) in prepared_models(models, read_table(models, data)):
            design = prepared.sample.design
            plan = make_plan(spec, design)
            for scheme in (plan.spec.criterion, spec["validate"]):
                if scheme and scheme.name in RESAMPLING:
                    held_out(prepared.sample.unrolled(), scheme, spec["seed"], TUNING)
            sizes = (
                counted(design.n, "row"),
                counted(len(design.layout.terms), "term"),
                counted(design.p, "column"),
            )
            lines += [f"{name}: {', '.join(sizes)}", f"  {plan.spec}"]
            lines += [f"  - {note}" for note in (*prepared.notes, *plan.notes)]
    return lines


def read_table(models: SpecFile, data: Any) -> Table:
    """The options of `table(...)` apply also to a file that is given in its place."""
    source = models.data_path if data is None else data
    if source is None:
        raise RegspecError(
            'There is no data. Give it with --data or data=, or in the spec file: data = "x.csv".'
        )
    given = dict(models.data.written[1:]) if models.data else {}
    if "na" in given:
        given["na"] = listed(given["na"])
    if given.get("sep") == "\\t":
        given["sep"] = "\t"
    return read(source, FileOptions(**given))


def prepared_models(models: SpecFile, table: Table) -> Iterator[tuple[str, tuple[Spec, Prepared]]]:
    marks = [
        column for spec in models.models.values() for column in spec.split_columns if table.has(column.name)
    ]
    for name, spec in models.models.items():
        with _naming(name, models):
            spec = _without(
                spec, [column for column in dict.fromkeys(marks) if column not in spec.split_columns]
            )
            prepared = prepare(spec, table)
            spec = spec.updated(family=prepared.blueprint.response.family)
            if len(models.models) > 1:
                make_plan(spec, prepared.sample.design)
        yield name, (spec, prepared)


def _without(spec: Spec, columns: list[Name]) -> Spec:
    """Takes other models' fold columns out of the dot, in the text, so that the spec stands alone."""
    removed = [column for column in columns if column not in spec.predictors.walk()]

    def narrowed(node: Expr) -> Expr:
        if isinstance(node, Dot) or (isinstance(node, Call) and node.function == "cols"):
            return Group((Chain((node, *removed), ("-",) * len(removed)),))
        return node.mapped(narrowed)

    return replace(spec, predictors=narrowed(spec.predictors)) if removed else spec


def _comparison(analyses: Mapping[str, Analysis], jobs: int | None) -> comparison.Comparison:
    with job(jobs), _memory_as_error():
        return comparison.compare({name: analysis.entrant() for name, analysis in analyses.items()})


@contextmanager
def _naming(name: str, models: SpecFile) -> Iterator[None]:
    try:
        yield
    except (SpecError, DataError) as error:
        if len(models.models) == 1:
            raise
        raise type(error)(f"Model {name}: {error}") from None


@contextmanager
def _memory_as_error() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise DataError("There is not enough memory for this job. Use fewer rows, terms or jobs.") from None
