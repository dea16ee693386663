"""A program's automata as one flat lookup table, which pure steps and the compiled loops both read.

A component reads its labels a few at a time, in *stages*: `entry = table[(entry >> FLAG_BITS) + code]`, where `code` is
the stage's labels as a binary number. Most components have one stage, and none needs a row for every label set. After
the last stage, the entry is a state, and its low bits are flags that combine over a rule's components by `|`. Just
before a state's row stand the entry at which a recovering rule starts anew, and before that the state's own index.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from masa_spec.automata.alphabet import Alphabet
from masa_spec.automata.bdd import Bdd
from masa_spec.automata.product import VIOLATED
from masa_spec.automata.symbolic_dfa import SymbolicDFA, explore
from masa_spec.diagnostics import UsageError
from masa_spec.ir.missing import hidden_label
from masa_spec.ir.nodes import Op, postorder
from masa_spec.ir.properties import Verdict
from masa_spec.runtime.accumulators import LARGEST
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.budgets import BudgetProperty
from masa_spec.runtime.program import Program
from masa_spec.runtime.rules import RuleProperty

DEAD, OPEN, UNSATISFIED = 1, 2, 4  # violated; not yet satisfied for good; not satisfied if the episode ends here
OWING = 8  # false if the episode terminates here
FLAG_BITS = 4
RESTART, INDEX = -1, -2

_FEWEST_POSITIONS = 100_000
_WIDEST_STAGE = 8  # codes stay exact even when a matrix product is done in bfloat16
_STAGE_ENTRIES = 1 << 18


def is_violated(flags: Array, negated: Any) -> Array:
    """From the flags of all a rule's components. A negated rule is violated when they are all satisfied for good."""
    return (flags & (DEAD + (OPEN - DEAD) * negated) != 0) ^ negated


def is_unsatisfied(flags: Array, negated: Any) -> Array:
    return (flags & UNSATISFIED != 0) ^ negated


def is_owing(flags: Array) -> Array:
    """Whether termination violates a rule that is still pending."""
    return flags & (DEAD | OPEN | OWING) == OPEN | OWING


class Component(NamedTuple):
    rule: int
    start: int
    stages: list[list[int]]  # the label columns of each
    rows: range  # where each state's row is, and last the start's


