"""Runs a spec's `test` statements."""

from collections.abc import Iterator
from itertools import chain, repeat, starmap

from masa_spec.analysis.explaining import explain
from masa_spec.diagnostics import LabelError
from masa_spec.ir.properties import Claim, Test
from masa_spec.spec import Spec, SpecLike, as_spec

_LONGEST_EXPLAINED = 100_000  # positions


def run_tests(spec: SpecLike) -> dict[str, str]:
    """What is wrong, for each test: nothing if it passes."""
    spec = as_spec(spec)
    return {test.name: run_test(spec, test) for test in spec.module.tests}


def run_test(spec: Spec, test: Test) -> str:
    for labels, _ in test.trace:
        if doubt := spec.vocabulary.spelling.doubt(spec.labels, labels):
            return doubt
    spec = spec.select(*(claim.name for claim in test.claims))
    test = test._replace(trace=tuple((_completed(spec, labels), count) for labels, count in test.trace))
    try:
        result = spec.run(_positions(test), terminated=test.terminated)
    except LabelError as error:
        return str(error)
    wrong = []
    for claim in test.claims:
        at = result[claim.name].violated_at
        if (claim.outcome == "satisfied") != (at is None) or claim.at not in (None, at):
            found = Claim(claim.name, "satisfied" if at is None else "violated", at)
            wrong.append(f"expected {claim.name} {_words(claim)}, but it is {_words(found)}")
    if wrong and sum(count for _, count in test.trace) <= _LONGEST_EXPLAINED:
        wrong += ["", str(explain(spec, _positions(test), terminated=test.terminated))]
    return "\n".join(wrong)


def _completed(spec: Spec, labels: frozenset[str]) -> frozenset[str]:
    """With whichever inline labels make it feasible, of those that the claimed properties do not read."""
    if not (free := spec.module.inline.difference(spec.labels_read, labels)):
        return labels
    return spec.vocabulary.alphabet.completed(labels, free)


def _positions(test: Test) -> Iterator[frozenset[str]]:
    return chain.from_iterable(starmap(repeat, test.trace))


def _words(claim: Claim) -> str:
    return claim.outcome + ("" if claim.at is None else f" at {claim.at}")
