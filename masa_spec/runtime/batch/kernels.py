"""The compiled loops.

Episode e starts anew if it is `fresh`, and reads the rows from `spans[0, e]` up to `spans[1, e]`; with no spans,
it reads row e.

They check no bounds, so their caller does. Unsigned indices spare numba the test for a negative one. What differs from
one episode to the next is done by arithmetic, not branches: those would be mispredicted, and double the time of a
single step.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import int64, uint64

from masa_spec.runtime.accumulators import is_under
from masa_spec.runtime.batch.dense_tables import DEAD, FLAG_BITS, RESTART, is_owing, is_unsatisfied, is_violated
from masa_spec.runtime.jit import inlined, kernel, specialised_kernel

# What a scan of a rule finds in an episode's rows: its flags after them, how often it is violated, whether it is at the
# latest, and how many come after the first violation.
FLAGS, _COUNT, _LATEST, _AFTER = FINDINGS = range(4)


_is_violated, _is_unsatisfied, _is_owing = kernel(is_violated), kernel(is_unsatisfied), kernel(is_owing)


@kernel
def _span(spans: Any, e: Any) -> tuple[Any, Any]:
    if spans is None:
        return e, e + uint64(1)
    return uint64(spans[0, e]), uint64(spans[1, e])


@inlined
def _code(labels: Any, row: Any, columns: Any) -> Any:
    """A stage's labels as a number. The first two need no loop."""
    first, second, mask = uint64(columns[1]), uint64(columns[min(2, columns[0])]), uint64(min(3, 2 * columns[0] - 1))
    code = (uint64(labels[row, first]) | uint64(labels[row, second]) << uint64(1)) & mask
    for bit in range(uint64(2), uint64(columns[0])):
        code |= uint64(labels[row, uint64(columns[bit + uint64(1)])]) << bit
    return code


@kernel
def _scan_component(labels: Any, spans: Any, table: Any, columns: Any, entries: Any, found: Any) -> None:
    """For the usual rule: one component, one stage, and nothing more to learn once it is violated."""
    for e in range(uint64(len(entries))):
        entry, (row, end) = entries[e], _span(spans, e)
        while row < end:
            entry = table[uint64(entry >> FLAG_BITS) + _code(labels, row, columns)]
            row += uint64(1)
            if (row == end) | (entry & DEAD):
                break
        entries[e] = found[FLAGS, e] = entry
        found[_COUNT, e], found[_AFTER, e] = entry & DEAD, int64(end - row)


@kernel
def _scan_recovering(labels: Any, spans: Any, table: Any, columns: Any, entries: Any, found: Any) -> None:
    """For one component of one stage, which no budget counts. It takes half the time of the general scan."""
    for e in range(uint64(len(entries))):
        entry, flags, (start, end) = entries[e], found[FLAGS, e], _span(spans, e)
        count, after = 0, 0
        for row in range(start, end):
            entry = flags = table[uint64(entry >> FLAG_BITS) + _code(labels, row, columns)]
            after += count > 0
            if entry & DEAD:
                entry = table[uint64((entry >> FLAG_BITS) + RESTART)]
                count += 1
        entries[e], found[FLAGS, e], found[_COUNT, e], found[_AFTER, e] = entry, flags, count, after
        found[_LATEST, e] = flags & DEAD & (start < end)


@kernel
def _scan_components(
    labels: Any, spans: Any, table: Any, rule: Any, components: Any, columns: Any,
    entries: Any, found: Any, broken: Any,
) -> None:  # fmt: skip
    first, end_component, recovering, negated, mark = uint64(rule[0]), uint64(rule[1]), rule[2], rule[3] != 0, rule[4]
    for e in range(uint64(entries.shape[1])):
        flags, count, after = found[FLAGS, e], 0, 0
        broke, (start, end) = False, _span(spans, e)
        for row in range(start, end):
            flags = 0
            for p in range(first, end_component):
                entry = entries[p, e]
                for stage in range(uint64(components[p, 0]), uint64(components[p, 1])):
                    at = uint64(entry >> FLAG_BITS)
                    for bit in range(uint64(columns[stage, 0])):
                        at += uint64(labels[row, uint64(columns[stage, bit + uint64(1)])]) << bit
                    entry = table[at]
                entries[p, e] = entry
                flags |= entry
            broke = _is_violated(flags, negated)
            if broke:
                if count == 0:
                    after = int64(end - row) - 1
                count += 1
                if recovering:
                    for p in range(first, end_component):
                        entries[p, e] = table[(entries[p, e] >> FLAG_BITS) + RESTART]
                if mark >= 0:
                    broken[mark, row] = True
        found[FLAGS, e], found[_COUNT, e], found[_AFTER, e] = flags, count, after
        found[_LATEST, e] = broke


@kernel
def _owe_deadlines(terminated: Any, spans: Any, mark: int, found: Any, broken: Any) -> None:
    for e in range(uint64(len(terminated))):
        if terminated[e] & _is_owing(found[FLAGS, e]):
            start, end = _span(spans, e)
            found[_AFTER, e] *= found[_COUNT, e] > 0
            found[_COUNT, e] += 1
            found[_LATEST, e] = True
            if mark >= 0 and start < end:
                broken[mark, end - uint64(1)] = True


