"""`masa-spec verify`."""

import math
import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import FUNCTION, Consts, Json, MaxStates, SpecFile
from masa_spec.cli.output import HOLDS, print_json, print_table

Policy = Annotated[str | None, typer.Option(metavar=FUNCTION, help="State to action. Default: every policy.")]
_HORIZON = "The time limit, or inf, for all but pctl. Default: the environment's."
Horizon = Annotated[float | None, typer.Option(metavar="N", help=_HORIZON)]
Tabular = Annotated[str, typer.Option(metavar="ID", help="A bundled grid, or another environment with a table.")]
StateLabels = Annotated[str | None, typer.Option(metavar=FUNCTION, help="State to labels.")]
Discount = Annotated[float, typer.Option(metavar="X", help="The discount of the return.")]
_FIELDS = ("kind", "holds", "probability", "expected_cost", "lower", "upper", "worst", "note")


def verify(
    file: SpecFile,
    env: Tabular,
    policy: Policy = None,
    labels: StateLabels = None,
    discount: Discount = 1.0,
    horizon: Horizon = None,
    values: Annotated[bool, typer.Option("--values", help="With --json, add the value of every state.")] = False,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
) -> bool:
    """Work out each property's probability from the environment's table."""
    spec = common.load_spec(file, const, max_states)
    from masa_spec.analysis.model_checking import verification
    from masa_spec.analysis.model_checking.model import Model

    with redirect_stdout(sys.stderr):
        model = Model.from_env(env, common.load_function("--labels", labels))
        choose = common.load_function("--policy", policy)
        table = None if choose is None else [choose(state) for state in range(model.num_states)]
    results = verification.verify(spec, model, table, horizon, discount=discount)
    if as_json:
        properties = verified_fields(results)
        if values:
            properties = {name: own | {"values": results[name].values.tolist()} for name, own in properties.items()}
        print_json({"properties": properties, "holds": results.holds, "expected_return": results.expected_return})
    else:
        print_verified(results, results.expected_return)
    return results.holds


def verified_fields(results: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    return {name: {field: getattr(result, field) for field in _FIELDS} for name, result in results.items()}


def print_verified(results: Mapping[str, Any], expected_return: float | None) -> None:
    notes = [f"{name}: {result.note}." for name, result in results.items() if result.note]
    if expected_return is not None:
        notes.append(f"Expected return: {_number(expected_return)}")
    print_table(["property", "kind", "result", "holds"], [[name, *_cells(r)] for name, r in results.items()], notes)


def _cells(result: Any) -> list[str]:
    holds = "query" if result.is_query else HOLDS[result.holds]
    return [result.kind, _shown(result), holds]


def _shown(result: Any) -> str:
    if result.worst is not None:
        what = "violated with" if result.expected_cost is None else "expected cost"
        best, worst = (
            _number(result.probability if result.expected_cost is None else result.expected_cost),
            _number(result.worst),
        )
        return f"{what} {best}" if best == worst else f"{what} {best} at best, {worst} at worst"
    if math.isnan(result.values[0]):
        return ""
    if result.upper - result.lower > 1e-6 * result.upper:
        return f"[{_number(result.lower)}, {_number(result.upper)}]"
    return _number(result.probability)


def _number(value: float) -> str:
    """Six decimals, unless they would show a small value as 0, or one near 1 as 1."""
    if 0 < abs(value) < 1e-3:
        return f"{value:.6g}"
    return ">0.999999" if 1 - 5e-7 <= value < 1 else f"{value:.6f}"
