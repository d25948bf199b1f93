"""This writes the model as lines of arithmetic that a reader could work through by hand."""

from collections.abc import Iterator

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.design.bases import TRANSFORMS, State, stateful_calls
from regspec.errors import counted, listing, printable
from regspec.language.formulas import arguments
from regspec.language.syntax import Call, Expr
from regspec.responses.reading import shown
from regspec.results.new_rows import terms_of
from regspec.results.record import Record

EQUATION_DIGITS = 9  # a polynomial's terms cancel, and so need more than a table's
BASELINE_TIMES = 10
MOST_STRATA = 20
_POWERS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")


def equation(record: Record, most: int) -> str:
    family = record.family
    blueprint = record.blueprint
    columns = record.used_columns
    if (count := int(np.count_nonzero(record.slopes))) > most:
        return f"{family.equation}\n\nη has {counted(count, 'coefficient')}. The saved model has them all."
    sections = [[f"For {record.response.subject}:", f"    {family.equation}"], *_predictors(record, columns)]
    sections += [[*_definitions(record, terms_of(blueprint, columns))], [*_baseline(record)]]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def _number(value: float) -> str:
    return f"{value + 0.0:.{EQUATION_DIGITS}g}".replace("-", "−")


def _signed(value: float) -> str:
    return f"{'−' if value < 0 else '+'} {_number(abs(value))}"


def _sum(name: str, constant: float, parts: list[tuple[float, str]], last: list[str]) -> list[str]:
    lines = [f"{_signed(weight)} × {what}" for weight, what in parts if weight] + last
    return [f"{name} = {_number(constant)}", *(f"    {line}" for line in lines)]


def _predictors(record: Record, columns: Ints) -> Iterator[list[str]]:
    blueprint = record.blueprint
    names = [blueprint.column_names[column] for column in columns]
    offsets = [f"+ {offset}" for offset in blueprint.offsets]
    offsets += [f"+ the effect of its {factor.name}, from absorbed_effects" for factor in record.absorbed]
    for factor in blueprint.random:
        for name in factor.effects:
            times = "" if name == "(Intercept)" else f" × {name}"
            offsets.append(f"+ the effect {name} of its {factor.name}, from group_effects{times}")
    intercepts = np.ravel(record.intercept)
    slopes = np.atleast_2d(record.slopes)[:, columns]
    thresholds = record.response.thresholds
    for at, own in enumerate(slopes):
        name = f"η[{shown(record.response.classes[at])}]" if len(slopes) > 1 else "η"
        yield _sum(name, 0 if thresholds else intercepts[at], [*zip(own, names, strict=True)], offsets)
    if thresholds:
        pairs = zip(thresholds, intercepts, strict=True)
        yield [f"threshold[{name}] = {_number(-intercept)}" for name, intercept in pairs]


def _definitions(record: Record, terms: list[int]) -> Iterator[str]:
    blueprint = record.blueprint
    variables = list(dict.fromkeys(variable for term in terms for variable in blueprint.terms[term]))
    shapes = {variable: blueprint.shapes.get(variable) for variable in variables}
    factors = {variable: shape for variable, shape in shapes.items() if isinstance(shape, tuple)}
    if factors:
        yield "A factor's column, such as g[b], is 1 where g is b and otherwise 0."
    for variable, levels in factors.items():
        if isinstance(variable, Call) and str(arguments(variable)["contr"]) == "contr.sum":
            yield f"But each column of {variable} is −1 where it is {levels[-1]}."
    if any(len(blueprint.terms[term]) > 1 for term in terms):
        yield "A colon multiplies."
    dates = [name for (name, _), source in blueprint.sources.named.items() if source.type.kind == "date"]
    if dates:
        yield f"A date ({listing(dates)}) is the number of days since 1 January 1970."
    if blueprint.random:
        yield "A new group's prediction is the mean over normal effects, whose spread is in the table above."
    if blueprint.imputer:
        yield "A missing value is first imputed, by what the saved model holds."
    expressions = (each for each in (*variables, *blueprint.offsets) if isinstance(each, Expr))
    for call in dict.fromkeys(call for expr in expressions for call in stateful_calls(expr)):
        yield from _transform(call, blueprint.states[str(call)])


