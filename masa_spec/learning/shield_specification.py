"""What a shield promises: which properties it keeps, and at what risk."""

import numpy as np

from masa_spec.diagnostics import UsageError
from masa_spec.learning.requirements import chosen, constraints
from masa_spec.runtime.interface import Property
from masa_spec.spec import Spec
from masa_spec.util.text import listed
from masa_spec.wrappers.options import Names, Options


def kept_by_shield(spec: Spec, names: Names | None) -> list[Property]:
    possible = [prop for prop in constraints(spec) if not prop.is_expectation]
    default = [prop for prop in possible if not prop.is_task] or possible
    kept = chosen(spec, names, default, "Shield needs a property that is neither a query nor an `E[...]` budget")
    for prop in kept:
        if prop.is_query or prop.is_expectation or prop.signals:
            raise UsageError(
                f"no shield can keep `{prop.name}`, which is a query, bounds an expectation or needs a signal: "
                "name the others in `properties`, and leave this one to Lagrangian"
            )
    return kept


def check_not_cut_short(kept: list[Property], options: Options) -> None:
    sure = {prop.name for prop in kept if not prop.allowed_failures}
    stopping = set(options.ending_violations) - sure | set(options.ending_tasks)
    if exposed := [prop.name for prop in kept if stopping - {prop.name} and prop.can_fail_at_end()]:
        raise UsageError(f"the terminate_on options could end an episode and so fail {listed(exposed)}: drop them")


def allowed_risk(prop: Property) -> float:
    risk = float(prop.allowed_failures or 0)
    return risk * (1 - 2e-8) if prop.bound is not None and prop.bound.is_strict else risk


def why_impossible(kept: list[Property], risks: np.ndarray, allowed: np.ndarray) -> str:
    best = "the safest violates " if len(kept) == 1 else "the best balance violates "
    shortfalls = [
        f"`{prop.name}` with probability {risk:.6g}, where {limit:.6g} is allowed"
        for prop, risk, limit in zip(kept, risks, allowed, strict=True)
        if risk > limit
    ]
    return (
        f"no policy can keep {listed(prop.name for prop in kept)} in this model: {best}{' and '.join(shortfalls)}. "
        "Allow some risk with a `pctl` bound, give its path a deadline such as `G<=100`, or name fewer `properties`"
    )
