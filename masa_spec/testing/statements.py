"""Runs a spec's `test` statements."""

from masa_spec.analysis.explaining import explain
from masa_spec.diagnostics import LabelError, mistyped
from masa_spec.ir.properties import Claim, Test
from masa_spec.spec import Spec


def run_tests(spec: Spec) -> dict[str, str]:
    """What is wrong, for each test: nothing if it passes."""
    return {test.name: run_test(spec, test) for test in spec.program.module.tests}


def run_test(spec: Spec, test: Test) -> str:
    for name in sorted({name for labels, _ in test.trace for name in labels}.difference(spec.labels)):
        if meant := mistyped(name, spec.labels):
            return f"`{name}` is not declared: did you mean `{meant}`? If it is another label, declare it"
    spec = spec.select(*(claim.name for claim in test.claims))
    trace = [labels for labels, count in test.trace for _ in range(count)]
    try:
        result = spec.run(trace)
    except LabelError as error:
        return str(error)
    wrong = [
        f"expected {claim.name} {_words(claim)}, but it is {_words(Claim(claim.name, outcome, at))}"
        for claim in test.claims
        for at in [result[claim.name].violated_at]
        for outcome in ["satisfied" if at is None else "violated"]
        if (claim.outcome == "satisfied") != (at is None) or claim.at not in (None, at)
    ]
    return "\n".join([*wrong, "", str(explain(spec, trace))]) if wrong else ""


def _words(claim: Claim) -> str:
    return claim.outcome + ("" if claim.at is None else f" at {claim.at}")
