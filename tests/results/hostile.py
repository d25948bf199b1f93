"""Data whose names and labels would be markup, mathematics or formulas if they were not kept as text."""

import numpy as np
import pandas as pd

NAMES = [
    "<script>document.title='run'</script>",
    "\"><img src=x onerror=document.title='run'>",
    "cost_$_in_$ \\frac{",
    "=1+1",
    "{{ 7 * 7 }}",
    "bell\x1b[2J\u202e",
    "年齢",
]
EVENT, LEVEL = "</p><b>ill</b>", "</td><svg onload=alert(1)>"
SPEC = f'outcome ~ . | family=binomial(event="{EVENT}")'


def frame():
    random = np.random.default_rng(0)
    x = random.normal(size=(300, len(NAMES)))
    group = random.choice(["'base'", LEVEL], 300)
    ill = 0.7 * x.sum(axis=1) + 2 * (group == LEVEL) - 1 + random.logistic(size=300) > 0
    return pd.DataFrame(x, columns=NAMES).assign(group=group, outcome=np.where(ill, EVENT, "well"))
