"""`masa-spec check`."""

import warnings
from collections import Counter
from typing import Annotated, Any

import typer

from masa_spec.analysis.lints import lint
from masa_spec.automata.workshop import MAX_STATES
from masa_spec.cli.common import Consts, Json, MaxStates, SpecFile, load_spec
from masa_spec.cli.output import print_json, print_table
from masa_spec.diagnostics import SpecWarning
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Property
from masa_spec.wording import counted


def check(
    file: SpecFile,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with status 1 if there is a warning.")] = False,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
) -> bool:
    """Compile a spec, list each property with its kind and size, and warn of what looks like a slip."""
    with warnings.catch_warnings(action="ignore", category=SpecWarning):  # `lint` has these too
        spec = load_spec(file, const, max_states)
    properties, lints = {name: _facts(spec[name]) for name in spec.names}, lint(spec)
    if as_json:
        found = [{key: getattr(d, key) for key in ("code", "line", "column", "message", "hint")} for d in lints]
        print_json({"labels": spec.labels, "signals": spec.signals, "properties": properties, "warnings": found})
    else:
        print_table(["property", "kind", "size"], ([name, f["kind"], _size(f)] for name, f in properties.items()))
        for diagnostic in lints:
            print(f"\n{diagnostic}")
    return not (strict and lints)


def _facts(prop: Property) -> dict[str, Any]:
    if isinstance(prop, BudgetProperty):
        return {"kind": prop.kind, "limit": prop.limit}
    return {"kind": prop.kind, "states": [] if prop.nested else prop.sizes()}


def _size(facts: dict[str, Any]) -> str:
    if "limit" in facts:
        return f"1 accumulator, limit {facts['limit']:.15g}"
    sizes = facts["states"]
    if len(sizes) <= 1:
        return counted(sizes[0], "state") if sizes else "no monitor (nested P)"
    return f"{len(sizes)} automata: " + ", ".join(f"{count} of {size} states" for size, count in Counter(sizes).items())
