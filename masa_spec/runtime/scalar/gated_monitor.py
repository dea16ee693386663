"""The monitor of a spec that has gates."""

from collections.abc import Hashable
from typing import Any, Self

from masa_spec.runtime.gates.scalar import blank_memory, stepper, unpacked
from masa_spec.runtime.program import Program
from masa_spec.runtime.scalar.lazy_dfa import LazyDFA, LazyTransition
from masa_spec.runtime.scalar.monitor import Monitor, Signals
from masa_spec.runtime.vocabulary import Labels


class GatedDFA(LazyDFA):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        read = {rule.context.order[at] for rule in program.all_rules for dfa in rule.components for at in dfa.level}
        self.blank, self.step_gates = blank_memory(program.network), stepper(program.network, read)
        self.has_signals = bool(program.signals_read or program.vocabulary.declared_signals)


class GatedMonitor(Monitor):
    """Looking a transition up steps the gates, so each one that is looked up must be taken."""

    __slots__ = ("_before", "_memory")
    _dfa: GatedDFA

    def reset(self) -> None:
        super().reset()
        self._memory = self._before = self._dfa.blank

    def step(
        self, labels: Labels, last: bool = False, signals: Signals | None = None, terminated: bool = False
    ) -> float:
        # The usual step is written out flat, which saves a quarter of its time.
        dfa, before = self._dfa, self._memory
        key = frozenset(labels) if type(labels) is set else labels
        if last or terminated or signals is not None or dfa.has_signals or self.margins or type(key) is not frozenset:
            return super().step(labels, last, signals, terminated)
        if (spelt := dfa.letters.get(key)) is None:
            return super().step(key)
        memory, derived = dfa.step_gates(before, spelt[0])
        transition = self.latest.successors.get((key, derived)) or dfa.fill(self.latest, key, derived)
        self._memory = memory
        if not transition.inert:
            return self.take(transition, None).cost
        self.position += 1
        self.latest = transition
        return transition.cost

    def look_up(self, labels: frozenset[str]) -> LazyTransition:
        dfa, latest, before = self._dfa, self.latest, self._memory
        memory, derived = dfa.step_gates(before, (dfa.letters.get(labels) or dfa.spell(labels, latest.early))[0])
        transition = latest.successors.get((labels, derived)) or dfa.fill(latest, labels, derived)
        self._before, self._memory = before, memory
        return transition

    def copy(self) -> Self:
        twin = super().copy()
        twin._before, twin._memory = self._before, self._memory
        return twin

    def gate_memories(self) -> list[list[Any]]:
        return list(map(unpacked, self._program.network.gates, self._memory))

    def key(self) -> Hashable:
        return super().key(), self._memory

    def _with_signals(self, transition: LazyTransition, signals: Signals) -> LazyTransition:
        try:
            return super()._with_signals(transition, signals)
        except Exception:
            self._memory = self._before
            raise

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_before": self._before, "_memory": self._memory}
