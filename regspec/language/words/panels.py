"""These are the uses of lag() and ave() that would let a model see what it is meant to predict."""

from collections.abc import Iterator

from regspec.language.formulas import arguments, column_names
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Name
from regspec.language.words.options import Fault


def faults(spec: Spec) -> Iterator[Fault]:
    for call in spec.panel_calls:
        if call.function != "ave":
            continue
        if call in spec.predictors.walk() and reads_response(call, spec):
            yield (
                call,
                f"{call} holds the row's own response, so it cannot predict it. Use absorb= or (1 | id).",
            )
        if spec["order"]:
            yield call, "ave() would let the past see the future, which order= forbids."
        if spec.has_counts:
            yield call, "ave() takes each row once, so it does not go with weights=counts()."


def reads_response(call: Call, spec: Spec) -> bool:
    """Say whether the response and the call's argument share a column, or the argument has its lag."""
    response = {name.name.casefold() for name in column_names(spec.response)}
    return any(
        node.name.casefold() in response for node in arguments(call)["x"].walk() if isinstance(node, Name)
    )
