"""Policy iteration with 200 digits, for small MDPs that last too many steps for floats."""

from decimal import Decimal, localcontext

import numpy as np

from masa_spec.analysis.model_checking.mdp import MDP

_DIGITS = 200
_MOST_WORK = 10_000_000  # multiplications

Row = dict[int, Decimal]


def solve_precisely(mdp: MDP, policy: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The best values and a policy for them, starting from `policy`; None if that takes too much work.

    `ends` are the values of winning and of losing.
    """
    work, policy = _MOST_WORK - 20 * len(mdp.targets), policy.copy()
    with localcontext(prec=_DIGITS):
        rows = [_row(mdp, row) for row in range(len(mdp.first_entry) - 1)] if work > 0 else []
        while work > 0:
            values, work = _evaluate([dict(rows[row]) for row in policy], ends, work - len(mdp.targets))
            improved = False
            for state in range(mdp.size if values else 0):
                options = range(mdp.first_row[state], mdp.first_row[state + 1])
                q_value, row = max((sum(p * values[t] for t, p in rows[row].items()), row) for row in options)
                if q_value > values[state] + abs(values[state]) * Decimal(10) ** (20 - _DIGITS):
                    policy[state], improved = row, True
            if values and not improved:
                return np.array(values, float), policy
    return None


def _row(mdp: MDP, row: int) -> Row:
    entries, probabilities = slice(mdp.first_entry[row], mdp.first_entry[row + 1]), Row()
    for target, p in zip(mdp.targets[entries].tolist(), mdp.probabilities[entries].tolist(), strict=True):
        probabilities[target] = probabilities.get(target, 0) + Decimal(p)
    return _normalised(probabilities)


def _normalised(row: Row) -> Row:
    total = sum(row.values())
    return {target: p / total for target, p in row.items()}


def _evaluate(chain: list[Row], ends: np.ndarray, work: int) -> tuple[list[Decimal], int]:
    """A chain's values by state elimination. Nothing is subtracted (Grassmann, Taksar and Heyman, 1985)."""
    sources: list[set[int]] = [set() for _ in range(len(chain) + 2)]
    for state, row in enumerate(chain):
        for target in row:
            sources[target].add(state)
    for state in range(len(chain)):
        chain[state].pop(state, None)
        row = chain[state] = _normalised(chain[state])
        for source in (source for source in sources[state] if source > state):
            through = chain[source].pop(state)
            for target, p in row.items():
                chain[source][target] = chain[source].get(target, 0) + through * p
                sources[target].add(source)
        if (work := work - len(row) * len(sources[state])) < 0:
            return [], work
    values = [Decimal(0)] * len(chain) + [Decimal(end) for end in ends.tolist()]
    for state in reversed(range(len(chain))):
        values[state] = sum((p * values[target] for target, p in chain[state].items()), Decimal(0))
    return values, work
