"""The compiled loops. Episode e reads the rows `starts[e]` to `ends[e]`, after starting anew if it is `fresh`.

They are serial: threads would cost more than they save on a step, and break forked vector environments. They check no
bounds, so their caller does. Unsigned indices spare numba the test for a negative one.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import uint64

from masa_spec.runtime.batch import status
from masa_spec.runtime.batch.tables import DEAD, FLAG_BITS, RESTART


def _kernel(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # nowhere to write a cache
        return numba.njit(nogil=True, error_model="numpy")(function)


_is_violated, _is_unsatisfied = _kernel(status.is_violated), _kernel(status.is_unsatisfied)
_is_under = _kernel(status.is_under)


@numba.njit(inline="always")
def _code(labels: Any, row: Any, columns: Any, stage: Any) -> Any:
    """`columns[stage]` holds how many labels the stage has, and then their columns."""
    code = uint64(0)
    for bit in range(uint64(columns[stage, 0])):
        code |= uint64(labels[row, uint64(columns[stage, bit + uint64(1)])]) << bit
    return code


@_kernel
def read_rules(
    labels: Any, starts: Any, ends: Any, fresh: Any, last: Any,
    table: Any, rules: Any, parts: Any, columns: Any,
    read: Any, entries: Any, flags: Any, violated_at: Any, cum_costs: Any, costs: Any, broken: Any,
) -> None:  # fmt: skip
    """A row of `rules` is (first part, end part, recovering, negated, its row in `broken` or -1).

    A row of `parts` is (first stage, end stage, start entry). `costs` gets the cost of each episode's latest position.
    """
    for e in range(len(starts)):
        read[e] = (0 if fresh[e] else read[e]) + ends[e] - starts[e]
    for r in range(len(rules)):
        first_part, end_part, recovering, negated, mark = rules[r]
        first_stage, end_stage = parts[first_part, 0], parts[end_part - 1, 1]
        simple = end_stage - first_stage == 1 and not negated
        for e in range(len(starts)):
            if fresh[e]:
                violated_at[r, e], cum_costs[r, e], flags[r, e] = -1, 0.0, 0
                for p in range(first_part, end_part):
                    entries[p, e] = parts[p, 2]
            row, end, cost, seen = uint64(starts[e]), uint64(ends[e]), 0.0, flags[r, e]
            while row < end and (recovering or violated_at[r, e] < 0 or not simple):
                if simple:  # the usual rule runs in registers, up to its next violation
                    seen = entries[first_part, e]
                    while True:
                        seen = table[uint64(seen >> FLAG_BITS) + _code(labels, row, columns, first_stage)]
                        row += uint64(1)
                        if seen & DEAD or row == end:
                            break
                    entries[first_part, e] = seen
                else:
                    seen = 0
                    for p in range(first_part, end_part):
                        entry = entries[p, e]
                        for stage in range(parts[p, 0], parts[p, 1]):
                            entry = table[uint64(entry >> FLAG_BITS) + _code(labels, row, columns, stage)]
                        entries[p, e] = entry
                        seen |= entry
                    row += uint64(1)
                if _is_violated(seen, negated != 0) and (recovering or violated_at[r, e] < 0):
                    cost = 1.0 if row == end else 0.0
                    cum_costs[r, e] += 1.0
                    if violated_at[r, e] < 0:
                        violated_at[r, e] = read[e] - 1 - np.int64(end - row)
                    if mark >= 0:
                        broken[mark, row - uint64(1)] = True
                    for p in range(first_part, end_part if recovering else 0):
                        entries[p, e] = table[(entries[p, e] >> FLAG_BITS) + RESTART]
            if last[e] and violated_at[r, e] < 0 and _is_unsatisfied(seen, negated != 0):
                violated_at[r, e], cum_costs[r, e], cost = read[e] - 1, 1.0, 1.0
            flags[r, e], costs[r, e] = seen, cost


@_kernel
def read_budget(
    amounts: Any, starts: Any, ends: Any, fresh: Any, last: Any, read: Any,
    limit: Any, scale: float, discount: float, window: int,
    exact: bool, mean: bool, strict: bool, final: bool, enforced: bool,
    totals: Any, aggregates: Any, recent: Any, violated_at: Any, cum_costs: Any, costs: Any,
) -> int:  # fmt: skip
    """Returns the first row whose amount is NaN, or -1. With no discount or no window, that argument is 0.

    A row of `recent` has the amounts since the position last was a multiple of the window, after them the totals from
    each older one to that point, and last the total of the newer ones: so nothing is ever subtracted. One row serves all
    episodes if they come one after another.
    """
    for e in range(len(starts)):
        if fresh[e]:
            totals[e], aggregates[e], violated_at[e] = 0, 0, -1
        total, aggregate, at, ring = totals[e], aggregates[e], violated_at[e], e if len(recent) > 1 else 0
        position, amount = read[e] - (ends[e] - starts[e]), amounts.dtype.type(0)
        slot = position % window if window else 0
        for row in range(starts[e], ends[e]):
            amount = amounts[row]
            if amount != amount:
                return row
            total += amount
            if window:
                if slot == 0:
                    recent[ring, window] = 0
                    for older in range(window - 2 if position else 0, 0, -1):
                        recent[ring, older] += recent[ring, older + 1]
                recent[ring, slot] = amount
                recent[ring, window] += amount
                slot = slot + 1 if slot + 1 < window else 0
                aggregate = recent[ring, window] + (recent[ring, slot] if slot and position >= window else 0)
            elif discount:
                aggregate += amount / scale * discount ** float(position) if amount else 0.0
            else:
                aggregate = total
            if final and at < 0 and not _is_under(aggregate, limit, strict):
                at = position
            position += 1
        if last[e] and enforced and at < 0:
            if mean and not exact:
                within = _is_under(aggregate / position, limit, strict)
            else:
                within = _is_under(aggregate, limit * position if mean else limit, strict)
            at = -1 if within else position - 1
        totals[e], aggregates[e], violated_at[e] = total, aggregate, at
        cum_costs[e], costs[e] = total / scale, amount / scale
    return -1


@_kernel
def summarise(
    shown: Any, weights: Any, costs: Any, violated_at: Any, cum_costs: Any, ended: Any
) -> tuple[Any, ...]:
    """Each episode's weighted cost and whether it is violated, and for those that ended, their `episode_spec`."""
    shape = len(shown), len(ended)
    cost, violated = np.zeros(len(ended)), np.zeros(len(ended), np.bool_)
    satisfied, totals, places = np.empty(shape, np.bool_), np.empty(shape), np.empty(shape, np.int64)
    for i, r in enumerate(shown):
        for e in range(len(ended) if weights[r] else 0):
            cost[e] += costs[r, e]
        for e in range(len(ended)):
            at, total = violated_at[r, e], cum_costs[r, e]
            violated[e] |= at >= 0
            satisfied[i, e], totals[i, e], places[i, e] = ended[e] & (at < 0), total if ended[e] else 0.0, at * ended[e]
    return cost, violated, satisfied, totals, places
