"""`fit.at` needs the spec of another candidate than the chosen one."""

from regspec.errors import RegspecError
from regspec.fitting.estimation import Estimate
from regspec.language.parsing import parse
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.language.words.criteria import CRITERIA
from regspec.solvers.path import Path
from regspec.tuning.choosing import last_within

# For each kind of method, the arguments of `at` that can name a candidate.
_COORDINATES = {"select": ("size",), "penalty": ("lambda_", "size"), "reduce": ("components",)}


def spec_at(
    found: Estimate, lambda_: float | None, size: int | None, components: int | None
) -> tuple[Spec, Path | None]:
    """Return the spec that asks for one candidate, and the path already made if that can be picked from."""
    spec = found.plan.spec.updated(validate=None)
    if spec.method and not spec["infer"]:
        spec = spec.updated(se=None)  # it served only the criterion, which is about to go
    method = spec.method
    clause = spec.method_clause
    if not method or not clause:
        raise RegspecError("A plain fit has only one candidate.")
    if found.selected.pick.path.stability:
        raise RegspecError("Stability selection has only one candidate. See shares, and its cutoff=.")
    wanted = {"lambda_": lambda_, "size": size, "components": components}
    given = [name for name, value in wanted.items() if value is not None]
    if len(given) != 1 or given[0] not in _COORDINATES[clause]:
        raise RegspecError(f"For {method.name}, at() takes {'= or '.join(_COORDINATES[clause])}=.")

    path = None
    if clause == "select":
        assert size is not None
        method, path = _at_size(method, found.selected.pick.path, size)
    elif clause == "penalty":
        method = _at_penalty(method, found, lambda_, size)
    else:
        method = method.updated(components=components, criterion=None)
    # Going through the text checks the new value as if it had been typed.
    return parse(str(spec.updated(**{clause: method}))), path


def _at_size(method: Choice, path: Path, size: int) -> tuple[Choice, Path | None]:
    if method.name == "stepwise":
        raise RegspecError("stepwise has no path by size. Use select=hybrid, or see path_coef.")
    # A walk that stopped early may not have reached this size, and a subset search may have skipped it.
    reached = str(method["stop"]) == "end" and not path.settled and path.size.max() >= size
    sized = method.updated(criterion=CRITERIA["size"](k=size), stop=None, top=None, within=None, average=None)
    return sized, path if reached else None


def _at_penalty(method: Choice, found: Estimate, lambda_: float | None, size: int | None) -> Choice:
    pick = found.selected.pick
    index = pick.index if size is None else last_within(found.design, pick.path, size)
    values = {name: float(column[index]) for name, column in pick.path.labels.items()}
    if lambda_ is not None:
        values["lambda"] = lambda_
    return method.updated(criterion=None, bound=None, lasso=None, ridge=None, max=None, **values)
