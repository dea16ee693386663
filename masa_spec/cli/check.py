"""`masa-spec check`."""

import warnings
from typing import Annotated

import typer

from masa_spec.analysis.linting import lint
from masa_spec.automata.context import MAX_STATES
from masa_spec.cli.common import Consts, Json, MaxStates, SpecFile, load_spec
from masa_spec.cli.output import print_json, print_table
from masa_spec.diagnostics import SpecWarning

Strict = Annotated[bool, typer.Option("--strict", help="Exit with status 1 if there is a warning.")]


def check(
    file: SpecFile,
    strict: Strict = False,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
) -> bool:
    """Compile a spec, list each property with its kind and size, and warn of what looks like a slip."""
    with warnings.catch_warnings(action="ignore", category=SpecWarning):  # `lint` has these too
        spec = load_spec(file, const, max_states)
    sizes, lints = {name: spec[name].size() for name in spec.names}, lint(spec)
    if as_json:
        found = [{key: getattr(d, key) for key in ("code", "line", "column", "message", "hint")} for d in lints]
        properties = {name: {"kind": spec[name].kind, **facts} for name, (_, facts) in sizes.items()}
        print_json({"labels": spec.labels, "signals": spec.signals, "properties": properties, "warnings": found})
    else:
        rows = [[name, spec[name].kind, words] for name, (words, _) in sizes.items()]
        print_table(["property", "kind", "size"], rows)
        for diagnostic in lints:
            print(f"\n{diagnostic}")
    return not (strict and lints)
