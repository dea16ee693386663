"""The reference monitor: every field of every property, worked out the plain way, for small specs."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, product
from typing import Any

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.nodes import Node, Op
from masa_spec.ir.properties import Budget, Module, Rule, Verdict
from masa_spec.testing.progression import IMPOSSIBLE, Letter, Progression, State, holds, may_end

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


def reference(spec: Any, trace: Iterable[Iterable[str]]) -> dict[str, bool]:
    """Whether each property of `spec` is satisfied by a whole episode, by the reference monitor."""
    return {name: fields.satisfied for name, fields in ReferenceMonitor(spec).run(trace)[-1].items()}


class ReferenceMonitor:
    """For up to 10 labels. Defined labels count as free, unless `letters` lists the feasible label sets in order."""

    def __init__(self, spec: Any, letters: Sequence[Letter] | None = None) -> None:
        self.module: Module = spec.program.module
        self.names, labels = spec.names, self.module.labels
        if len(labels) > _MAX_LABELS:
            raise UsageError(f"the reference monitor lists every label set, so it takes at most {_MAX_LABELS} labels")
        every = (frozenset(n for i, n in enumerate(labels) if code >> i & 1) for code in range(1 << len(labels)))
        self.letters = letters or [x for x in every if all(holds(a.formula, x) for a in self.module.assumptions)]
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
        for name, column in columns.items():
            end = column[-1]
            if last and end.verdict is Verdict.PENDING:
                end.verdict = Verdict.SATISFIED if end.satisfied else Verdict.VIOLATED
                if not end.satisfied:
                    end.violated_at = len(episode) - 1
                    end.cost, end.cum_cost = end.cost + (name in self.rules), end.cum_cost + (name in self.rules)
        return [{name: columns[name][t] for name in self.names} for t in range(len(episode))]

    def _letter(self, labels: Iterable[str]) -> Letter:
        letter = frozenset(labels) & set(self.module.labels) if self.module.open else frozenset(labels)
        if isinstance(labels, str | Mapping) or letter not in self.letters:
            raise LabelError(f"{labels!r} is not a feasible set of the spec's labels")
        return letter

    def _budget(self, budget: Budget, letters: list[Letter], signals: Sequence[Mapping[str, float]]) -> list[Fields]:
        costs = [_number(budget.cost, letter, values) for letter, values in zip(letters, signals, strict=True)]
        broken = [set(names) for names in product(*[[name, ""] for name in self.rules])]
        exact = not isinstance(costs[0], float)
        grows = exact and all(_number(budget.cost, x | extra, {}) >= 0 for x in self.letters for extra in broken)
        column, violated_at = [], None
        discount = float(budget.discount or 1)
        discounted = list(accumulate(float(cost) * discount**t for t, cost in enumerate(costs)))
        for t, (cost, total) in enumerate(zip(costs, accumulate(costs), strict=True)):
            value = sum(costs[max(0, t + 1 - budget.window) : t + 1]) if budget.window else total
            value = value / (t + 1 if budget.mean else 1) if budget.discount is None else discounted[t]
            limit = float(budget.limit) if isinstance(value, float) else budget.limit
            within = budget.expected or (value < limit if budget.strict else value <= limit)
            if violated_at is None and not within and (budget.window or (grows and not budget.mean)):
                violated_at = t
            verdict = Verdict.PENDING if violated_at is None else Verdict.VIOLATED
            satisfied = within and violated_at is None
            column.append(Fields(verdict, satisfied, float(cost), float(total), violated_at, value=float(value)))
        return column


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "neg": operator.neg},
    **{"abs": abs, "sqrt": math.sqrt, "norm": math.hypot},
    **{"min": lambda *xs: min(xs), "max": lambda *xs: max(xs), "sum": lambda *xs: sum(xs)},
}


def _number(cost: Node, letter: Letter, signals: Mapping[str, float]) -> Any:
    """A Fraction, or a float if it uses a signal."""
    if cost.op is Op.SIGNAL:
        if cost.value not in signals:
            raise UsageError(f"a budget needs the signal `{cost.value}`: pass `signals=` to ReferenceMonitor.run")
        return float(signals[cost.value])
    if cost.op is not Op.LINEAR:
        return _FUNCTIONS[cost.value](*(float(_number(arg, letter, signals)) for arg in cost.args))
    weights, constant = cost.value
    return sum((w for f, w in zip(cost.args, weights, strict=True) if holds(f, letter)), Fraction(constant))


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
