"""A rule's one minimal automaton, numbered as the language says."""

import heapq
from collections.abc import Hashable, Sequence

from masa_spec.automata.bdd import FALSE, TRUE, Bdd, TooLarge
from masa_spec.automata.context import BuildContext
from masa_spec.automata.minimise import minimise
from masa_spec.automata.product import Product
from masa_spec.automata.symbolic_dfa import SymbolicDFA
from masa_spec.ir.properties import Rule, Verdict


class MinimalDFA:
    """`dfa` is minimal and `numbers` gives its states' public numbers; `members` has a state for each number.

    For a recovering rule, cost belongs to transitions: a `VIOLATED` state of `dfa` marks a move that costs 1,
    and shares its number with the state where the rule starts anew.

    With `owing`, states also differ in whether termination violates the rule. Those numbers are not public.
    """

    def __init__(self, components: Sequence[SymbolicDFA], context: BuildContext, owing: bool = False) -> None:
        rule = context.rule
        with context.within_limits("the single automaton of", "write its conjuncts as separate properties"):
            self.product = Product(components, context)
            whole = self.product.dfa
            started = _behind_start(whole)
            shift, outputs = len(started) - len(whole), _outputs(started, rule, owing)
            if whole.restarts is not None:
                for q, verdict in enumerate(whole.verdicts):
                    if verdict is Verdict.VIOLATED:
                        started.roots[shift + q] = _shifted([whole.roots[whole.restarts[q]]], shift)[0]
            self.dfa, rename = minimise(started, outputs)
            bdd, feasible = context.new_manager(context.order)
            keys = self.dfa.roots if rule.recovering else range(len(self.dfa))
            early = feasible if whole.steady is None else context.feasible_early(context.order, bdd)
            self.numbers = number_states(self.dfa, keys, bdd, feasible, early, context.bits)
            self.size = max(self.numbers) + 1
            if self.size > context.max_states and not owing:
                raise TooLarge
        member = {number: state for state, number in enumerate(self.numbers) if self.dfa.twin(state) == state}
        self.members = [member[number] for number in range(self.size)]
        self.context, self._rule = context, rule
        self.of_product = [self.numbers[state] if state >= 0 else 0 for state in rename[shift:]]
        for state, target in enumerate(whole.restarts or ()):
            if whole.verdicts[state] is Verdict.VIOLATED and rename[shift + state] >= 0:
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
        return self.dfa.step(self.members[number] if number else 0, letter, self.context.bits)

    def number(self, states: Sequence[int]) -> int:
        """From the components' states, once they have read something."""
        return self.of_product[self.product.state(states)]


def _behind_start(dfa: SymbolicDFA) -> SymbolicDFA:
    """With a new state 0 that has read nothing, and so is pending whatever the formula; and with its twin."""
    starts = list(dict.fromkeys([0, dfa.twin(0)]))
    shift = len(starts)
    return SymbolicDFA(
        dfa.level,
        _shifted(dfa.low, shift),
        _shifted(dfa.high, shift),
        _shifted([*(dfa.roots[start] for start in starts), *dfa.roots], shift),
        verdicts=[Verdict.PENDING] * shift + dfa.verdicts,
        satisfied=[False] * shift + dfa.satisfied,
        owing=dfa.owing and [False] * shift + dfa.owing,
        steady=dfa.steady and [shift - 1] * shift + [shift + twin for twin in dfa.steady],
    )


def _shifted(references: list[int], shift: int) -> list[int]:
    return [reference - shift if reference < 0 else reference for reference in references]


def _outputs(dfa: SymbolicDFA, rule: Rule, owing: bool) -> Sequence[Hashable]:
    outputs: Sequence[Hashable] = dfa.verdicts
    if rule.recovering:
        outputs = [verdict is Verdict.VIOLATED for verdict in dfa.verdicts]
    elif rule.finite:
        outputs = list(zip(dfa.verdicts, dfa.satisfied, strict=True))
    if not owing:
        return outputs
    pending = [verdict is Verdict.PENDING for verdict in dfa.verdicts]
    return [(output, pending[state] and dfa.owes(state)) for state, output in enumerate(outputs)]


def number_states(
    dfa: SymbolicDFA, keys: Sequence[Hashable], bdd: Bdd, feasible: int, early: int, bits: Sequence[int]
) -> list[int]:
    """Each state's number; states with equal `keys` share one. `bits` is each level's worth in a label set.

    A state's successors are met in order of their least label set by a shortest-path search over its diagram and
    `feasible` together. What one search has seen holds no new state, so each pair of nodes is visited once in all.
    The states that only a missing reading leads to come last, and an `early` state has the number of its twin.
    """
    least = {TRUE: 0}

    def least_of(care: int) -> int:
        for node in bdd.bottom_up([care], least):
            sides = (bdd.low[node], 0), (bdd.high[node], bits[bdd.level[node]])
            least[node] = min([least[rest] + worth for rest, worth in sides if rest != FALSE])
        return least[care]

    numbers: dict[Hashable, int] = {}
    seen, seen_early = set[tuple[int, int]](), set[int]()

    def meet(state: int, queue: list[int]) -> None:
        twin = dfa.twin(state)
        if keys[twin] not in numbers:
            numbers[keys[twin]] = len(numbers)
            queue.append(twin)
        if twin != state and state not in seen_early:
            seen_early.add(state)
            queue.append(state)

    for start in (dfa.twin(0), 0):
        queue: list[int] = []
        meet(start, queue)
        for state in queue:
            heap = [(0, dfa.roots[state], early if state in seen_early else feasible)]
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
                else:
                    meet(~at, queue)
    return [numbers[keys[dfa.twin(state)]] for state in range(len(dfa))]
