"""`masa-spec check`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from masa_spec.analysis.linting import lint
from masa_spec.automata.context import MAX_STATES
from masa_spec.cli.common import Consts, Json, MaxStates, load_spec
from masa_spec.cli.output import print_table
from masa_spec.cli.several_files import FileResult, SpecFiles, for_each_file
from masa_spec.diagnostics import SpecWarning

Strict = Annotated[bool, typer.Option("--strict", help="Exit with status 1 if there is a warning.")]


def check(
    paths: SpecFiles,
    strict: Strict = False,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
) -> bool:
    """Compile specs, list each property with its kind and size, and warn of what looks like a slip."""
    results = for_each_file(paths, lambda file: _check(file, const, max_states), as_json)
    return not strict or all(result.holds for result in results)


def _check(file: Path, const: Consts, max_states: int) -> FileResult:
    with warnings.catch_warnings(action="ignore", category=SpecWarning):  # `lint` has these too
        spec = load_spec(file, const, max_states)
    sizes, lints = {name: spec[name].size() for name in spec.names}, lint(spec)
    found = [{key: getattr(d, key) for key in ("code", "line", "column", "message", "hint")} for d in lints]
    properties = {name: {"kind": spec[name].kind, **facts} for name, (_, facts) in sizes.items()}
    rows = [[name, spec[name].kind, words] for name, (words, _) in sizes.items()]

    def show() -> None:
        print_table(["property", "kind", "size"], rows)
        for diagnostic in lints:
            print(f"\n{diagnostic}")

    data = {"labels": spec.labels, "signals": spec.signals, "properties": properties, "warnings": found}
    return FileResult(not lints, data, show)