def _transform(call: Call, state: State) -> Iterator[str]:
    x = call.operands[0]
    if call.function in ("s", "ns", "bs", "rcs", "poly"):
        yield from _basis(call, state)
    elif "centre" in state:
        for at, (centre, spread) in enumerate(zip(state["centre"], state["spread"], strict=True), 1):
            which = f"[{at}]" if len(state["centre"]) > 1 else ""
            yield f"{call}{which} = ({x}{which} {_signed(-centre)}) / {_number(spread)}"
    else:
        for name, values in state.items():
            verb = "=" if name == "value" else f"has the {name}"
            yield f"{call} {verb} {listing(map(_number, values), 50)}"


def _basis(call: Call, state: State) -> Iterator[str]:
    """Write each column in powers of x and of its excess over each knot, which span the same curves."""
    given = arguments(call)
    x = str(call.operands[0])
    natural = call.function in ("s", "ns", "rcs")
    degree = given["degree"] or 3
    if "boundary" in state:
        origin, end = state["boundary"]
        knots = state["knots"]
        yield f"{call} has knots at {listing(map(_number, sorted([origin, *knots, end])), 50)}."
        knots = [origin, *knots, end] if natural else knots
        width = end - origin
        yield "(u)₊ is u where that is positive, and otherwise 0."
    elif state:
        origin = state["shifts"][0]
        width = state["norms"][1]
        knots = []
    else:
        yield f"{call}[k] = {x}^k"
        return
    # A knot that is repeated lowers the smoothness there by one each time.
    pieces = [(origin, power, False) for power in range(2 if natural else degree + 1)]
    pieces += [(knot, degree - knots[:at].count(knot), True) for at, knot in enumerate(knots)]
    edges = np.unique([origin - width, origin, *knots, origin + width, origin + 2 * width])
    points = np.linspace(edges[:-1], edges[1:], degree + 3)[1:-1].ravel()
    design = np.column_stack([_piece((points - at) / width, power, cut) for at, power, cut in pieces])
    values = np.asarray(TRANSFORMS[call.function].apply(points, state, given)).reshape(len(points), -1)
    weights = np.linalg.lstsq(design, values)[0].T
    weights[np.abs(weights) < 1e-10 * np.abs(weights).max(axis=1, keepdims=True)] = 0
    names = [_piece_name(x, *piece) for piece in pieces]
    for at, (constant, *own) in enumerate(weights / [width**power for _, power, _ in pieces], 1):
        column = f"{call}[{at}]" if len(weights) > 1 else str(call)
        yield from _sum(column, constant, [*zip(own, names[1:], strict=True)], [])


def _piece_name(x: str, origin: float, power: int, cut: bool) -> str:
    name = f"({x} {_signed(-origin)})"
    if cut:
        name += "₊"
    return name if power == 1 else name + str(power).translate(_POWERS)


def _piece(distance: Floats, power: int, cut: bool) -> Floats:
    return np.where(cut & (distance < 0), 0.0, distance**power)


def _baseline(record: Record) -> Iterator[str]:
    """Yield the baseline survival at round times through the follow-up, and at the horizon."""
    if not (baseline := record.baseline):
        return
    from matplotlib.ticker import MaxNLocator

    horizon = record.spec["family"]["horizon"]
    names = record.response.stratum_names
    for at, events in enumerate(baseline.times[:MOST_STRATA]):
        # The last few events come long after the others.
        most = np.quantile(events, 0.9) if len(events) else baseline.ends[at]
        times = np.unique([*MaxNLocator(BASELINE_TIMES).tick_values(0, max(float(most), 0)), horizon or 0])
        values = baseline.survival(np.zeros(1), times, np.array([at]))[0]
        where = f" in the stratum {names[at]}" if names else ""
        yield f"Baseline survival, at η = 0{where}:"
        known = (times > 0) & (values >= 0)
        yield from (f"    S₀({t:.10g}) = {s:.7g}" for t, s in zip(times[known], values[known], strict=True))
    if len(baseline.ends) > MOST_STRATA:
        yield "The saved model has the other strata."
