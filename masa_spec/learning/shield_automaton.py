"""One automaton for the properties that a shield keeps, over just the label sets that a model has."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from masa_spec.analysis.model_checking.objectives import Letters
from masa_spec.analysis.state_graph import expansions, failed_by_ending
from masa_spec.automata.bdd import TooLarge
from masa_spec.diagnostics import UsageError
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.interface import Property
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.spec import Spec
from masa_spec.util.text import listed

_MOST_MOVES = 300_000
_MOST_VALUES = 50_000_000


class ShieldAutomaton(NamedTuple):
    """Row 0 has read nothing, and `moves[row, letter]` is the next row. A `final` row never changes again."""

    moves: np.ndarray
    violated: np.ndarray  # [row, property]
    final: np.ndarray


def shield_automaton(spec: Spec, letters: Letters, horizon: int | None) -> ShieldAutomaton:
    """Rows count the positions only if the time limit can fail a property."""
    bit = spec.vocabulary.alphabet.bit
    timed = horizon is not None and any(prop.can_fail_at_end() for prop in spec.properties.values())
    label_sets = [frozenset(name for name in spec.labels if code & bit[name]) for code in letters.codes]

    def key(monitor: Monitor) -> Hashable:
        return monitor.key(), monitor.position if timed and _pending(spec, monitor) else None

    rows: list[list[int]] = []
    now, then, over, waiting = [frozenset[str]()], [frozenset[str]()], [False], [False]
    most = min(_MOST_MOVES, _MOST_VALUES // len(letters.of_state) * len(label_sets))
    try:
        depth = horizon + 1 if timed and horizon is not None else None
        for targets, found in expansions(spec.monitor(), label_sets, most, depth, key):
            rows.append(targets)
            now += [frozenset(monitor.violated_at) for monitor in found]
            then += map(failed_by_ending, found)
            over += [not _pending(spec, monitor) or monitor.position + 1 == depth for monitor in found]
            waiting += [any(prop.must_happen for prop in _pending(spec, monitor)) for monitor in found]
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
    return ShieldAutomaton(np.vstack([moves, staying]), violated, np.arange(len(violated)) >= len(rows))


def _pending(spec: Spec, monitor: Monitor) -> list[Property]:
    return [prop for name, prop in spec.properties.items() if monitor[name].verdict is Verdict.PENDING]


def _check_no_endless_wait(spec: Spec, moves: np.ndarray, waiting: np.ndarray) -> None:
    sources, letters = np.nonzero(waiting[:, None] & (moves < len(moves)))
    targets = moves[sources, letters]
    graph = csr_array((np.ones(len(sources)), (sources, targets)), (len(moves),) * 2)
    if (sources == targets).any() or connected_components(graph, connection="strong")[0] < len(moves):
        waits = [rule.name for rule in spec.rules if rule.must_happen]
        raise UsageError(
            f"no shield can keep {listed(waits)}, which an agent could put off for ever: give it a deadline, "
            "give the environment a time limit, or leave it out of `properties`"
        )
