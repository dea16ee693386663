"""One automaton for some properties, budgets included, over just the label sets that a model has."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from masa_spec.analysis.model_checking.objectives import Letters
from masa_spec.analysis.model_checking.topological import LOSE, WIN
from masa_spec.analysis.state_graph import expansions, failed_by_ending
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.interface import Property
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.spec import Spec

_MOST_MOVES = 300_000
_MOST_VALUES = 50_000_000


class MonitorTable(NamedTuple):
    """Row 0 has read nothing, and `moves[row, letter]` is the next row. A `final` row never changes again."""

    moves: np.ndarray
    violated: np.ndarray  # [row, property]
    final: np.ndarray
    waiting: np.ndarray  # whether something must still happen

    def violation_table(self) -> np.ndarray:
        """A table in which violating the first property wins."""
        return np.where(self.violated[self.moves, 0], WIN, np.where(self.final[self.moves], LOSE, self.moves))


def most_rows(letters: Letters) -> int:
    return min(_MOST_MOVES // len(letters.codes), _MOST_VALUES // len(letters.of_state))


def monitor_table(spec: Spec, letters: Letters, horizon: int | None) -> MonitorTable:
    """With a `horizon`, rows count the positions. Raises `TooLarge` past `most_rows`."""
    spec.require_automata()
    bit, depth = spec.vocabulary.alphabet.bit, None if horizon is None else horizon + 1
    label_sets = [
        frozenset(name for name in spec.vocabulary.alphabet.labels if code & bit[name]) for code in letters.codes
    ]

    def key(monitor: Monitor) -> Hashable:
        return monitor.key(), monitor.position if depth is not None and _pending(spec, monitor) else None

    def read(monitor: Monitor, letter: int) -> None:
        letter = later[letter] if monitor.position >= 0 else letter
        transition = monitor.look_up(label_sets[letter])
        monitor.take(monitor.terminal(transition) if terminal[letter] else transition, letters.signals[letter])

    rows: list[list[int]] = []
    now, then, over, waiting = [frozenset[str]()], [frozenset[str]()], [False], [False]
    most, terminal, later = most_rows(letters) * len(label_sets), letters.terminal.tolist(), letters.later()
    for targets, found in expansions(spec.monitor(), label_sets, most, depth, key, read):
        rows.append(targets)
        now += [frozenset(monitor.violated_at) for monitor in found]
        then += map(failed_by_ending, found)
        over += [not _pending(spec, monitor) or monitor.position + 1 == depth for monitor in found]
        waiting += [any(prop.must_happen for prop in _pending(spec, monitor)) for monitor in found]
    endings = {failed: len(rows) + i for i, failed in enumerate(dict.fromkeys(then))}
    moves, ending = np.array(rows), np.array([endings[failed] for failed in then])
    moves = np.where(letters.terminal | np.array(over)[moves], ending[moves], moves)
    staying = np.repeat(np.c_[list(endings.values())], len(label_sets), axis=1)
    violated = np.array([[name in failed for name in spec.names] for failed in [*now[: len(rows)], *endings]])
    final, waiting = np.arange(len(violated)) >= len(rows), waiting[: len(rows)] + [False] * len(endings)
    return MonitorTable(np.vstack([moves, staying]), violated, final, np.array(waiting))


def _pending(spec: Spec, monitor: Monitor) -> list[Property]:
    return [prop for name, prop in spec.properties.items() if monitor[name].verdict is Verdict.PENDING]