@kernel
def _record(
    fresh: Any, last: Any, read: Any, found: Any, recovering: bool, negated: bool,
    violated_at: Any, cum_costs: Any, costs: Any,
) -> None:  # fmt: skip
    flags, count, latest, after = found[FLAGS], found[_COUNT], found[_LATEST], found[_AFTER]
    for e in range(uint64(len(read))):
        at = violated_at[e] | -int64(fresh[e])
        first = (at < 0) & (count[e] > 0)
        failed = (at < 0) & (count[e] == 0) & last[e] & _is_unsatisfied(flags[e], negated)
        violated_at[e] = at + ((read[e] & -int64(first | failed)) - (after[e] & -int64(first)))
        costs[e] = (first & (after[e] == 0)) | failed
    if recovering:
        for e in range(uint64(len(read))):
            cum_costs[e], costs[e] = cum_costs[e] * (not fresh[e]) + count[e], latest[e]
    else:
        for e in range(uint64(len(read))):
            cum_costs[e] = violated_at[e] >= 0


@kernel
def read_rules(
    labels: Any, spans: Any, fresh: Any, last: Any, terminated: Any,
    table: Any, rules: Any, components: Any, columns: Any,
    read: Any, entries: Any, found: Any, violated_at: Any, cum_costs: Any, costs: Any, broken: Any,
) -> None:  # fmt: skip
    """A row of `rules` is (first component, end component, recovering, negated, row in `broken` or -1, has deadlines).

    A row of `components` is (first stage, end stage, start entry), and one of `columns` is how many labels a stage has
    and then their columns. `costs` gets the cost of each episode's latest position.
    """
    for e in range(uint64(len(read))):
        start, end = _span(spans, e)
        read[e] = read[e] * (not fresh[e]) + int64(end - start)
    for p in range(rules[-1, 1] if len(rules) else 0):
        initial, own = components[p, 2], entries[p]
        for e in range(uint64(len(read))):
            own[e] += (initial - own[e]) * fresh[e]
    for r in range(len(rules)):
        component, end_component, recovering, negated = rules[r, 0], rules[r, 1], rules[r, 2] != 0, rules[r, 3] != 0
        stage = components[component, 0]
        is_simple = components[end_component - 1, 1] == stage + 1 and columns[stage, 0] > 0 and not negated
        if is_simple and not recovering:
            _scan_component(labels, spans, table, columns[stage], entries[component], found[r])
        elif is_simple and rules[r, 4] < 0:
            _scan_recovering(labels, spans, table, columns[stage], entries[component], found[r])
        else:
            _scan_components(labels, spans, table, rules[r], components, columns, entries, found[r], broken)
        if rules[r, 5]:
            _owe_deadlines(terminated, spans, rules[r, 4], found[r], broken)
        _record(fresh, last, read, found[r], recovering, negated, violated_at[r], cum_costs[r], costs[r])


@cache
def budget_reader(update: Callable[..., Any]) -> Any:
    """The loop for one aggregate, whose kernel form is `update`."""

    def read_budget(
        amounts: Any, spans: Any, fresh: Any, last: Any, read: Any,
        limit: Any, scale: float, parameter: Any, averaged: bool, strict: bool, monotone: bool, enforced: bool,
        totals: Any, aggregates: Any, peaks: Any, cells: Any, violated_at: Any, cum_costs: Any, costs: Any,
    ) -> int:  # fmt: skip
        """Returns the first row whose amount is NaN, or -1. Episodes that come in turn share one column of `cells`."""
        for e in range(uint64(len(read))):
            total, aggregate = totals[e], aggregates[e]
            totals[e], aggregates[e] = 0 if fresh[e] else total, 0 if fresh[e] else aggregate
            violated_at[e] |= -int64(fresh[e])
        for e in range(uint64(len(read))):
            total, aggregate, peak, at = totals[e], aggregates[e], peaks[e], violated_at[e]
            start, end = _span(spans, e)
            position, amount = read[e] - int64(end - start), amounts.dtype.type(0)
            column = e if cells.shape[1] > 1 else uint64(0)
            for row in range(start, end):
                amount = amounts[row]
                if amount != amount:
                    return int64(row)
                total += amount
                aggregate = update(cells, column, aggregate, total, amount, position, scale, parameter)
                peak = max(peak, aggregate) if position else aggregate
                position += 1
                at += (monotone & (at < 0) & (not is_under(aggregate, limit, strict))) * position
            totals[e], aggregates[e], peaks[e], violated_at[e], costs[e] = total, aggregate, peak, at, amount
        for e in range(uint64(len(read))):
            cum_costs[e], costs[e] = totals[e] / scale, costs[e] / scale
        if enforced and not monotone:
            for e in range(len(last)):
                if last[e]:
                    within = is_under(aggregates[e], limit * read[e] if averaged else limit, strict)
                    violated_at[e] = -1 if within else read[e] - 1
        return -1

    return specialised_kernel(read_budget, update, is_under)


@kernel
def summarise(
    shown: Any, counted: Any, costs: Any, violated_at: Any, cum_costs: Any, ended: Any,
    cost: Any, violated: Any, satisfied: Any, totals: Any, places: Any,
) -> None:  # fmt: skip
    """Into zeros: each episode's cost and whether it is violated and, for those that ended, their `episode_spec`."""
    size = uint64(len(ended))
    for r in shown:
        at, own_cost = violated_at[r], costs[r]
        for e in range(size if counted[r] else uint64(0)):
            cost[e] += own_cost[e]
        for e in range(size):
            violated[e] |= at[e] >= 0
    for e in range(size):
        if ended[e]:
            for i in range(uint64(len(shown))):
                r = uint64(shown[i])
                satisfied[i, e], totals[i, e], places[i, e] = violated_at[r, e] < 0, cum_costs[r, e], violated_at[r, e]
