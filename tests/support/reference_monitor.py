"""The reference monitor: every field of every property, worked out the plain way, for small specs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, product
from typing import Any

from hypothesis import reject
from progression import IMPOSSIBLE, Letter, Progression, State, may_end

import masa_spec as ms
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.properties import Budget, Module, Rule, Verdict
from masa_spec.testing import semantics
from masa_spec.testing.progression import Feasibility

_MAX_LABELS = 10
_MAX_STATES = 20_000


@dataclass
class Fields:
    verdict: Verdict = Verdict.PENDING
    satisfied: bool = True
    cost: float = 0.0
    cum_cost: float = 0.0
    violated_at: int | None = None
    state: int | None = None
    value: float | None = None


class ReferenceMonitor:
    """For up to 10 labels. `letters` may list the feasible label sets in order."""

    def __init__(self, spec: Any, letters: Sequence[Letter] | None = None) -> None:
        self.module: Module = spec.module
        self.names, labels = spec.names, self.module.labels
        if len(labels) > _MAX_LABELS:
            raise UsageError(f"the reference monitor lists every label set, so it takes at most {_MAX_LABELS} labels")
        every = (frozenset(n for i, n in enumerate(labels) if code >> i & 1) for code in range(1 << len(labels)))
        self.letters = letters or list(filter(Feasibility(self.module).allows, every))
        self.rules = {p.name: _Rule(p, self.letters) for p in self.module.properties if isinstance(p, Rule)}

    def run(
        self, trace: Iterable[Iterable[str]], signals: Sequence[Mapping[str, float]] | None = None, last: bool = True
    ) -> list[dict[str, Fields]]:
        """The fields after each position. With `last`, the final one ends the episode."""
        episode = [self._letter(labels) for labels in trace]
        if not episode:
            raise LabelError("the episode is empty")
        columns = {name: rule.run(episode) for name, rule in self.rules.items()}
        # A budget sees a broken rule as one more label.
        letters = [x | {name for name in self.rules if columns[name][t].cost} for t, x in enumerate(episode)]
        for budget in self.module.properties:
            if isinstance(budget, Budget):
                columns[budget.name] = self._budget(budget, letters, signals or [{}] * len(episode))
        kinds = {prop.name: prop.kind for prop in self.module.properties}
        for name, column in columns.items():
            end = column[-1]
            if last and end.verdict is Verdict.PENDING:
                end.verdict = Verdict.SATISFIED if end.satisfied else Verdict.VIOLATED
                if not end.satisfied:
                    end.violated_at = len(episode) - 1
                    counted = name in self.rules or kinds[name] == "pctl"
                    end.cost, end.cum_cost = end.cost + counted, end.cum_cost + counted
        return [{name: columns[name][t] for name in self.names} for t in range(len(episode))]

    def _letter(self, labels: Iterable[str]) -> Letter:
        letter = frozenset(labels) & set(self.module.labels) if self.module.open else frozenset(labels)
        if isinstance(labels, str | Mapping) or letter not in self.letters:
            raise LabelError(f"{labels!r} is not a feasible set of the spec's labels")
        return letter

    def _budget(self, budget, letters, signals):
        def costs_of(episode, signals=None):
            return semantics.values_of(budget.cost, episode, signals, lambda rule: [rule in x for x in episode])

        costs = costs_of(letters, signals)
        broken = [set(names) for names in product(*[[name, ""] for name in self.rules])]
        exact = not isinstance(costs[0], float)
        grows = exact and min(costs_of([x | extra for x in self.letters for extra in broken])) >= 0
        at_once = budget.option == "window" or budget.function == "max" or (grows and budget.function == "sum")
        column, violated_at = [], None
        for t, (total, value) in enumerate(zip(accumulate(costs), semantics.aggregate(budget, costs), strict=True)):
            within = budget.expected or semantics.within_limit(budget, costs[: t + 1])
            if violated_at is None and not within and at_once:
                violated_at = t
            verdict = Verdict.PENDING if violated_at is None else Verdict.VIOLATED
            satisfied = within and violated_at is None
            charged = (costs[t], total) if budget.probability is None else (violated_at == t, violated_at is not None)
            column.append(Fields(verdict, satisfied, *map(float, charged), violated_at, value=float(value)))
        return column


class _Rule:
    """The whole graph of a rule's states, and what follows from it."""

    def __init__(self, rule: Rule, letters: Sequence[Letter]) -> None:
        self.rule, self.letters, self.progression = rule, letters, Progression(rule.formula)
        self.next: dict[State, list[State]] = {}
        states = [self.progression.start]
        for state in states:
            if state not in self.next:
                self.next[state] = [self.progression.step(state, letter) for letter in letters]
                states += self.next[state] + [self._restarted(state)] * rule.recovering
            if len(self.next) > _MAX_STATES:
                raise UsageError(f"`{rule.name}` has too many states for the reference monitor")
        if rule.finite:
            self.good = {state for state in self.next if may_end(state)}
            self.dead = self._staying(set(self.next) - self.good, all)
        else:
            self.good = self._staying({state for state in self.next if state[1] != IMPOSSIBLE}, any)
            self.dead = set(self.next) - self.good
        self.valid = self._staying(self.good, all)
        self.numbers = self._numbers()

    def run(self, episode: list[Letter]) -> list[Fields]:
        rule, state, column, violated_at, total = self.rule, self.progression.start, [], None, 0.0
        for t, letter in enumerate(episode):
            state = self.progression.step(state, letter)
            verdict, satisfied = self._verdict(state), state in self.good
            if rule.probability is not None:
                satisfied = self._survives(state, letter) != rule.negated
            cost = float(verdict is Verdict.VIOLATED and (rule.recovering or violated_at is None))
            if cost and violated_at is None:
                violated_at = t
            if rule.recovering and cost:
                state = self._restarted(state)
            if violated_at is not None:
                verdict, satisfied = Verdict.VIOLATED, False
            total += cost
            column.append(Fields(verdict, satisfied, cost, total, violated_at, self.numbers[state]))
        return column

    def _restarted(self, state: State) -> State:
        return state[0], self.progression.whole

    def _verdict(self, state: State) -> Verdict:
        bad, good = (self.valid, self.dead) if self.rule.negated else (self.dead, self.valid)
        return Verdict.VIOLATED if state in bad else Verdict.SATISFIED if state in good else Verdict.PENDING

    def _survives(self, state: State, letter: Letter) -> bool:
        seen = set()
        while state not in seen:
            seen.add(state)
            state = self.progression.step(state, letter)
        return state in self.good

    def _staying(self, states: set[State], quantifier: Callable[[Iterable[bool]], bool]) -> set[State]:
        """The largest subset in which `any` or `all` of each state's successors stay."""
        while states != (kept := {s for s in states if quantifier(t in states for t in self.next[s])}):
            states = kept
        return states

    def _numbers(self) -> dict[State | None, int]:
        """By Moore's algorithm and a breadth-first walk. None is the state that has read nothing."""
        rule = self.rule
        moves: dict[Any, list[State]] = {None: self.next[self.progression.start], **self.next}
        block: dict[Any, Any] = {s: (self._verdict(s), rule.finite and s in self.good) for s in self.next}
        block[None] = Verdict.PENDING, False
        if rule.recovering:
            block = {state: tuple(t in self.dead for t in targets) for state, targets in moves.items()}
            moves = {s: [self._restarted(t) if t in self.dead else t for t in targets] for s, targets in moves.items()}
        while True:
            names: dict[Any, int] = {}
            finer = {s: names.setdefault((block[s], *(block[t] for t in moves[s])), len(names)) for s in moves}
            if len(names) == len(set(block.values())):
                break
            block = finer
        numbers: dict[Any, int] = {}
        queue: list[State | None] = [None]
        for state in queue:
            if block[state] not in numbers:
                numbers[block[state]] = len(numbers)
                queue += moves[state]
        return {state: numbers[name] for state, name in block.items() if name in numbers}


def reference_for(spec):
    try:
        return ReferenceMonitor(spec)
    except ms.UsageError:  # too large for it
        reject()
