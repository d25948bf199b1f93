import numpy as np
import pytest

import regspec
from regspec.data.sources import read
from regspec.design.preparing import prepare
from regspec.tuning.folds import TUNING, bootstrap_counts, bootstrap_resample, generator, held_out
from tests.frames import mixed

FRAME = mixed(103).assign(who=np.arange(103) // 4, copies=np.arange(103) % 3 + 1)


def folds_of(text, seed=1):
    spec = regspec.parse(text)
    sample = prepare(spec, read(FRAME)).sample.unrolled()
    return sample, held_out(sample, spec["validate"], seed, TUNING)


def test_random_folds_share_out_the_rows_and_the_events_evenly():
    sample, repeats = folds_of("sick ~ a | validate=cv(10, repeats=2)")
    for folds in repeats:
        assert sorted(np.concatenate(folds)) == list(range(103))
        assert np.ptp([len(rows) for rows in folds]) == 1
        assert np.ptp([sample.design.y[rows].sum() for rows in folds]) <= 1
    assert list(repeats[0][0]) != list(repeats[1][0]) != list(folds_of("sick ~ a | validate=cv", 2)[1][0][0])


def test_a_holdout_has_its_share_of_each_outcome():
    sample, [[held]] = folds_of("sick ~ a | validate=holdout(0.3)")
    assert len(held) == 31
    assert abs(sample.design.y[held].sum() - 0.3 * sample.design.y.sum()) <= 1


@pytest.mark.parametrize("scheme", ["cv(5)", "holdout"])
def test_a_cluster_is_never_split(scheme):
    sample, [folds] = folds_of(f"y ~ a | cluster=who | validate={scheme}")
    for rows in folds:
        assert not set(FRAME.who[rows]) & set(FRAME.who.drop(rows))
    assert FRAME.assign(n=bootstrap_counts(sample, generator(1))).groupby("who").n.nunique().max() == 1


def test_counted_rows_are_split_but_bootstrap_copies_are_not():
    sample, _ = folds_of("y ~ a | weights=counts(copies) | validate=cv")
    assert len(sample.rows) == FRAME.copies.sum()
    copies, _ = bootstrap_resample(sample, np.where(np.arange(len(sample.rows)) < 5, 3.0, 0))
    assert len(copies.unrolled().rows) == len(copies.take(np.arange(5)).unrolled().rows) == 5


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("validate=cv(200)", "at least 200 rows"),
        ("validate=cv(30) | cluster=who", "at least 30 clusters"),
        ("validate=cv(copies) | cluster=who", "splits the cluster 0"),
        ("validate=holdout(g)", "both 0 and 1"),
    ],
)
def test_splits_that_cannot_be_made(clauses, words):
    with pytest.raises(regspec.DataError, match=words):
        regspec.fit(f"y ~ a | {clauses}", FRAME)
