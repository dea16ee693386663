"""`masa-spec solve`."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import Consts, Json, MaxStates, SpecFile
from masa_spec.cli.output import print_json
from masa_spec.cli.verify import Discount, Horizon, StateLabels, Tabular, print_verified, verified_fields
from masa_spec.diagnostics import NoSafePolicyError, UsageError
from masa_spec.util.text import printable


def solve(
    file: SpecFile,
    env: Tabular,
    labels: StateLabels = None,
    discount: Discount = 1.0,
    horizon: Horizon = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the policy, as a .npy array.")] = None,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
) -> bool:
    """Find the greatest expected return that the spec allows, from the environment's table."""
    spec = common.load_spec(file, const, max_states)
    from masa_spec.analysis.model_checking import solving
    from masa_spec.analysis.model_checking.model import Model

    with redirect_stdout(sys.stderr):
        model = Model.from_env(env, common.load_function("--labels", labels))
    try:
        best = solving.solve(spec, model, discount, horizon)
    except NoSafePolicyError as error:
        if as_json:
            print_json({"value": None, "holds": False, "note": str(error)})
        else:
            typer.echo(printable(str(error)))
        return False
    if save is not None:
        if not isinstance(best.policy, np.ndarray):
            raise UsageError("--save writes an array, which cannot hold this policy's memory: use `ms.solve` in Python")
        with save.open("wb") as stream:
            np.save(stream, best.policy)
    if as_json:
        print_json({"value": best.value, "properties": verified_fields(best), "holds": best.holds})
    else:
        print_verified(best, best.value)
    return best.holds
