"""Selection among clustered rows needs a criterion that allows for the clusters.

An information criterion counts every row as fresh evidence, so it takes noise that varies by cluster. No one
design effect mends that, because a column that varies within clusters needs none.
"""

from regspec.errors import counted
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.language.words.criteria import CRITERIA, INFORMATION
from regspec.language.words.selection import CRITERIA_OF
from regspec.problem.blocks import coarsest
from regspec.problem.design import Design
from regspec.problem.sampling import Sampling

MOST_FOLDS = 10


def criterion_for_clusters(method: Choice, sampling: Sampling) -> Choice | None:
    """Return a default that allows for the clusters, or None if the method takes none that does."""
    if not sampling.clustered or method.has("top") or method.has("within"):
        return None
    allowed = CRITERIA_OF[method.name]
    # Under order= the folds are times, and a cluster's own noise would predict its future.
    # Nor can a held-out cluster be predicted by a factor that is nested in the clusters.
    can_hold_out = not (sampling.ordered or sampling.nested_factors)
    if "cv" in allowed and str(method["stop"]) != "first" and can_hold_out:
        # Validation and infer=split repeat the choice on as few as half of the clusters.
        half = (sampling.cluster_count or 0) // 2
        return CRITERIA["cv"](folds=min(max(half, 2), MOST_FOLDS))
    return CRITERIA["pvalue"]() if "pvalue" in allowed else None


def with_folds_for_groups(criterion: Choice, spec: Spec, design: Design) -> Choice:
    """Return a cv whose folds were not written with no more of them than there are groups to hold out."""
    if (
        criterion.name != "cv"
        or criterion.has("folds")
        or not (design.blocks and design.sampling.independent)
    ):
        return criterion
    groups = int(coarsest(design.blocks).present.sum())
    if spec["validate"] or spec.splits_rows:
        groups //= 2  # the choice is repeated on as few as half of them
    return criterion.updated(folds=max(groups, 2)) if groups < MOST_FOLDS else criterion


def default_note(criterion: Choice, sampling: Sampling) -> str:
    clusters = counted(sampling.cluster_count or 0, "cluster")
    return f"With {clusters} the criterion is {criterion.name}, which allows for them."


def ignored_cluster_notes(method: Choice, criterion: Choice | None, sampling: Sampling) -> tuple[str, ...]:
    """Return a note if the criterion counts the rows as independent, and they are not."""
    if not (sampling.clustered and criterion and criterion.name in INFORMATION and criterion.name != "L0"):
        return ()
    better = "pvalue" if method.name == "stepwise" else "cv"
    return (
        f"{criterion.name} treats the rows of a cluster as independent, so it tends to choose noise that "
        f"varies by cluster. See criterion={better}.",
    )
