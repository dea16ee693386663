"""The language's state numbers, for arrays of table entries."""

from typing import NamedTuple

import numpy as np

from masa_spec.automata.product import VIOLATED
from masa_spec.runtime.arrays import Array, Arrays
from masa_spec.runtime.batch.dense_tables import FLAG_BITS, INDEX
from masa_spec.runtime.rules import RuleProperty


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
