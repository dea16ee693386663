"""The monitor of a spec that has gates."""

from collections.abc import Hashable
from typing import Any, Self

from masa_spec.runtime.gates.scalar import blank_memory, stepper
from masa_spec.runtime.program import Program
from masa_spec.runtime.scalar.lazy_dfa import LazyDFA, LazyTransition
from masa_spec.runtime.scalar.monitor import Monitor, Signals


class GatedDFA(LazyDFA):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        read = {rule.context.order[at] for rule in program.all_rules for dfa in rule.components for at in dfa.level}
        self.blank, self.step_gates = blank_memory(program.network), stepper(program.network, read)


class GatedMonitor(Monitor):
    """Looking a transition up steps the gates, so each one that is looked up must be taken."""

    __slots__ = ("_before", "_memory")
    _dfa: GatedDFA

    def reset(self) -> None:
        super().reset()
        self._memory = self._before = self._dfa.blank

    def look_up(self, labels: frozenset[str]) -> LazyTransition:
        dfa, latest, before = self._dfa, self.latest, self._memory
        memory, derived = dfa.step_gates(before, (dfa.letters.get(labels) or dfa.spell(labels, latest.early))[0])
        transition = latest.successors.get((labels, derived)) or dfa.fill(latest, labels, derived)
        self._before, self._memory = before, memory
        return transition

    def take(self, transition: LazyTransition, signals: Signals | None) -> LazyTransition:
        try:
            return super().take(transition, signals)
        except Exception:
            self._memory = self._before
            raise

    def copy(self) -> Self:
        twin = super().copy()
        twin._before, twin._memory = self._before, self._memory
        return twin

    def key(self) -> Hashable:
        return super().key(), self._memory

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_before": self._before, "_memory": self._memory}
