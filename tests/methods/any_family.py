"""The awkward designs, with a response of any family."""

from dataclasses import replace

import numpy as np

from tests import responses
from tests.designs import response_of
from tests.methods import awkward as basic

# Each of the other families meets the kinds that its shape of loss makes different.
OTHERS = ["cloglog", "tweedie", "negbin", "multinomial", "ordinal", "cox", "intervals"]
PAIRS = [(kind, family) for kind in basic.KINDS for family in basic.FAMILIES] + [
    (kind, family) for kind in ("weighted", "degenerate", "wide kept", "sparse") for family in OTHERS
]


def awkward(kind, family):
    if family in basic.FAMILIES:
        return basic.awkward(kind, family)
    design = basic.awkward(kind, "gaussian")
    y, follow_up = responses.drawn(family, design.y / 2, np.random.default_rng(0))
    family = responses.KINDS[family][0]
    model = replace(design.model, family=family, response=response_of(family))
    return replace(design, model=model, y=y, follow_up=follow_up)
