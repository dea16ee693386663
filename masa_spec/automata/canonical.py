"""A rule's one minimal automaton, numbered as the language says."""

from collections.abc import Sequence
from dataclasses import replace

from masa_spec.automata.bdd import TooLarge
from masa_spec.automata.machine import Machine
from masa_spec.automata.minimise import minimise
from masa_spec.automata.numbering import number_states
from masa_spec.automata.product import Product
from masa_spec.automata.workshop import Workshop
from masa_spec.ir.properties import Verdict


class Canonical:
    """`machine` is minimal and `numbers` gives its states' public numbers; `members` has a state for each number.

    For a recovering rule, cost belongs to transitions: a `VIOLATED` state of `machine` marks a move that costs 1,
    and shares its number with the state where the rule starts anew.
    """

    def __init__(self, parts: Sequence[Machine], workshop: Workshop) -> None:
        rule = workshop.rule
        with workshop.within_limits("the single automaton of", "write its conjuncts as separate properties"):
            self.product = Product(parts, workshop)
            whole = self.product.machine
            if whole.restarts is not None:
                broken = [verdict is Verdict.VIOLATED for verdict in whole.verdicts]
                roots = [whole.roots[whole.restarts[q] if broken[q] else q] for q in range(len(whole))]
                self.machine, rename = minimise(
                    _behind_start(replace(whole, roots=roots), whole.roots[0]), [False, *broken]
                )
            else:
                started = _behind_start(whole, whole.roots[0])
                satisfied = started.satisfied if rule.finite else [True] * len(started)
                self.machine, rename = minimise(started, list(zip(started.verdicts, satisfied, strict=True)))
            bdd, feasible = workshop.bench(workshop.order)
            keys = self.machine.roots if rule.recovering else range(len(self.machine))
            self.numbers = number_states(self.machine, keys, bdd, feasible, workshop.bits)
            self.size = max(self.numbers) + 1
            if self.size > workshop.max_states:
                raise TooLarge
        member = {number: state for state, number in enumerate(self.numbers)}
        self.members = [member[number] for number in range(self.size)]
        self._rule = rule
        self.of_product = [self.numbers[state] if state >= 0 else 0 for state in rename[1:]]
        for state, target in enumerate(whole.restarts or ()):
            if whole.verdicts[state] is Verdict.VIOLATED and rename[1 + state] >= 0:
                self.of_product[target] = self.of_product[state]  # which stood in for it

    def verdict(self, number: int) -> Verdict:
        """A recovering rule's states do not say whether it has been violated before."""
        verdict = Verdict.PENDING if self._rule.recovering else self.machine.verdicts[self.members[number]]
        return verdict.opposite() if self._rule.negated else verdict

    def number(self, states: Sequence[int]) -> int:
        """From the parts' states, once they have read something."""
        return self.of_product[self.product.state(states)]


def _behind_start(machine: Machine, root: int) -> Machine:
    """With a new state 0 that has read nothing, and so is pending whatever the formula."""

    def shifted(references: list[int]) -> list[int]:
        return [reference - (reference < 0) for reference in references]

    roots = shifted([root, *machine.roots])
    verdicts, satisfied = [Verdict.PENDING, *machine.verdicts], [False, *machine.satisfied]
    return Machine(machine.level, shifted(machine.low), shifted(machine.high), roots, None, verdicts, satisfied)
