"""Where each solution is costly, a penalised path is solved only at some λ, its *anchors*.

The quadratic expansion at an anchor proposes the fits at the next λ, kinks included. The furthest proposal
that stays close starts the next anchor. The error that it turns out to have grows steadily along the way, so
each proposal before it is corrected by its share of that error, and so is the start of the anchor after.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.problem.coefficients import Coefficients
from regspec.solvers.path import Solution

# A training set, whose models are only scored, has a new anchor once η has moved this far.
TRAINING_STRIDE = 0.1


class Proposal(NamedTuple):
    """This is the minimum of an expansion at one λ."""

    model: Coefficients
    length: float  # the root mean square of its change to η, in standard deviations of a row


class Anchor(NamedTuple):
    """This is the fit at one λ, and what its expansion proposes for some of the next."""

    solution: Solution
    ahead: Iterator[Proposal]


# This solves the first of some falling λ, given the last anchor's solution and its proposal, if there is one.
AnchorAt = Callable[[Floats, Solution | None, Proposal | None], Anchor]


def anchored_path(lambdas: Floats, anchor_at: AnchorAt, stride: float) -> Iterator[Solution]:
    """Yield the fits at falling λ. Anchors are a stride apart at most, or else at neighbouring λ."""
    if not len(lambdas):
        return
    anchor = anchor_at(lambdas, None, None)
    yield anchor.solution
    at = 0
    earlier = None  # the proposal that the anchor started from
    while at < len(lambdas) - 1:
        *between, furthest = _close(anchor.ahead, stride)
        at += len(between) + 1
        last = anchor.solution
        start = furthest
        if earlier is not None:
            model = _corrected(furthest, earlier, last, _share(furthest, earlier) ** 2)
            start = Proposal(model, furthest.length)
        anchor = anchor_at(lambdas[at:], last, start)
        here = anchor.solution
        for proposal in between:
            share = _share(proposal, furthest)
            deviance = last.deviance + share * (here.deviance - last.deviance)
            yield replace(here, coefficients=_corrected(proposal, furthest, here, share), deviance=deviance)
        yield here
        earlier = furthest


def _close(ahead: Iterator[Proposal], stride: float) -> list[Proposal]:
    """Return the first proposal, and those after it that are within the stride."""
    close = [next(ahead)]
    while close[-1].length < stride and (proposal := next(ahead, None)) and proposal.length <= stride:
        close.append(proposal)
    return close


def _share(proposal: Proposal, other: Proposal) -> float:
    """Return one proposal's length as a share of another's, which is at most 1."""
    return min(proposal.length / other.length, 1.0) if other.length else 0.0


def _corrected(proposal: Proposal, tried: Proposal, solved: Solution, share: float) -> Coefficients:
    """Return a proposed model with a share of the correction that took another to its solution."""
    three = Coefficients.stacked([proposal.model, solved.coefficients, tried.model])
    model = three.averaged(np.array([1, share, -share]))
    # A correction lets no column in, and changes no sign.
    proposed = three.slopes[:1]
    return replace(model, slopes=np.where(model.slopes * proposed > 0, model.slopes, proposed))
