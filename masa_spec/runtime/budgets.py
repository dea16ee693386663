"""A compiled budget: its accumulator, and the amount that each position charges."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from typing import Any

from masa_spec.automata.bdd import Bdd, TooLarge
from masa_spec.automata.propositions import encoder, least_total
from masa_spec.diagnostics import Mistake, UsageError
from masa_spec.ir import linear
from masa_spec.ir.nodes import Node, Op, postorder
from masa_spec.ir.properties import Budget
from masa_spec.ir.ranges import range_of
from masa_spec.runtime.accumulators import Accumulator
from masa_spec.runtime.aggregates import AGGREGATES, Amount
from masa_spec.runtime.codegen import Code
from masa_spec.runtime.scalars import SCALARS
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.util.threads import cached_property

_MAX_WORK = 3_000_000


class BudgetProperty:
    """A `budget` of a spec. `limit` is its limit, for learners."""

    is_query, allowed_failures = False, None

    def __init__(self, budget: Budget, vocabulary: Vocabulary) -> None:
        self.definition, self._alphabet = budget, vocabulary.alphabet
        self.name, self.kind, self.limit = budget.name, budget.kind, float(budget.limit)
        self._whole = abs(self.limit) or 1.0
        nodes = postorder([budget.cost], lambda node: () if node.op is Op.SIGNAL else node.args)
        self.labels, self.signals, self.rules = (
            tuple(node.value for node in nodes if node.op is op) for op in (Op.LABEL, Op.SIGNAL, Op.BROKEN)
        )
        self.exact = not self.signals
        scale = linear.common_denominator(budget.cost) if self.exact else 1
        kind = AGGREGATES[budget.function, budget.option]
        if kind(self.exact, scale, budget.parameter).averaged:  # the limit will be multiplied, so it must be whole too
            scale = math.lcm(scale, budget.limit.denominator)
        self.aggregate = kind(self.exact, scale, budget.parameter)
        # The formulas that are charged, and for how much; an inexact cost is no such list.
        self.terms = [(f, int(weight * scale)) for f, weight in linear.terms(budget.cost)] if self.exact else []
        declared = vocabulary.module.ranges
        self.cost_range = range_of(budget.cost, declared)
        if self.exact:
            self.refunds = self._can_be_negative()
        else:
            # The language takes a cost on signals to be possibly negative, unless a declared range shows otherwise.
            ranged = any(node.op is Op.SIGNAL and node.value in declared for node in postorder([budget.cost]))
            self.refunds = not ranged or self.cost_range.least < 0
        if not self.refunds:
            self.cost_range = self.cost_range._replace(least=max(self.cost_range.least, 0.0))
        self.accumulator = Accumulator(self.aggregate, budget.limit, budget.strict, self.refunds, not budget.expected)

    def __repr__(self) -> str:
        return f"<budget {self.name}>"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "amount"}

    def count_states(self) -> float:
        """About how many states an episode that keeps to it can be in; infinite if there is no bound."""
        if not self.exact or not self.accumulator.monotone:
            return math.inf
        smallest_charge = math.gcd(*(weight for _, weight in self.terms)) or 1
        return 1 + self.aggregate.count_states(max(0, int(self.accumulator.limit)) // smallest_charge)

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

    def share_left(self, value: Any) -> Any:
        """Unclipped, for a number or an array. With a limit of 0, it is what is left."""
        return (self.limit - value) / self._whole

    @property
    def counted_rule(self) -> str | None:
        """The rule whose name is the whole cost, if any."""
        return self.rules[0] if self.rules and self.definition.wording == f"{self.rules[0]!r}()" else None

    @cached_property
    def amount(self) -> Callable[[int, tuple[str, ...], Mapping[str, float] | None], Amount]:
        """From the letter, the rules just violated, and the signals. NaN if the arithmetic meets one."""

        def leaf(node: Node, spread: bool) -> str | None:
            if node.op is Op.LABEL:
                return f"letter & {self._alphabet.bit[node.value]:#x} != 0"
            if node.op is Op.BROKEN:
                return f"{code.constant(node.value)} in broken"
            return f"signals[{code.constant(node.value)}]" if node.op is Op.SIGNAL else None

        code = Code(leaf)
        amount = self.write(code)
        ending = [f"if {condition}: return nan" for condition in code.checks]
        return code.finish("letter, broken, signals", [*ending, f"return {amount}"], SCALARS | {"nan": math.nan})

    def write(self, code: Code) -> str:
        """Adds the amount to `code`, and gives its variable."""
        if self.exact:
            return code.whole([formula for formula, _ in self.terms], [weight for _, weight in self.terms])
        return code.value(self.definition.cost)

    def greatest_cost(self) -> Fraction | None:
        """Of one position; None if that takes long to work out."""
        try:
            return Fraction(-self._least([(f, -w) for f, w in self.terms], 20_000), self.accumulator.scale)
        except TooLarge:
            return None

    def _can_be_negative(self) -> bool:
        try:
            return any(weight < 0 for _, weight in self.terms) and self._least(self.terms, _MAX_WORK) < 0
        except TooLarge:
            message = f"it takes too much work to decide whether the cost of `{self.name}` can be negative"
            raise Mistake("limit", self.definition.span, message, "write it with fewer, or simpler, terms") from None

    def _least(self, terms: list[tuple[Node, int]], work: int) -> int:
        bdd = Bdd(work)
        levels = {name: level for level, name in enumerate([*self.labels, *self.rules])}
        encode = encoder(bdd, lambda n: bdd.variable(levels[n.value]) if n.op in (Op.LABEL, Op.BROKEN) else None)
        feasible = self._alphabet.feasible(self.labels, bdd, levels)
        return least_total(bdd, [(encode(formula), weight) for formula, weight in terms], feasible)
