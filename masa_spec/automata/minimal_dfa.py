"""A rule's one minimal automaton, numbered as the language says."""

import heapq
from collections.abc import Hashable, Sequence
from dataclasses import replace

from masa_spec.automata.bdd import FALSE, TRUE, Bdd, TooLarge
from masa_spec.automata.context import BuildContext
from masa_spec.automata.minimise import minimise
from masa_spec.automata.product import Product
from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.ir.properties import Verdict


class MinimalDFA:
    """`dfa` is minimal and `numbers` gives its states' public numbers; `members` has a state for each number.

    For a recovering rule, cost belongs to transitions: a `VIOLATED` state of `dfa` marks a move that costs 1,
    and shares its number with the state where the rule starts anew.
    """

    def __init__(self, components: Sequence[SymbolicDFA], context: BuildContext) -> None:
        rule = context.rule
        with context.within_limits("the single automaton of", "write its conjuncts as separate properties"):
            self.product = Product(components, context)
            whole = self.product.dfa
            if whole.restarts is not None:
                broken = [verdict is Verdict.VIOLATED for verdict in whole.verdicts]
                roots = [whole.roots[whole.restarts[q] if broken[q] else q] for q in range(len(whole))]
                started = _behind_start(replace(whole, roots=roots), whole.roots[0])
                self.dfa, rename = minimise(started, [False, *broken])
            else:
                started = _behind_start(whole, whole.roots[0])
                satisfied = started.satisfied if rule.finite else [True] * len(started)
                self.dfa, rename = minimise(started, list(zip(started.verdicts, satisfied, strict=True)))
            bdd, feasible = context.new_manager(context.order)
            keys = self.dfa.roots if rule.recovering else range(len(self.dfa))
            self.numbers = number_states(self.dfa, keys, bdd, feasible, context.bits)
            self.size = max(self.numbers) + 1
            if self.size > context.max_states:
                raise TooLarge
        member = {number: state for state, number in enumerate(self.numbers)}
        self.members = [member[number] for number in range(self.size)]
        self.context, self._rule = context, rule
        self.of_product = [self.numbers[state] if state >= 0 else 0 for state in rename[1:]]
        for state, target in enumerate(whole.restarts or ()):
            if whole.verdicts[state] is Verdict.VIOLATED and rename[1 + state] >= 0:
                self.of_product[target] = self.of_product[state]  # which stood in for it

    def verdict(self, number: int) -> Verdict:
        """A recovering rule's states do not say whether it has been violated before."""
        verdict = Verdict.PENDING if self._rule.recovering else self.dfa.verdicts[self.members[number]]
        return verdict.opposite() if self._rule.negated else verdict

    def is_accepting(self, number: int) -> bool:
        """For a task, whether an episode may end there; otherwise in Büchi's sense."""
        if self._rule.finite:
            return self.dfa.satisfied[self.members[number]]
        if self._rule.recovering:
            return False
        verdict = self.verdict(number)
        return verdict is Verdict.SATISFIED if self._rule.negated else verdict is not Verdict.VIOLATED

    def arrival(self, number: int, letter: int) -> int:
        """The state of `dfa` that a letter leads to, from the state with this number."""
        return self.dfa.step(self.members[number], letter, self.context.bits)

    def number(self, states: Sequence[int]) -> int:
        """From the components' states, once they have read something."""
        return self.of_product[self.product.state(states)]


def _behind_start(dfa: SymbolicDFA, root: int) -> SymbolicDFA:
    """With a new state 0 that has read nothing, and so is pending whatever the formula."""

    def shifted(references: list[int]) -> list[int]:
        return [reference - (reference < 0) for reference in references]

    roots = shifted([root, *dfa.roots])
    verdicts, satisfied = [Verdict.PENDING, *dfa.verdicts], [False, *dfa.satisfied]
    return SymbolicDFA(dfa.level, shifted(dfa.low), shifted(dfa.high), roots, None, verdicts, satisfied)


def number_states(
    dfa: SymbolicDFA, keys: Sequence[Hashable], bdd: Bdd, feasible: int, bits: Sequence[int]
) -> list[int]:
    """Each state's number; states with equal `keys` share one. `bits` is each level's worth in a label set.

    A state's successors are met in order of their least label set by a shortest-path search over its diagram and
    `feasible` together. What one search has seen holds no new state, so each pair of nodes is visited once in all.
    """
    least = {TRUE: 0}

    def least_of(care: int) -> int:
        for node in bdd.bottom_up([care], least):
            sides = (bdd.low[node], 0), (bdd.high[node], bits[bdd.level[node]])
            least[node] = min([least[rest] + worth for rest, worth in sides if rest != FALSE])
        return least[care]

    numbers, queue, seen = {keys[0]: 0}, [0], set()
    for state in queue:
        heap = [(0, dfa.roots[state], feasible)]
        while heap:
            letter, at, care = heapq.heappop(heap)
            if (at, care) in seen:
                continue
            seen.add((at, care))
            if at >= 0:
                level = min(dfa.level[at], bdd.level[care])
                low, high = (dfa.low[at], dfa.high[at]) if dfa.level[at] == level else (at, at)
                care_low, care_high = bdd.cofactors(care, level)
                if care_low != FALSE:
                    heapq.heappush(heap, (letter, low, care_low))
                if care_high != FALSE:
                    heapq.heappush(heap, (letter + bits[level], high, care_high))
            elif care != TRUE:
                heapq.heappush(heap, (letter + least_of(care), at, TRUE))
            elif keys[~at] not in numbers:
                numbers[keys[~at]] = len(numbers)
                queue.append(~at)
    return [numbers[key] for key in keys]
