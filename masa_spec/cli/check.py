"""`masa-spec check`."""

from collections import Counter
from typing import Any

from masa_spec.automata.workshop import MAX_STATES
from masa_spec.cli.common import Consts, Json, MaxStates, SpecFile, counted, load_spec, print_json, print_table
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Property


def check(file: SpecFile, const: Consts = None, max_states: MaxStates = MAX_STATES, as_json: Json = False) -> bool:
    """Compile a spec, and list each property with its kind and size."""
    spec = load_spec(file, const, max_states)
    properties = {name: _facts(spec[name]) for name in spec.names}
    if as_json:
        print_json({"labels": spec.labels, "signals": spec.signals, "properties": properties})
    else:
        print_table(
            ["property", "kind", "size"], ([name, facts["kind"], _size(facts)] for name, facts in properties.items())
        )
    return True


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
