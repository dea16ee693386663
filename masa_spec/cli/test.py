"""`masa-spec test`."""

import textwrap

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import Consts, Json, MaxStates, SpecFile
from masa_spec.cli.output import print_json
from masa_spec.util.text import printable


def test(file: SpecFile, const: Consts = None, max_states: MaxStates = MAX_STATES, as_json: Json = False) -> bool:
    """Run a spec's `test` statements."""
    spec = common.load_spec(file, const, max_states)
    from masa_spec.testing.recorded_tests import run_tests

    problems = run_tests(spec)
    failed = sum(map(bool, problems.values()))
    if as_json:
        print_json({"tests": {name: {"passed": not text, "problem": text} for name, text in problems.items()}})
    else:
        for name, text in problems.items():
            lines = [f"{'FAILED' if text else 'ok':6} {name}", *textwrap.indent(text, "    ").splitlines()]
            print("\n".join(map(printable, lines)))
        print(f"{len(problems) - failed} passed, {failed} failed" if problems else "The spec has no `test` statement.")
    return bool(problems) and not failed
