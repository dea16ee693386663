"""A compiled budget: its accumulator, and the amount that each position charges."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

from masa_spec.automata.bdd import Bdd, TooLarge
from masa_spec.automata.propositions import label_encoder, least_total
from masa_spec.automata.rule_lints import empty_bound
from masa_spec.diagnostics import Issue, UsageError
from masa_spec.ir import linear
from masa_spec.ir.missing import is_hidden
from masa_spec.ir.nodes import Node, Op, postorder
from masa_spec.ir.properties import Bound, Budget
from masa_spec.ir.ranges import Range, range_of
from masa_spec.runtime.accumulators import Accumulator
from masa_spec.runtime.aggregate import Amount
from masa_spec.runtime.aggregates import AGGREGATES
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.interface import Property
from masa_spec.runtime.predicates.codegen import Code
from masa_spec.runtime.predicates.nans import HAS_LABELS, Nans
from masa_spec.runtime.predicates.scalar_library import SCALARS
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.util.threads import cached_property

_MOST_WORK, _MOST_WORK_FOR_A_LINT = 3_000_000, 20_000


class BudgetProperty(Property):
    """A `budget`, or a chance constraint on one, which costs 1 when violated and otherwise nothing.

    An *amount* is a position's cost in the aggregate's units, which are whole if the cost is `exact`.
    """

    def __init__(self, budget: Budget, vocabulary: Vocabulary) -> None:
        self.definition, self.vocabulary = budget, vocabulary
        self.name, self.kind, self.span = budget.name, budget.kind, budget.span
        self.within_limit = Bound("E", "<" if budget.strict else "<=", budget.limit)
        self.bound = self.within_limit if budget.expected else budget.probability
        self.is_chance, self.watches_negation = budget.probability is not None, budget.negated
        self._limit = float(budget.limit)
        self._whole = abs(self._limit) or 1.0
        nodes = postorder([budget.cost], lambda node: () if node.op is Op.SIGNAL else node.args)
        self.atoms, self.signals, self.counted_rules = (
            tuple(node.value for node in nodes if node.op is op) for op in (Op.LABEL, Op.SIGNAL, Op.BROKEN)
        )
        self.labels = tuple(name for name in self.atoms if not is_hidden(name))
        self.exact = not self.signals
        scale = linear.common_denominator(budget.cost) if self.exact else 1
        kind = AGGREGATES[budget.function, budget.option]
        if kind(self.exact, scale, budget.parameter).averaged:  # the limit will be multiplied, so it must be whole too
            scale = math.lcm(scale, budget.limit.denominator)
        self.aggregate = kind(self.exact, scale, budget.parameter)
        # The formulas that are charged, and for how much; an inexact cost is no such list.
        self.terms = [(f, int(weight * scale)) for f, weight in linear.terms(budget.cost)] if self.exact else []
        least, most = range_of(budget.cost, vocabulary.module.ranges, vocabulary.module.missing)
        if self.exact and max(-least, most) < 1e200:  # as fractions, to be rounded once; larger ones could overflow
            weights, constant = budget.cost.value
            least, most = (constant + sum(side(weight, 0) for weight in weights) for side in (min, max))
        self.can_be_negative = self._can_be_negative() if self.exact else least < 0 or not self._is_ranged()
        self._one_cost = least if self.can_be_negative else max(least, 0), most
        enforced = not budget.expected
        self.accumulator = Accumulator(self.aggregate, budget.limit, budget.strict, self.can_be_negative, enforced)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "amount"}

    @property
    def limit(self) -> float:
        return self._limit

    def share_left(self, value: Any) -> Any:
        """The share of the limit that a value, or each in an array, leaves. With a limit of 0, it is `-value`."""
        return (self._limit - value) / self._whole

    def share_of(self, amount: Any) -> Any:
        return amount / (self._whole * self.accumulator.scale)

    @property
    def sole_rule(self) -> str | None:
        """The rule whose name is the whole cost, if any."""
        return next((name for name in self.counted_rules if self.definition.wording == f"{name!r}()"), None)

    @cached_property
    def amount(self) -> Callable[[int, tuple[str, ...], Mapping[str, float] | None], Amount]:
        """A position's amount, from its letter, the rules just violated, and the signals. It may be NaN."""
        bit = self.vocabulary.alphabet.bit
        code, amount = self._code(lambda name: f"letter & {bit[name]:#x} != 0", "{} in broken")
        return code.finish("letter, broken, signals", [f"return {amount}"], SCALARS)

    def amounts(self, arrays: Arrays) -> Callable[[Array, Mapping[str, Array], Mapping[str, Array]], Array]:
        """As `amount`, for arrays of labels, and mappings of arrays."""
        column = self.vocabulary.alphabet.column
        code, amount = self._code(lambda name: f"labels[..., {column[name]}]", "broken[{}]", arrays.for_gradients)
        amount = code.assign(f"{'count' if self.exact else 'number'}({amount})")
        ending = [f"return {amount} if {amount}.ndim else broadcast_to({amount}, labels.shape[:-1])"]
        library = arrays.library | {"broadcast_to": arrays.xp.broadcast_to}
        return code.finish("labels, broken, signals", ending, library)

    @contextmanager
    def needing_memory(self, episodes: int) -> Iterator[None]:
        """Turns a failure to allocate the aggregate's memory into an error that names its cause."""
        try:
            yield
        except MemoryError:
            budget, size = self.definition, 8 * episodes * self.aggregate.count_cells(sys.maxsize) / 2**30
            option = f" with {budget.option}={budget.parameter}" if budget.option else ""
            raise UsageError(
                f"budget `{self.name}`{option} takes {size:.2g} GB for {episodes:,} episodes at once, which does not "
                "fit in memory: run fewer at once, or shorten its window"
            ) from None

    def can_fail_at_end(self) -> bool:
        return self.count_states() == math.inf

    def cost_range(self, positions: int) -> Range:
        if self.is_chance:
            return Range(0, 1)
        least, most = self._one_cost
        return Range(float(min(least, least * positions)), float(max(most, most * positions)))

    def value_range(self, positions: int) -> Range:
        return Range(*map(float, self.aggregate.value_range(*self._one_cost, positions)))

    def count_states(self) -> float:
        if not self.exact or not self.accumulator.monotone:
            return math.inf
        return 1 + self.aggregate.count_states(max(0, int(self.accumulator.limit)) // self.smallest_charge)

    @property
    def smallest_charge(self) -> int:
        """Every amount of an exact cost is a multiple of this."""
        return math.gcd(*(weight for _, weight in self.terms)) or 1

    def size(self) -> tuple[str, dict[str, Any]]:
        return f"1 accumulator, limit {self.limit:.15g}", {"limit": self.limit}

    def distinctions(self, bdd: Bdd, levels: Mapping[str, int]) -> Iterator[int]:
        if self.counted_rules:  # what is charged then depends on more than the labels, so each is told apart
            return (bdd.variable(levels[name]) for name in self.labels)
        return map(label_encoder(bdd, levels), (formula for formula, _ in self.terms))

    def warnings(self) -> Iterator[Issue]:
        if self.is_chance:
            yield from empty_bound(self.name, self.span, self.bound)
        if not self.can_be_negative and not self.within_limit.test(Fraction(0)):
            yield Issue("never-holds", self.span, f"no episode can keep to `{self.name}`: its cost is never negative")
        elif self.exact and (cost := self._greatest_cost()) is not None:
            _, most = self.aggregate.value_range(cost, cost, math.inf)
            if self.within_limit.test(most):
                message = f"no episode can exceed `{self.name}`: its value is at most {float(most):g}"
                yield Issue("always-holds", self.span, message, "lower the limit")

    def _code(self, label: Callable[[str], str], broken: str, for_gradients: bool = False) -> tuple[Code, str]:
        """Code for the amount, and its variable. `label` gives the text for a label, and `broken` that for a rule."""

        def leaf(node: Node, vector: bool) -> str | None:
            if vector:
                return None
            if node is HAS_LABELS:
                return "True"
            if node.op is Op.LABEL:
                return label(node.value)
            if node.op is Op.BROKEN:
                return broken.format(code.constant(node.value))
            return f"signals[{code.constant(node.value)}]" if node.op is Op.SIGNAL else None

        code = Code(leaf, for_gradients=for_gradients)
        if self.exact:
            return code, code.whole([formula for formula, _ in self.terms], [weight for _, weight in self.terms])
        return code, code.value(Nans(None).spread(self.definition.cost))

    def _is_ranged(self) -> bool:
        """The language takes a cost on signals to be possibly negative, unless a declared range shows otherwise.

        A signal that is only compared needs none, since a comparison is 0 or 1.
        """
        ranges = self.vocabulary.module.ranges
        uncompared = postorder([self.definition.cost], lambda node: () if node.op is Op.COMPARE else node.args)
        if not any(node.op is Op.SIGNAL for node in uncompared):
            return True
        return any(node.op is Op.SIGNAL and node.value in ranges for node in postorder([self.definition.cost]))

    def _greatest_cost(self) -> Fraction | None:
        """The greatest cost of one position; None if that takes long to work out."""
        try:
            least = self._least([(formula, -weight) for formula, weight in self.terms], _MOST_WORK_FOR_A_LINT)
        except TooLarge:
            return None
        return Fraction(-least, self.aggregate.scale)

    def _can_be_negative(self) -> bool:
        try:
            return any(weight < 0 for _, weight in self.terms) and self._least(self.terms, _MOST_WORK) < 0
        except TooLarge:
            message = f"it takes too much work to decide whether the cost of `{self.name}` can be negative"
            raise Issue("limit", self.span, message, "write it with fewer, or simpler, terms") from None

    def _least(self, terms: list[tuple[Node, int]], work: int) -> int:
        bdd, levels = Bdd(work), {name: level for level, name in enumerate([*self.atoms, *self.counted_rules])}
        encode, feasible = label_encoder(bdd, levels), self.vocabulary.alphabet.feasible(self.atoms, bdd, levels)
        return least_total(bdd, [(encode(formula), weight) for formula, weight in terms], feasible)
