"""`obs_type="compact"`."""

from typing import Any

import numpy as np

from masa_spec.runtime.arrays import NUMPY
from masa_spec.runtime.compact import BudgetView, CompactFeatures, Snapshot
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.spec import Spec
from masa_spec.wrappers.augmenting import Flattener


class CompactView:
    """`space` is the new observation space."""

    def __init__(self, spec: Spec, original: Any) -> None:
        self._budgets, self._features = spec.budgets, CompactFeatures(spec, NUMPY)
        self._has_memories, blank = bool(spec.budgets or spec.network.gates), spec.monitor()
        conjuncts = len(self._features.of_conjuncts(blank.component_states()))
        bound = np.ones(conjuncts + len(self._features.of_memories(self._snapshot(blank))))
        self._flat = Flattener(original, -bound, bound)
        self.space, self._memories_at = self._flat.space, self._flat.tail_at + conjuncts

    def one(self, obs: Any, monitor: Monitor) -> np.ndarray:
        result, latest = self._flat.one(obs), monitor.latest
        if latest.embedded is None:
            latest.embedded = self._features.of_conjuncts(monitor.component_states())
        result[self._flat.tail_at : self._memories_at] = latest.embedded
        if self._has_memories:
            result[self._memories_at :] = self._features.of_memories(self._snapshot(monitor))
        return result

    def many(self, obs: Any, snapshot: Snapshot) -> np.ndarray:
        result = self._flat.many(obs, len(snapshot.positions))
        with NUMPY.wide():
            result[:, self._flat.tail_at :] = self._features.of_batch(snapshot)
        return result

    def _snapshot(self, monitor: Monitor) -> Snapshot:
        """Without the automata's states."""
        at, views = monitor.position, []
        for budget, state in zip(self._budgets, monitor.accumulators, strict=True):
            latest = budget.aggregate.latest(state.memory, at) if budget.aggregate.recalled else None
            views.append(BudgetView(state.value(at), budget.name in monitor.violated_at, latest))
        return Snapshot(at + 1, (), monitor.gate_memories(), views)
