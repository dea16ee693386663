"""`check_monitor`: someone's own monitor against a property."""

import math
import random
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice, product

import numpy as np

from masa_spec.analysis.explaining import explain
from masa_spec.analysis.state_graph import StateGraph
from masa_spec.analysis.timeline import show_trace
from masa_spec.compat.dfa import DFA
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.vocabulary import Trace
from masa_spec.spec import SpecLike, as_spec
from masa_spec.testing.shrinking import shrunk
from masa_spec.util.text import printable

_RANDOM_TRACES, _SHORT_TRACES, _LISTED_LABELS = 300, 5000, 4


def check_monitor(is_violated: Callable[[Trace], bool] | DFA, spec: SpecLike, name: str) -> None:
    """Raises `AssertionError`, with the shortest counterexample found, unless the two agree on whole episodes.

    It takes every transition of the property's automaton, follows each on to the nearest episode of either outcome,
    and adds seeded random walks. A `DFA` is compared on all episodes.
    """
    spec = as_spec(spec)
    spec, prop = spec.select(name), spec[name]
    unbounded = prop.count_states() == math.inf
    graph = StateGraph(spec, [name], depth=12 if unbounded else None)
    theirs = is_violated.check if isinstance(is_violated, DFA) else is_violated
    letters = _letters(graph)

    def differs(trace: Trace) -> bool:
        answer = theirs(list(trace))
        if not isinstance(answer, bool | np.bool_) and answer not in (0, 1):
            raise UsageError(f"is_violated gave {answer!r}, not True or False")
        return bool(answer) == spec.run(trace)[name].satisfied

    def first_difference(traces: Iterable[Trace]) -> Trace | None:
        # Not `filter`, which would take a StopIteration from the monitor for the end of the search.
        return next((trace for trace in traces if differs(trace)), None)

    found = _against_dfa(is_violated, graph, letters) if isinstance(is_violated, DFA) else None
    found = found or first_difference(sorted(_covering(graph, letters), key=len))
    if found := found or first_difference(_random_walks(graph, letters)):
        trace = _shortened(found, differs, [labels for labels, _ in letters])
        should, does = ("satisfies", "violated") if spec.run(trace)[name].satisfied else ("violates", "not violated")
        message = f"{show_trace(trace, spec.labels)} {should} `{name}`, but the monitor says {does}"
        error = AssertionError(f"{printable(message)}\n\n{explain(spec, trace)}")
        error.trace = trace  # type: ignore[attr-defined]
        raise error


def _letters(graph: StateGraph) -> list[tuple[frozenset[str], int]]:
    """Label sets, with their classes. A faulty monitor may tell apart what the property does not."""
    classes, size, rng = graph.letters, len(graph.spec.labels), random.Random(0)
    some = [0, (1 << size) - 1, *(rng.getrandbits(size) for _ in range(4))]
    wishes = range(1 << size) if size <= _LISTED_LABELS else some
    found = {classes.nearest(i, wish): i for i in range(len(classes.examples)) for wish in wishes}
    return sorted(found.items(), key=lambda item: (len(item[0]), sorted(item[0])))


def _against_dfa(dfa: DFA, graph: StateGraph, letters: list[tuple[frozenset[str], int]]) -> Trace | None:
    queue: list[tuple[int, object, Trace]] = [(0, dfa.initial, [])]
    seen = set()
    for state, theirs, trace in queue:
        if graph.moves[state, 0] < 0:
            continue
        for labels, letter in letters:
            pair = int(graph.moves[state, letter]), dfa.transition(theirs, labels)
            if bool(graph.failed[pair[0]]) != (pair[1] in dfa.accepting):
                return [*trace, labels]
            if pair not in seen:
                seen.add(pair)
                queue.append((*pair, [*trace, labels]))
    return None


def _covering(graph: StateGraph, letters: list[tuple[frozenset[str], int]]) -> Iterator[Trace]:
    ways = [_ways_to(graph, graph.meeting(goal)) for goal in (bool, lambda failed: not failed)]
    for state in np.flatnonzero(graph.moves[:, 0] >= 0).tolist():
        prefix = graph.trace_to(state)
        for labels, letter in letters:
            yield [*prefix, labels]
            for way in ways:
                if suffix := way.get(graph.moves[state, letter]):
                    yield from ([*prefix, labels, *suffix], [*prefix, labels, *suffix[:-1]])


def _ways_to(graph: StateGraph, goals: np.ndarray) -> dict[int, Trace]:
    """A shortest way on from each state."""
    ways: dict[int, Trace] = {state: [] for state in np.flatnonzero(goals).tolist()}
    reached = goals.copy()
    while new := np.flatnonzero(graph.before(reached) & ~reached).tolist():
        for state in new:
            letter = np.argmax(np.append(reached, False)[graph.moves[state]])
            ways[state] = [graph.letters.examples[letter], *ways[graph.moves[state, letter]]]
        reached[new] = True
    return ways


def _random_walks(graph: StateGraph, letters: list[tuple[frozenset[str], int]]) -> Iterator[Trace]:
    """Each favours some label sets, and puts failing off, so that it gets deep into the automaton."""
    rng = random.Random(0)
    for _ in range(_RANDOM_TRACES):
        weights, state, trace = [rng.random() ** 4 for _ in letters], 0, []
        for _ in range(rng.randint(1, min(20 + 4 * len(graph.failed), 1000))):
            tries = rng.choices(letters, weights, k=3)
            labels, letter = next((pair for pair in tries if not graph.failed[graph.moves[state, pair[1]]]), tries[0])
            trace.append(labels)
            state = graph.moves[state, letter]
        yield trace


def _shortened(trace: Trace, differs: Callable[[Trace], bool], letters: list[frozenset[str]]) -> Trace:
    short = islice((list(t) for size in count(1) for t in product(letters, repeat=size)), _SHORT_TRACES)
    for candidate in short:
        if len(candidate) >= len(trace):
            break
        if differs(candidate):
            return candidate
    return shrunk(trace, differs, lambda labels: [other for other in letters if len(other) < len(labels)])
