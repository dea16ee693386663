"""The automaton of a conjunction, from the automata of its conjuncts."""

from collections.abc import Sequence
from dataclasses import replace

from masa_spec.automata.bdd import Bdd
from masa_spec.automata.context import BuildContext
from masa_spec.automata.growth import Forecast, TimeBounds
from masa_spec.automata.minimise import minimise
from masa_spec.automata.symbolic_dfa import SymbolicDFA, explore
from masa_spec.automata.verdicts import decide
from masa_spec.ir.properties import Verdict

Pair = tuple[int, int]

# Stands for every pair with a violated member, unless the rule recovers and so still needs their pasts.
VIOLATED: Pair = (-1, -1)


class Product:
    """`dfa` is the product of `components`, made two at a time and minimised in between, though not at the end.

    Slots hold the components, then each pairing. Component i's state q counts as `renames[i][q]`, and each of
    `joins` gives a new slot's state from those of two earlier slots. Given the longest `bound`, it may give up early.
    """

    def __init__(self, components: Sequence[SymbolicDFA], context: BuildContext, bound: int | None = None) -> None:
        self.dfa = components[0]
        self.renames: list[Sequence[int]] = [range(len(components[0]))]
        self.joins: list[tuple[int, int, dict[Pair, int]]] = []
        if len(components) > 1:
            self._multiply(components, context, bound)

    def state(self, states: Sequence[int]) -> int:
        slots = [rename[state] for rename, state in zip(self.renames, states, strict=True)]
        for left, right, join in self.joins:
            pair = slots[left], slots[right]
            slots.append(join[pair] if pair in join else join[VIOLATED])
        return slots[-1]

    def _multiply(self, components: Sequence[SymbolicDFA], context: BuildContext, bound: int | None) -> None:
        minimal = [smallest(component, context.rule.finite) for component in components]
        self.renames = [rename for _, rename in minimal]
        slots, work = [dfa for dfa, _ in minimal], context.work

        def join(left: int, right: int) -> int:
            nonlocal work  # one allowance for all the steps, so that many large ones are refused in time
            read = sorted({*slots[left].level, *slots[right].level})
            labels = [context.order[level] for level in read]
            bdd, care = context.new_manager(labels, work)
            early_care, forecast = (
                context.feasible_early(labels, bdd),
                context.forecast(bdd, None if bound is None else TimeBounds(longest=bound)),
            )
            dfa, pairs = _pair_up(slots[left], slots[right], bdd, care, early_care, context, forecast)
            rename: Sequence[int] = range(len(dfa))
            if len(self.joins) < len(components) - 2:
                bdd.spend(4 * len(dfa.level))
                dfa, rename = smallest(dfa, context.rule.finite)
            work = bdd.node_budget
            self.joins.append((left, right, dict(zip(pairs, rename, strict=True))))
            slots.append(dfa)
            return len(slots) - 1

        whole, *waiting = range(len(components))
        while waiting:
            more = waiting.pop(0)
            # Near the limit, take several components in one step, rather than pay for steps that lead to a refusal.
            while waiting and context.explored // 16 < len(slots[whole]) * len(slots[more]) < context.explored:
                more = join(more, waiting.pop(0))
            whole = join(whole, more)
        self.dfa = slots[whole]


def smallest(dfa: SymbolicDFA, finite: bool) -> tuple[SymbolicDFA, list[int]]:
    return minimise(dfa, list(zip(dfa.verdicts, _good(dfa, finite), owing_unless_violated(dfa), strict=True)))


def owing_unless_violated(dfa: SymbolicDFA) -> list[bool]:
    if dfa.owing is None:
        return [False] * len(dfa)
    return [owes and verdict is not Verdict.VIOLATED for owes, verdict in zip(dfa.owing, dfa.verdicts, strict=True)]


def count_states(dfa: SymbolicDFA, finite: bool) -> int:
    """Of its minimal form, without those that only termination or a missing reading tells apart."""
    small = smallest(replace(dfa, owing=None), finite)[0]
    return sum(small.twin(state) == state for state in range(len(small)))


def _good(dfa: SymbolicDFA, finite: bool) -> list[bool]:
    return dfa.satisfied if finite else [verdict is not Verdict.VIOLATED for verdict in dfa.verdicts]


def _pair_up(
    left: SymbolicDFA,
    right: SymbolicDFA,
    bdd: Bdd,
    care: int,
    early_care: int,
    context: BuildContext,
    forecast: Forecast,
) -> tuple[SymbolicDFA, list[Pair]]:
    payload, finite, violated = bdd.payload, context.rule.finite, Verdict.VIOLATED
    left_roots, right_roots = (dfa.diagrams(bdd, [bdd.leaf(q) for q in range(len(dfa))]) for dfa in (left, right))
    has_early = left.steady is not None or right.steady is not None
    done: dict[int, int] = {}

    def joined(p: int, q: int) -> int:
        collapses = (left.verdicts[p] is violated or right.verdicts[q] is violated) and left.restarts is None
        return bdd.leaf(VIOLATED if collapses else (p, q))

    def arrive(f: int, g: int) -> int:
        return joined(payload[f], payload[g])

    def successors(state: int) -> int:
        p, q = payload[state]
        if p < 0:
            return state
        own = early_care if has_early and (left.twin(p), right.twin(q)) != (p, q) else care
        return bdd.apply(bdd.constrain(left_roots[p], own), bdd.constrain(right_roots[q], own), arrive, done)

    def twin(state: int) -> int:
        p, q = payload[state]
        return state if p < 0 else joined(left.twin(p), right.twin(q))

    def restart(state: int) -> int:
        p, q = payload[state]
        assert left.restarts is not None and right.restarts is not None
        return joined(left.restarts[p], right.restarts[q])

    links = restart if left.restarts else None, twin if has_early else None
    dfa, states = explore(bdd, joined(0, 0), successors, context.explored, *links, forecast)
    pairs: list[Pair] = [payload[state] for state in states]
    dfa.factors = left.factors_at([p for p, _ in pairs]) + right.factors_at([q for _, q in pairs])
    if left.owing is not None:
        dfa.owing = [p >= 0 and (left.owes(p) or right.owes(q)) for p, q in pairs]
    left_good, right_good = _good(left, finite), _good(right, finite)
    return decide(dfa, [p >= 0 and left_good[p] and right_good[q] for p, q in pairs], finite), pairs
