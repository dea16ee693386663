"""One automaton for the properties that a shield keeps, over just the label sets that a model has."""

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from masa_spec.analysis.exact.objectives import Letters
from masa_spec.analysis.exploring import explore, failed_by_ending, future
from masa_spec.automata.bdd import TooLarge
from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.monitor import Monitor
from masa_spec.runtime.program import Property
from masa_spec.spec import Spec
from masa_spec.wording import listed

_MOST_MOVES = 300_000
_MOST_VALUES = 50_000_000


class Outcomes(NamedTuple):
    """Row 0 has read nothing, and `moves[row, letter]` is the next row. A `final` row never changes again."""

    moves: np.ndarray
    violated: np.ndarray  # [row, property]
    final: np.ndarray


def outcomes_of(spec: Spec, letters: Letters, horizon: int | None) -> Outcomes:
    """Rows count the positions only if the time limit can fail a property."""
    program, bit = spec.program, spec.program.vocabulary.alphabet.bit
    timed = horizon is not None and any(map(can_fail_by_ending, program.properties.values()))
    label_sets = [frozenset(name for name in spec.labels if code & bit[name]) for code in letters.codes]

    def key(monitor: Monitor) -> Hashable:
        return future(monitor), monitor.position if timed and not _is_decided(monitor) else None

    rows: list[list[int]] = []
    now, then, over, waiting = [frozenset[str]()], [frozenset[str]()], [False], [False]
    most = min(_MOST_MOVES, _MOST_VALUES // len(letters.of_state) * len(label_sets))
    try:
        depth = horizon + 1 if timed and horizon is not None else None
        for targets, found in explore(spec.monitor(), label_sets, most, depth, key):
            rows.append(targets)
            now += [frozenset(monitor.violated_at) for monitor in found]
            then += map(failed_by_ending, found)
            over += [_is_decided(monitor) or monitor.position + 1 == depth for monitor in found]
            waiting += [_must_happen(monitor) for monitor in found]
    except TooLarge:
        raise UsageError(
            f"{listed(spec.names)} can be in over {most // len(label_sets):,} states, too many to shield in this "
            "model: take fewer `properties`, shorter deadlines or a shorter time limit, and no discount"
        ) from None
    endings = {failed: len(rows) + i for i, failed in enumerate(dict.fromkeys(then))}
    moves, ending = np.array(rows), np.array([endings[failed] for failed in then])
    moves = np.where(letters.terminal | np.array(over)[moves], ending[moves], moves)
    _check_no_endless_wait(spec, moves, np.array(waiting[: len(rows)]))
    staying = np.repeat(np.c_[list(endings.values())], len(label_sets), axis=1)
    violated = np.array([[name in failed for name in spec.names] for failed in [*now[: len(rows)], *endings]])
    return Outcomes(np.vstack([moves, staying]), violated, np.arange(len(violated)) >= len(rows))


def can_fail_by_ending(prop: Property) -> bool:
    if isinstance(prop, BudgetProperty):
        return prop.count_states() == math.inf
    pending = [
        satisfied != prop.definition.negated
        for part in prop.parts
        for verdict, satisfied in zip(part.verdicts, part.satisfied, strict=True)
        if verdict is Verdict.PENDING
    ]
    return not all(pending)


def _verdicts(monitor: Monitor) -> Sequence[tuple[Property, Verdict]]:
    return [(prop, monitor[name].verdict) for name, prop in monitor.program.properties.items()]


def _is_decided(monitor: Monitor) -> bool:
    return all(verdict is not Verdict.PENDING for _, verdict in _verdicts(monitor))


def _must_happen(monitor: Monitor) -> bool:
    """Whether a property is open that waiting for ever would not satisfy."""
    return any(
        verdict is Verdict.PENDING and not isinstance(prop, BudgetProperty) and not prop.starts_satisfied
        for prop, verdict in _verdicts(monitor)
    )


def _check_no_endless_wait(spec: Spec, moves: np.ndarray, waiting: np.ndarray) -> None:
    sources, letters = np.nonzero(waiting[:, None] & (moves < len(moves)))
    targets = moves[sources, letters]
    graph = csr_array((np.ones(len(sources)), (sources, targets)), (len(moves),) * 2)
    if (sources == targets).any() or connected_components(graph, connection="strong")[0] < len(moves):
        waits = [rule.name for rule in spec.program.shown_rules if not rule.starts_satisfied]
        raise UsageError(
            f"no shield can keep {listed(waits)}, which an agent could put off for ever: give it a deadline, "
            "give the environment a time limit, or leave it out of `properties`"
        )
