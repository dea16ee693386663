"""The greatest expected total of amounts that an MDP's rows carry, over endless time or a step at a time.

Each row has several amounts, and what is made greatest is their sum under some weights.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint32
from scipy.sparse import csc_array
from scipy.sparse.csgraph import connected_components

from masa_spec.analysis.model_checking.certified_bounds import factorised
from masa_spec.analysis.model_checking.mdp import MDP, Graph
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.jit import kernel

STAY = -1  # in place of a row: go on for ever by rows that carry nothing
TOLERANCE = 1e-12  # the share by which a row must be better, to be taken instead
_SWEEPS = 40  # between two factorisations


class EndlessGainError(UsageError):
    def __init__(self) -> None:
        super().__init__("a policy can go on gaining for ever in this model: give a `horizon`, or a `discount` under 1")


class Strategy(NamedTuple):
    """A row or `STAY` for each state, and the expected totals [state, amount] that follow."""

    rows: np.ndarray
    totals: np.ndarray


class PolicyIteration:
    """Policy iteration with Gauss-Seidel sweeps, over strategies that keep to `allowed` rows and have finite totals.

    With no discount such a strategy must in the end `STAY`, in an end component of `idle` rows, which carry nothing.
    That adds the state's `staying` amounts, and is ruled out where they are NaN. The `live` states have a strategy.
    """

    def __init__(
        self, mdp: MDP, amounts: np.ndarray, discount: float, allowed: np.ndarray, staying: np.ndarray
    ) -> None:
        self.mdp, self.amounts, self.discount, self.graph = mdp, amounts, discount, Graph(mdp)
        live, allowed = self.graph.avoiding(np.zeros(mdp.size + 2, bool), allowed)
        self.component, self.idle = np.arange(mdp.size + 2), np.zeros(len(allowed), bool)
        self.can_stay, self._staying = np.zeros(mdp.size + 2, bool), np.nan_to_num(staying)
        self._first_rows = np.full(mdp.size, STAY, np.int32)
        self._first_rows[self.graph.owners[allowed]] = np.flatnonzero(allowed)
        if discount == 1:
            may_stay = np.append(~np.isnan(staying).any(axis=1), [False, False])
            self.component, self.idle = self.graph.end_components(may_stay, allowed & ~amounts.any(axis=1))
            self.can_stay[self.graph.owners[self.idle]] = True
            while True:
                way = self.graph.reaching(self.can_stay, allowed)[1]
                if not (lost := live & ~self.can_stay & (way < 0))[:-2].any():
                    break
                live, allowed = self.graph.avoiding(~live | lost, allowed)
            self._first_rows = way[:-2]
        self.live, self.allowed = live[:-2], allowed
        self._order = np.flatnonzero(self.live).astype(np.uint32)

    def first(self) -> Strategy:
        return self._evaluated(self._first_rows)

    def improved(self, strategy: Strategy, weights: np.ndarray, rounds: int = 0) -> Strategy | None:
        """None if it is the best. The tolerance grows after many `rounds`, so that rounding cannot go on for ever."""
        rows, values, gains = strategy.rows.copy(), strategy.totals @ weights, self.amounts @ weights
        staying = np.where(self.can_stay[:-2], self._staying @ weights, -np.inf)
        tolerance, gains[~self.allowed] = TOLERANCE * 1.5 ** max(rounds - 50, 0), -np.inf
        floor = tolerance * abs(values[0])
        if not _sweep(tuple(self.mdp), gains, staying, self.discount, self._order, tolerance, floor, values, rows):
            return None
        if self.discount == 1:
            way = self.graph.reaching(np.append(rows == STAY, [False, False]), self.taken(rows))[1]
            if (stuck := (rows != STAY) & (way[:-2] < 0)).any():
                cycling = self.graph.end_components(np.append(stuck, [False, False]), self.taken(rows))[1]
                if (gains[cycling] > 0).any():
                    raise EndlessGainError
                rows[stuck] = strategy.rows[stuck]  # only rounding made them look better
        return None if (rows == strategy.rows).all() else self._evaluated(rows)

    def best(self, weights: np.ndarray) -> Strategy:
        strategy, rounds = self.first(), 0
        while better := self.improved(strategy, weights, rounds):
            strategy, rounds = better, rounds + 1
        return strategy

    def taken(self, rows: np.ndarray) -> np.ndarray:
        taken = np.zeros(len(self.allowed), bool)
        taken[rows[rows != STAY]] = True
        return taken

    def visits(self, rows: np.ndarray, start: np.ndarray) -> np.ndarray:
        """The expected, discounted number of visits to each state, until it stays."""
        return np.maximum(self._solved(rows, start, "N"), 0)

    def errors(self, strategy: Strategy) -> np.ndarray:
        """How far the totals may be out: what rounding and the tolerance leave at each step, added up."""
        rows, totals = strategy
        matrix, amounts = self.mdp.matrix(self.mdp.size)[rows] * self.discount, self.amounts[rows]
        share = self.mdp.rounding + TOLERANCE * (len(self.allowed) > self.mdp.size)
        slack = np.abs(amounts + matrix @ totals - totals) + share * (np.abs(amounts) + matrix @ np.abs(totals))
        return 2 * np.abs(self._solved(rows, slack * (rows != STAY)[:, None], "T"))

    def _evaluated(self, rows: np.ndarray) -> Strategy:
        return Strategy(
            rows, self._solved(rows, np.where((rows == STAY)[:, None], self._staying, self.amounts[rows]), "T")
        )

    def _solved(self, rows: np.ndarray, constants: np.ndarray, transposed: str) -> np.ndarray:
        system = csc_array(_transposed_system(tuple(self.mdp), rows, self.discount), (len(rows),) * 2)
        system.sum_duplicates()
        count, component = connected_components(system.T, connection="strong")
        try:
            if 2 * count < len(rows):
                return factorised(system).solve(constants, transposed)
            order = np.argsort(component, kind="stable")  # in which the system is nearly triangular
            solution = factorised(system[order][:, order], "NATURAL").solve(constants[order], transposed)
        except RuntimeError:
            raise UsageError("episodes of this model can last too long for floats: give a `horizon`") from None
        return solution[np.argsort(order)]


@kernel
def _transposed_system(mdp: Any, rows: Any, discount: float) -> tuple[Any, Any, Any]:
    """The identity less the discounted chain. The diagonal is added up, since subtracting would lose rare exits."""
    _, first_entry, targets, probabilities = mdp
    most = len(rows) + (first_entry[rows + 1] - first_entry[rows])[rows != STAY].sum()
    first, columns, numbers, count = np.zeros(len(rows) + 1, np.int32), np.empty(most, np.int32), np.empty(most), 0
    for state, row in enumerate(rows):
        diagonal = 1.0 if row == STAY else 1 - discount
        for entry in range(first_entry[row], first_entry[row + 1]) if row != STAY else range(first[0], first[0]):
            if targets[entry] != state:
                columns[count], numbers[count], count = targets[entry], -discount * probabilities[entry], count + 1
                diagonal += discount * probabilities[entry]
        columns[count], numbers[count], count = state, diagonal, count + 1
        first[state + 1] = count
    return numbers[:count], columns[:count], first


@kernel
def _sweep(
    mdp: Any, gains: Any, staying: Any, discount: float, order: Any, tolerance: float, floor: float, values: Any,
    rows: Any,
) -> bool:  # fmt: skip
    """Lifts the values of `rows`, and changes the rows that others beat. False if they were the best."""
    first_row, first_entry, targets, probabilities = mdp
    quiet = 0
    for sweep in range(_SWEEPS):
        quiet += 1
        for i in range(len(order)):
            state = order[uint32(i if sweep % 2 else len(order) - 1 - i)]
            best, best_row, present = staying[state], STAY, staying[state]
            for row in range(uint32(first_row[state]), uint32(first_row[state + uint32(1)])):
                later = 0.0
                for entry in range(uint32(first_entry[row]), uint32(first_entry[row + uint32(1)])):
                    later += probabilities[entry] * values[uint32(targets[entry])]
                q_value = gains[row] + discount * later
                present = q_value if row == rows[state] else present
                best, best_row = max(best, q_value), row if q_value > best else best_row
            if best > max(present, values[state]) + tolerance * abs(best) + floor:
                rows[state], present, quiet = best_row, best, 0
            values[state] = max(values[state], present)
        if quiet > min(sweep, 3):
            return sweep > 0
    return True


@kernel
def step_back(mdp: Any, amounts: Any, weights: Any, allowed: Any, states: Any, later: Any, values: Any) -> Any:
    """Sets the `values` of these states from those a step `later`, and gives their best rows."""
    first_row, first_entry, targets, probabilities = mdp
    rows = np.empty(len(states), np.int32)
    for i in range(len(states)):
        state = uint32(states[i])
        best, rows[i] = -np.inf, first_row[state]
        for row in range(uint32(first_row[state]), uint32(first_row[state + uint32(1)])):
            q_value = 0.0
            for k in range(len(weights)):
                q_value += weights[k] * amounts[row, k]
            for entry in range(uint32(first_entry[row]), uint32(first_entry[row + uint32(1)])):
                q_value += probabilities[entry] * later[uint32(targets[entry])]
            if q_value > best and allowed[row]:
                best, rows[i] = q_value, row
        values[state] = best
    return rows


@kernel
def step_on(mdp: Any, amounts: Any, rows: Any, chances: Any, states: Any, scratch: Any) -> tuple[Any, Any]:
    """The expected amounts of taking `rows` with these chances, and the chances of the next `states`.

    `scratch` has a 0 for every state, before and after.
    """
    _, first_entry, targets, probabilities = mdp
    expected = np.zeros(amounts.shape[1])
    for i in range(len(rows)):
        if chances[i] > 0:
            for k in range(len(expected)):
                expected[k] += chances[i] * amounts[rows[i], k]
            for entry in range(uint32(first_entry[rows[i]]), uint32(first_entry[rows[i] + 1])):
                scratch[uint32(targets[entry])] += chances[i] * probabilities[entry]
    later = scratch[states]
    scratch[states] = 0.0
    return expected, later


@kernel
def successors(mdp: Any, states: Any) -> Any:
    first_row, first_entry, targets, _ = mdp
    reached = np.zeros(len(first_row) - 1, np.bool_)
    for state in states:
        for entry in range(first_entry[first_row[state]], first_entry[first_row[state + 1]]):
            reached[targets[entry]] = True
    return np.flatnonzero(reached).astype(np.int32)
