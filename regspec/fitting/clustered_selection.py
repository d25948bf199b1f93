"""Selection among clustered rows needs a criterion that allows for the clusters.

An information criterion has one design effect for all columns, which is too large for a column that varies
within clusters. Cross-validation and tests judge each column by itself, so they are the defaults.
"""

from regspec.errors import counted
from regspec.estimators.estimator import Estimator
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.language.words.criteria import CRITERIA
from regspec.language.words.selection import CRITERIA_OF
from regspec.problem.blocks import coarsest
from regspec.problem.design import Design
from regspec.problem.sampling import Sampling
from regspec.tuning.fit_term import sampled_term

MOST_FOLDS = 10
# Above this design effect, one divisor for all columns would hide real terms whose own is small.
MOST_SHARED_EFFECT = 2.0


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


def reason_for_tests(spec: Spec, design: Design, estimator: Estimator) -> str | None:
    """Return why selection is to go by p-values in place of BIC, if it is."""
    method = spec["select"]
    if not method or "pvalue" not in CRITERIA_OF[method.name] or spec["se"].name == "classical":
        return None
    if design.sampling.ordered:
        reason = "The rows drift over time"
    elif estimator.overdispersion(design):
        reason = "The response is overdispersed within groups"
    else:
        return None
    return reason if sampled_term(design, estimator).divisor > MOST_SHARED_EFFECT else None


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
