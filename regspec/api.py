"""These functions run the stages in order: text, data, design, estimate, fit."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from regspec.assessment import comparison
from regspec.data.options import FileOptions, Usage
from regspec.data.sources import read
from regspec.design.settings import check_contrast
from regspec.errors import DataError, RegspecError, SpecError, counted
from regspec.fitting.analysis import Analysis
from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Selected, Selector, estimate, select
from regspec.fitting.plan import Plan, make_plan
from regspec.language.combinations import check_combinations
from regspec.language.parsing import SpecFile, models_of, named_specs, one_model
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.syntax import Expr
from regspec.language.values import listed
from regspec.language.words.data import NO_USUAL_MARKS, columns_used
from regspec.models import Fit, Fits
from regspec.partitioned.sources import comes_in_parts
from regspec.problem.sample import Sample
from regspec.runtime.jobs import job
from regspec.runtime.workers import Shared, active_client, submit

Specs = Iterable[str | Spec] | Mapping[str, str | Spec]


def fit(spec: str | Spec, data: Any, *, jobs: int | None = None) -> Fit:
    """Fit one spec to a data frame, a dict of columns or a file, on `jobs` threads (default: all cores)."""
    (only,) = run_models(one_model(spec), data, jobs).values()
    return only


def run(spec_file: str | os.PathLike[str], data: Any = None, *, jobs: int | None = None) -> Fits:
    """Fit every model of a spec file, or of its text. `data` takes the place of its `data =` line."""
    return run_models(models_of(spec_file), data, jobs)


def compare(specs: Specs, data: Any, *, jobs: int | None = None) -> Fits:
    """Fit several specs, in a list or by name, and compare them on the same rows and resamples."""
    return run_models(named_specs(specs), data, jobs)


def run_models(models: SpecFile, data: Any, jobs: int | None) -> Fits:
    """This fits each model of a parsed file, once all of them are known to be sound."""
    analyses = {}
    fits = {}
    with _working(jobs):
        prepared = _prepared(models, data)
        if len(prepared) > 1:
            _checked_plans(prepared)
        selectors = {name: _selector(*model, alone=len(prepared) == 1) for name, model in prepared.items()}
        for name, (spec, dataset) in prepared.items():
            with _naming(name, prepared):
                analyses[name] = Analysis.of(name, spec, dataset, selectors[name])
                fits[name] = Fit(analyses[name].record(), analyses[name])
                if spec["contrast"]:
                    _ = fits[name]._stored_answers  # so that any fault shows now, under the model's name
    files = [each for each in (models.path, models.data_path, data) if isinstance(each, str | os.PathLike)]
    return Fits(fits, partial(compared, analyses, jobs), files)


def check(models: SpecFile, data: Any) -> list[str]:
    """This describes each model's design, in lines, and raises any fault as a run would."""
    lines = []
    with _working(None):
        prepared = _prepared(models, data)
        for name, plan in _checked_plans(prepared).items():
            _, dataset = prepared[name]
            sizes = {
                "row": dataset.design.n,
                "term": len(dataset.blueprint.terms),
                "column": dataset.design.p,
            }
            lines += [
                f"{name}: {', '.join(counted(size, noun) for noun, size in sizes.items())}",
                f"  {plan.spec}",
            ]
            lines += [f"  - {note}" for note in (*dataset.notes, *plan.notes)]
    return lines


def _prepared(models: SpecFile, data: Any) -> dict[str, tuple[Spec, Dataset]]:
    """This gives each model's spec, now with its family, and its training data."""
    has_column, dataset_of = _opened(models, data)
    # One model's column of folds is no predictor for another.
    split_columns = [
        column for spec in models.models.values() for column in spec.split_columns if has_column(column.name)
    ]
    prepared = {}
    for name, written in models.models.items():
        with _naming(name, models.models):
            spec = written.without_in_dot(split_columns)
            dataset = dataset_of(spec)
            spec = spec.updated(family=dataset.blueprint.response.word)
            check_combinations(spec)  # again, now that the data has settled the family
            check_contrast(spec, dataset.blueprint)
            prepared[name] = spec, dataset
    return prepared


def _opened(models: SpecFile, data: Any) -> tuple[Callable[[str], bool], Callable[[Spec], Dataset]]:
    """This opens the data. It returns a test for a column's name, and the maker of a spec's dataset."""
    source = models.data_path if data is None else data
    if source is None:
        raise RegspecError('There is no data. Give it with --data or data=, or in the file: data = "x.csv".')
    options = _file_options(models)
    if comes_in_parts(source):
        from regspec.partitioned.dataset import InParts
        from regspec.partitioned.parts import open_parts

        parts = open_parts(source, options)
        return parts.first.has, partial(InParts.of, parts=parts)
    table = read(source, options) if isinstance(source, str | os.PathLike) else read(source)
    return table.has, partial(InMemory.of, shared=Shared(table))


def _file_options(models: SpecFile) -> FileOptions:
    """These are the options of `table(...)`. They apply also to a file that is given in its place."""
    given = dict(models.data.written[1:]) if models.data else {}
    if "na" in given:
        given["na"] = tuple(None if mark == NO_USUAL_MARKS else mark for mark in listed(given["na"]))
    if given.get("sep") == "\\t":
        given["sep"] = "\t"
    exprs: list[Expr | None] = []
    for spec in models.models.values():
        exprs += [spec.response, spec.predictors]
        exprs += [spec["rows"], spec.weight_column, spec["absorb"], spec["missing"]["using"]]
    return FileOptions(**given, usage=Usage(*columns_used(exprs)))


def _checked_plans(prepared: Mapping[str, tuple[Spec, Dataset]]) -> dict[str, Plan]:
    """This finds a fault in any model before time is spent on fitting the others."""
    plans = {}
    for name, (spec, dataset) in prepared.items():
        with _naming(name, prepared):
            plans[name] = make_plan(spec, dataset.design)
            for scheme in (plans[name].spec.criterion, spec["validate"]):
                if scheme and scheme.name in RESAMPLING:
                    dataset.check_splits(scheme)
    return plans


def _selector(spec: Spec, dataset: Dataset, alone: bool) -> Selector:
    """Several models are started on a cluster all at once. Their selectors then only wait."""
    if alone or not isinstance(dataset, InMemory) or not (client := active_client()):
        return select
    wait = submit(client, partial(_selected, spec), dataset.sample)
    return lambda design, plan, rounds: wait()


def _selected(spec: Spec, sample: Sample) -> Selected:
    return estimate(sample, spec).selected


def compared(analyses: Mapping[str, Analysis], jobs: int | None) -> comparison.Comparison:
    """This validates the models on the same rows and resamples."""
    if not all(isinstance(analysis.data, InMemory) for analysis in analyses.values()):
        return comparison.Comparison(
            notes=(
                "Models are not compared on data that is read in parts. Give it whole, or a sample of it.",
            )
        )
    with _working(jobs):
        return comparison.compare({name: analysis.entrant() for name, analysis in analyses.items()})


@contextmanager
def _naming(name: str, models: Mapping[str, Any]) -> Iterator[None]:
    """An error in this block says which model it is about, if there are several."""
    try:
        yield
    except (SpecError, DataError) as error:
        if len(models) == 1:
            raise
        raise type(error)(f"Model {name}: {error}") from None


@contextmanager
def _working(jobs: int | None) -> Iterator[None]:
    """This block is one job, in which running out of memory is a clear error."""
    try:
        with job(jobs):
            yield
    except MemoryError:
        raise DataError("There is not enough memory for this job. Use fewer rows, terms or jobs.") from None
