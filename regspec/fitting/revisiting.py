"""The spec of another candidate than the chosen one, for `fit.at`."""

from regspec.errors import RegspecError
from regspec.fitting.estimation import Estimate
from regspec.language.parsing import parse
from regspec.language.spec import Spec
from regspec.language.words.criteria import CRITERIA
from regspec.solvers.path import Path
from regspec.tuning.choosing import last_within

_OF_THE_CHOICE = ("stop", "top", "within", "average")
_COORDINATES = {"select": ("size",), "penalty": ("lambda_", "size"), "reduce": ("components",)}


def spec_at(
    found: Estimate, lambda_: float | None, size: int | None, components: int | None
) -> tuple[Spec, Path | None]:
    """With it comes the path to pick from, where that is the one already made."""
    spec, pick, path = found.plan.spec.updated(validate=None), found.selected.pick, None
    method, clause = spec.method, spec.method_clause
    if not method or not clause:
        raise RegspecError("A plain fit has only one candidate.")
    if pick.path.stability:
        raise RegspecError("Stability selection has only one candidate. See shares, and its cutoff=.")
    wanted = {"lambda_": lambda_, "size": size, "components": components}
    given = [name for name, value in wanted.items() if value is not None]
    if len(given) != 1 or given[0] not in _COORDINATES[clause]:
        raise RegspecError(f"For {method.name}, at() takes {'= or '.join(_COORDINATES[clause])}=.")
    if clause == "select":
        if method.name == "stepwise":
            raise RegspecError("stepwise has no path by size. Use select=hybrid, or see path_coef.")
        # A walk that stopped early may not have reached this size, and a subset search may have skipped it.
        reached = (
            str(method["stop"]) == "end" and not pick.path.settled and pick.path.size.max() >= (size or 0)
        )
        path = pick.path if reached else None
        method = method.updated(criterion=CRITERIA["size"](k=size), **dict.fromkeys(_OF_THE_CHOICE))
    elif clause == "penalty":
        index = pick.index if size is None else last_within(found.design, pick.path, size)
        values = {name: float(column[index]) for name, column in pick.path.labels.items()}
        values |= {} if lambda_ is None else {"lambda": lambda_}
        method = method.updated(**dict.fromkeys(("criterion", "bound", "lasso", "ridge", "max")), **values)
    else:
        method = method.updated(components=components, criterion=None)
    # Going through the text checks the new value as if it had been typed.
    return parse(str(spec.updated(**{clause: method}))), path
