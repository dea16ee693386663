"""`masa-spec test`."""

import textwrap
from pathlib import Path

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import Consts, Json, MaxStates
from masa_spec.cli.several_files import FileResult, SpecFiles, for_each_file
from masa_spec.util.text import printable


def test(paths: SpecFiles, const: Consts = None, max_states: MaxStates = MAX_STATES, as_json: Json = False) -> bool:
    """Run the `test` statements of specs."""
    results = for_each_file(paths, lambda file: _test(file, const, max_states), as_json)
    return any(result.data["tests"] for result in results) and all(result.holds for result in results)


def _test(file: Path, const: Consts, max_states: int) -> FileResult:
    spec = common.load_spec(file, const, max_states)
    from masa_spec.testing.recorded_tests import run_tests

    problems = run_tests(spec)
    failed = sum(map(bool, problems.values()))

    def show() -> None:
        for name, text in problems.items():
            lines = [f"{'FAILED' if text else 'ok':6} {name}", *textwrap.indent(text, "    ").splitlines()]
            print("\n".join(map(printable, lines)))
        print(f"{len(problems) - failed} passed, {failed} failed" if problems else "The spec has no `test` statement.")

    tests = {name: {"passed": not text, "problem": text} for name, text in problems.items()}
    return FileResult(not failed, {"tests": tests}, show)