class DenseTables:
    """`components` are in order of their rules. One more rule comes last: that every label set is feasible.

    `most_positions` is how long an episode can be before an exact total might overflow.
    """

    def __init__(self, program: Program) -> None:
        self.program, alphabet = program, program.vocabulary.alphabet
        self.components: list[Component] = []
        self._pieces: list[np.ndarray] = []
        self._size = 0
        column = alphabet.column | program.network.column
        for index, rule in enumerate(program.all_rules):
            for dfa in rule.components:
                self._add(index, dfa, [column[name] for name in rule.context.order], not rule.definition.finite)
        for constraint in alphabet.constraints:
            order = alphabet.order(
                [*constraint.labels, *map(hidden_label, alphabet.missing.keys() & constraint.labels)]
            )
            self._add(len(program.all_rules), _feasibility(alphabet, order), [column[name] for name in order], True)
        if self._size >= 1 << 31 - FLAG_BITS:
            raise UsageError("these automata are too large for one batch table: select fewer properties")
        self.table = np.concatenate([np.zeros(0), *self._pieces], dtype=np.int32, casting="unsafe")
        del self._pieces
        self.recovering = np.array([rule.definition.recovering for rule in program.all_rules], dtype=bool)
        self.negated = np.array([rule.definition.negated for rule in program.all_rules], dtype=bool)
        self.most_positions = min(map(_most_positions, program.budgets), default=LARGEST)

    def __reduce__(self) -> tuple[Any, ...]:
        return DenseTables, (self.program,)

    def _add(self, rule: int, dfa: SymbolicDFA, columns: Sequence[int], starts_satisfied: bool) -> None:
        count, (level, low, high) = len(dfa), dfa.as_arrays()
        unread, references = sorted(set(dfa.level)), np.array(dfa.roots)
        stages: list[list[int]] = []
        blocks = []
        while not stages or unread:
            width = min(_WIDEST_STAGE, max(2, (_STAGE_ENTRIES // len(references)).bit_length() - 1))
            at = references[:, None]
            for tested in unread[:width]:
                here = level[at] == tested
                at = np.hstack([np.where(here, low[at], at), np.where(here, high[at], at)])
            stages.append([columns[tested] for tested in unread[:width]])
            unread = unread[width:]
            references, at = np.unique(at, return_inverse=True) if unread else (references, ~at)
            blocks.append(at.reshape(-1, 1 << len(stages[-1])))
        # One more row for state 0, as it is before it has read anything.
        blocks[0] = np.vstack([blocks[0], blocks[0][0]])
        widths = [blocks[0].shape[1] + 2, *(block.shape[1] for block in blocks[1:])]
        sizes = [len(block) * width for block, width in zip(blocks, widths, strict=True)]
        offsets = list(accumulate(sizes, initial=self._size))
        verdicts = np.array([*dfa.verdicts, Verdict.PENDING])
        flags = DEAD * (verdicts == Verdict.VIOLATED) + OPEN * (verdicts != Verdict.SATISFIED)
        flags += UNSATISFIED * ~np.array([*dfa.satisfied, starts_satisfied])
        if dfa.owing is not None:
            flags += OWING * np.array([*dfa.owing, False])
        states = (offsets[0] + 2 + widths[0] * np.arange(count + 1) << FLAG_BITS) + flags
        entries = [offsets[i + 1] + widths[i + 1] * block << FLAG_BITS for i, block in enumerate(blocks[:-1])]
        entries.append(states[blocks[-1]])
        restarts = states[[*(dfa.restarts or range(count)), count]]
        entries[0] = np.column_stack([[*range(count), 0], restarts, entries[0]])
        self._pieces += [block.ravel() for block in entries]
        self._size = offsets[-1]
        self.components.append(Component(rule, int(states[-1]), stages, range(offsets[0] + 2, offsets[1], widths[0])))


def _feasibility(alphabet: Alphabet, labels: Sequence[str]) -> SymbolicDFA:
    """Its states count the early positions, but for one that is broken."""
    bdd, levels, warm_up = Bdd(LARGEST), {name: i for i, name in enumerate(labels)}, alphabet.warm_up(labels)

    def successors(state: int) -> int:
        if (position := bdd.payload[state]) < 0:
            return state
        feasible = alphabet.feasible(labels, bdd, levels, position if position < warm_up else None)
        return bdd.ite(feasible, bdd.leaf(min(position + 1, warm_up)), bdd.leaf(-1))

    dfa, states = explore(bdd, bdd.leaf(0), successors, warm_up + 2)
    dfa.satisfied = [bdd.payload[state] >= 0 for state in states]
    dfa.verdicts = [Verdict.PENDING if sound else Verdict.VIOLATED for sound in dfa.satisfied]
    return dfa


def _most_positions(budget: BudgetProperty) -> int:
    accumulator = budget.accumulator
    largest = sum(abs(weight) for _, weight in budget.terms)
    if budget.aggregate.averaged:
        largest = max(largest, abs(int(accumulator.limit)))
    most = LARGEST // max(largest, 1)
    counts = [node.value for node in postorder([budget.definition.cost]) if node.op is Op.AT_MOST]
    if most < _FEWEST_POSITIONS or any(sum(map(abs, weights)) + abs(bound) > LARGEST for weights, bound in counts):
        raise UsageError(
            f"the numbers in budget `{budget.name}` have too many digits to add exactly in 64 bits: "
            "round them, or write a fraction such as 1/3 as one"
        )
    return most


class _Join(NamedTuple):
    left: int
    right: int
    keys: Array
    states: Array
    violated: int


class StateNumbers:
    """`MinimalDFA.number` for one rule, on arrays. Make and call it within `arrays.wide()`."""

    def __init__(self, rule: RuleProperty, arrays: Arrays) -> None:
        self.arrays, minimal, int64 = arrays, rule.minimal, arrays.xp.int64
        self.size = minimal.size
        self.renames = [arrays.constant(np.array(rename), int64) for rename in minimal.product.renames]
        self.numbers = arrays.constant(np.array(minimal.of_product), int64)
        self.joins = []
        for left, right, join in minimal.product.joins:
            keys, states = np.array(sorted(((p << 32) + q, state) for (p, q), state in join.items())).T
            columns = (arrays.constant(np.ascontiguousarray(column), int64) for column in (keys, states))
            self.joins.append(_Join(left, right, *columns, join.get(VIOLATED, 0)))  # type: ignore[call-arg]

    def __call__(self, table: Array, entries: list[Array]) -> Array:
        """For episodes that have read something."""
        look_up, xp = self.arrays.look_up, self.arrays.xp
        states = [look_up(table, (entry >> FLAG_BITS) + INDEX) for entry in entries]
        if not self.joins:
            return look_up(self.numbers, states[0])
        slots = [look_up(rename, state) for rename, state in zip(self.renames, states, strict=True)]
        for left, right, keys, joined, violated in self.joins:
            key = (slots[left] << 32) + slots[right]
            at = xp.searchsorted(keys, key) % keys.shape[0]
            slots.append(xp.where(look_up(keys, at) == key, look_up(joined, at), violated))
        return look_up(self.numbers, slots[-1])
