"""`spec.robustness`."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.nodes import Op, labels_in
from masa_spec.results import ByName
from masa_spec.robustness import row_code
from masa_spec.robustness.differentiable import Differentiable, differentiable
from masa_spec.robustness.in_arrays import Lattice, at_start
from masa_spec.robustness.normal_form import normal_form
from masa_spec.runtime.arrays import NUMPY, Array, Arrays, JaxArrays, arrays_of, jax_arrays
from masa_spec.runtime.batch import inputs
from masa_spec.runtime.batch.padded import READINGS_AT_ONCE, PaddedEpisodes, chunks
from masa_spec.runtime.predicates.array_reader import Columns, Position, Where
from masa_spec.runtime.predicates.margins import margin_signal
from masa_spec.runtime.predicates.recalling import Consecutive
from masa_spec.runtime.program import Program

#: From labels, lengths and terminations to bool[rule, episode, position], for the rules that budgets count.
Violations = Callable[..., np.ndarray]


class WholeEpisodes:
    def __init__(self, program: Program, violations: Violations) -> None:
        self._program, self._vocabulary, self._violations = program, program.vocabulary.with_margins, violations
        for rule in program.rules:
            rule.require_monitor()
        # Each rule as it is read at a truncation, and then each as it is read at a termination.
        self._formulas = [normal_form(rule.definition, ending) for ending in (False, True) for rule in program.rules]
        self._labels = labels_in(*self._formulas)
        self._compiled: dict[tuple[Arrays, int], Callable[..., Any]] = {}
        self._amounts: dict[Arrays, list[Callable[..., Array]]] = {}

    def __call__(self, readings: Position, lengths: Any, smooth: Any) -> dict[str, Array]:
        arrays = arrays_of(*inputs.leaves(readings), lengths)
        arrays = arrays if arrays is NUMPY else differentiable(arrays)
        if smooth is not None and not hasattr(smooth, "ndim") and not _is_positive(smooth):
            raise UsageError(f"smooth={smooth!r} is not a positive number: the larger it is, the nearer to exact")
        with arrays.wide():
            episodes = PaddedEpisodes(self._vocabulary, readings, lengths, arrays)
            may_owe = (
                self._program.has_deadlines and readings.terminated is not None and readings.terminated is not False
            )
            count = len(self._program.rules) * (1 + may_owe)
            size = READINGS_AT_ONCE if arrays is NUMPY else episodes.count * episodes.positions
            pieces = [
                self._of_chunk(arrays, episodes, chunk, where, count, smooth)
                for chunk, where in chunks(episodes.count, episodes.positions, size)
            ]
        dtype = _result_type(arrays, readings)
        joined = {name: arrays.xp.concat([piece[name] for piece in pieces]) for name in self._program.names}
        found = {name: arrays.cast(values, dtype) for name, values in joined.items()}
        return found if isinstance(arrays, JaxArrays) else ByName(found)  # only a plain dict can leave `jax.jit`

    def _of_chunk(
        self, arrays: Arrays, episodes: PaddedEpisodes, chunk: slice, where: Where, count: int, smooth: Any
    ) -> dict[str, Array]:
        """`count` is how many of the formulas are needed."""
        xp, rules, (position, first, active) = arrays.xp, self._program.rules, episodes.rows(chunk)
        lengths, terminated = episodes.lengths[chunk], episodes.terminated[chunk]
        shape, reader = (len(lengths), episodes.positions), self._vocabulary.predicates.for_arrays(arrays)
        labels, signals = reader.read(position, len(first), first, active, where, Consecutive(arrays), True)
        labels |= position.labels
        is_read, found = xp.reshape(active, shape), {}
        if rules:
            margins = [xp.reshape(margin_of(arrays, name, labels, signals), shape) for name in self._labels]
            if arrays is NUMPY and smooth is None:
                values = self._for(arrays, count, self._in_loops)(margins, lengths, episodes.positions)
            else:
                values = self._for(arrays, count, self._in_arrays)(margins, is_read, smooth)
            for i, rule in enumerate(rules):
                found[rule.name] = xp.where(terminated, values[i - len(rules)], values[i])
        if self._program.budgets or self._vocabulary.module.assumptions:
            if arrays.real is np.float32:
                labels |= self._in_64_bits(arrays, position, first, active, where)
            stacked = inputs.stacked([labels[name] for name in self._vocabulary.alphabet.labels], active.shape, arrays)
            broken = self._broken(arrays, xp.reshape(stacked, (*shape, stacked.shape[-1])), lengths, terminated, where)
            found |= self._of_budgets(arrays, stacked, broken, signals, is_read, lengths, where, smooth)
        return found

    def _in_64_bits(self, narrow: Any, position: Position, first: Array, active: Array, where: Where) -> Columns:
        """The labels as a monitor has them. In 32 bits a margin is off by a little, but a count by a whole one."""
        arrays = jax_arrays()
        with arrays.wide():
            reader = self._program.vocabulary.predicates.for_arrays(arrays)
            constant = narrow.jax.tree.map(lambda x: narrow.detached(x) if narrow.is_traced(x) else x, position)
            return reader.read(constant, len(first), first, active, where, Consecutive(arrays), True)[0]

    def _for(self, arrays: Arrays, count: int, build: Callable[[Arrays, int], Any]) -> Callable[..., Sequence[Array]]:
        key: Any = arrays, count, build.__name__
        return self._compiled.get(key) or self._compiled.setdefault(key, build(arrays, count))

    def _in_loops(self, _: Arrays, count: int) -> Callable[..., np.ndarray]:
        from masa_spec.robustness.row_loops import whole_episodes  # which loads numba

        layout = row_code.CodeLayout()
        code = row_code.RowCode(layout, lambda node: node.op is Op.LABEL)
        outputs = np.array([code.operand(formula) for formula in self._formulas[:count]])
        instructions = np.array(code.instructions)
        sources = {row: self._labels.index(node.value) for node, row in code.inputs.items()}

        def values(margins: list[np.ndarray], lengths: np.ndarray, positions: int) -> np.ndarray:
            cells = np.empty(layout.size + len(instructions) * len(lengths) * positions)
            cells[: layout.size], rows = 0, cells[layout.size :].reshape(len(instructions), len(lengths), positions)
            for row, source in sources.items():
                rows[row] = margins[source]
            results = np.empty((count, len(lengths)))
            whole_episodes(instructions, outputs, layout.size, positions, lengths, cells, results)
            return results

        return values

    def _in_arrays(self, arrays: Arrays, count: int) -> Callable[..., list[Array]]:
        xp = arrays.xp

        def values(margins: list[Array], is_read: Array, smooth: Any) -> list[Array]:
            is_read = xp.concat([is_read, xp.zeros_like(is_read[:, :1])], axis=-1)
            padded = (xp.where(is_read, xp.concat([row, row[:, :1]], axis=-1), 0.0) for row in margins)
            rows = dict(zip(self._labels, padded, strict=True)) or {"": arrays.cast(is_read, arrays.real)}
            return at_start(Lattice(xp, arrays.real, smooth), self._formulas[:count], rows, is_read)

        return arrays.compiled(values) if isinstance(arrays, Differentiable) else values

    def _broken(self, arrays: Arrays, labels: Array, lengths: Array, terminated: Array, where: Where) -> Columns:
        """Runs the monitors, which also check the assumptions."""
        names, violations = self._program.budgeted, partial(self._violations, where=where)
        if not names and not self._vocabulary.module.assumptions:
            return {}
        if isinstance(arrays, Differentiable):
            marks = arrays.on_host(violations, (len(names), *labels.shape[:2]), labels, lengths, terminated)
        else:
            marks = violations(labels, lengths, terminated)
        return {name: arrays.xp.reshape(marks[i], (-1,)) for i, name in enumerate(names)}

    def _of_budgets(
        self, arrays: Arrays, labels: Array, broken: Columns, signals: Columns, is_read: Array, lengths: Array,
        where: Where, smooth: Any,
    ) -> dict[str, Array]:  # fmt: skip
        xp, lattice, budgets, found = arrays.xp, Lattice(arrays.xp, arrays.real, smooth), self._program.budgets, {}
        if arrays not in self._amounts:
            self._amounts[arrays] = [budget.amounts(arrays) for budget in budgets]
        for budget, amounts_of in zip(budgets, self._amounts[arrays], strict=True):
            amounts = xp.where(
                xp.reshape(is_read, (-1,)), arrays.cast(amounts_of(labels, broken, signals), arrays.real), 0.0
            )
            arrays.refuse(xp.isnan(amounts), partial(_meets_nan, budget.name, where), amounts)
            values = budget.aggregate.at_each_position(arrays, xp.reshape(amounts, is_read.shape))
            values = arrays.divide(values, float(budget.aggregate.scale))
            if budget.aggregate.is_peak:
                value = lattice.left(lattice.greatest(xp.where(is_read, lattice.entered(values), -lattice.top)))
            else:
                value = arrays.pick(values, lengths - 1)
            found[budget.name] = xp.where(xp.isnan(value), -xp.inf, budget.limit - value)  # as `inf - inf` is over
        return found


def margin_of(arrays: Arrays, label: str, labels: Mapping[str, Array], signals: Columns) -> Array:
    if margin_signal(label) in signals:
        return signals[margin_signal(label)]
    return arrays.cast(arrays.xp.where(labels[label], math.inf, -math.inf), arrays.real)


def _is_positive(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and 0 < float(value) < math.inf


def _result_type(arrays: Arrays, readings: Position) -> Any:
    """torch's is that of its readings."""
    is_wide = any(getattr(leaf, "dtype", None) == arrays.real for leaf in inputs.leaves(readings))
    return arrays.real if is_wide else arrays.result


def _meets_nan(budget: str, where: Where, row: int, _: Any) -> LabelError:
    return LabelError(f"the cost of budget `{budget}` meets a NaN{where(row)}")
