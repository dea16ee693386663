"""For every state, the chance of violating each property if a cautious policy takes over from there."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import block_array, csr_array

from masa_spec.analysis.model_checking.mdp import MDP, Graph, runs
from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.monitor_table import MonitorTable
from masa_spec.analysis.model_checking.pctl import WIDTH
from masa_spec.analysis.model_checking.product_model import check_size, product
from masa_spec.analysis.model_checking.progress import no_progress
from masa_spec.analysis.model_checking.topological import WIN, Objective, probabilities

_MOST_POLICIES = 30
_ROUNDING = 1e-8  # by which share a bound that can just be met may seem to be missed


class BackupPolicy(NamedTuple):
    """A cautious policy, which a `share` of the episodes count on.

    `risks[property, row, state]` are upper bounds, and `at_start` their means over the first states.
    """

    share: float
    risks: np.ndarray
    at_start: np.ndarray


def backup_policies(
    model: Model, outcomes: MonitorTable, letters: np.ndarray, allowed: np.ndarray
) -> list[BackupPolicy]:
    """Their mixture is within the `allowed` risks if any policy is."""
    if len(allowed) == 1:
        return [_backup_policy(model, outcomes, letters, _least_risks(model, outcomes, letters)[None])]
    check_size(len(outcomes.moves) * len(model.rows.targets), "transitions")
    violated = np.repeat(outcomes.violated, model.num_states, axis=0)
    pairs = product(model, letters, outcomes.moves, *np.divmod(np.arange(len(violated)), model.num_states))
    joint = model.relabelled({}, {}).derived(
        pairs.mdp, model.actions[pairs.rows], pairs.states, np.zeros(len(violated))
    )
    joint = _with_almost_sure_safe_actions(joint, violated @ (allowed == 0))
    found, shares, weights = list[BackupPolicy](), np.ones(1), np.sign(allowed)
    scale = np.where(allowed > 0, allowed, np.inf)
    # Column generation (Dantzig and Wolfe, 1960): mix the policies so far, and weigh the next by the dual prices.
    for _ in range(_MOST_POLICIES):
        policy = _best_policy(joint, violated @ _normalised(weights / scale))
        chain = _with_rows(joint, joint.actions == policy[joint.rows.owners])
        risks = np.array([_reaching(chain, column, minimise=False)[0] for column in violated.T])
        new = _backup_policy(model, outcomes, letters, risks.reshape(len(allowed), -1, model.num_states))
        if found and (weights / scale) @ new.at_start >= min((weights / scale) @ f.at_start for f in found) - 1e-6:
            break
        found.append(new)
        shares, weights = _mixture(np.array([f.at_start / scale for f in found]))
    return [f._replace(share=float(share)) for f, share in zip(found, shares / shares.sum(), strict=True) if share > 0]


def too_risky(mixture: list[BackupPolicy], allowed: np.ndarray) -> np.ndarray:
    return risks_at_start(mixture) > allowed * (1 + _ROUNDING)


def risks_at_start(mixture: list[BackupPolicy]) -> np.ndarray:
    return np.sum([backup.share * backup.at_start for backup in mixture], axis=0)


def _backup_policy(model: Model, outcomes: MonitorTable, letters: np.ndarray, risks: np.ndarray) -> BackupPolicy:
    return BackupPolicy(1.0, risks, risks[:, outcomes.moves[0, letters], np.arange(model.num_states)] @ model.initial)


def _least_risks(model: Model, outcomes: MonitorTable, letters: np.ndarray) -> np.ndarray:
    """The least risks of one property, which need no whole product."""
    table, violated = outcomes.violation_table(), outcomes.violated[:, 0]
    risks = np.repeat(np.c_[violated | ~outcomes.final].astype(float), model.num_states, axis=1)
    probabilities(model, Objective(table, letters, maximise=False), WIDTH, no_progress, uppers=risks)
    return risks


def _reaching(model: Model, goal: np.ndarray, minimise: bool) -> tuple[np.ndarray, np.ndarray]:
    """Upper bounds on the chance of reaching `goal`, and a policy that attains them."""
    uppers, policy = np.ones((1, model.num_states)), np.zeros((1, model.num_states), int)
    objective = Objective(np.array([[0, WIN]]), goal.astype(np.int32), not minimise)
    probabilities(model, objective, WIDTH, no_progress, policy, uppers)
    return np.where(goal, 1.0, uppers[0]), policy[0]


def _with_rows(model: Model, kept: np.ndarray) -> Model:
    rows = model.rows
    first_entry, entries = runs(rows.first_entry, np.flatnonzero(kept))
    first_row = np.append(0, kept.cumsum())[rows.first_row].astype(np.int32)
    fewer = MDP(first_row, first_entry, rows.targets[entries], rows.probabilities[entries])
    return model.derived(fewer, model.actions[kept], np.arange(model.num_states), model.initial)


def _with_almost_sure_safe_actions(joint: Model, bad: np.ndarray) -> Model:
    """Without the actions that risk a `bad` state where one need not."""
    can_be_safe, safe = Graph(joint.rows).avoiding(np.append(bad, [True, True]))
    return _with_rows(joint, safe | ~can_be_safe[joint.rows.owners])


def _best_policy(joint: Model, lost: np.ndarray) -> np.ndarray:
    """A policy for the least expected `lost` in the end. What a move adds is its probability of entering a sink."""
    size, rows = joint.num_states, joint.rows
    before = np.repeat(lost[rows.owners], np.diff(rows.first_entry))
    added = np.maximum(lost[rows.targets] - before, 0) / (1 - before)
    kept = rows._replace(probabilities=rows.probabilities * (1 - added)).matrix(size)
    matrix = block_array([[kept, csr_array(np.c_[rows.means(added)])], [None, csr_array([[1.0]])]]).tocsr()
    first_row = np.append(rows.first_row, rows.first_row[-1] + 1)
    sinking = MDP(first_row, matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
    model = joint.derived(sinking, np.pad(joint.actions, (0, 1)), np.pad(np.arange(size), (0, 1)), np.zeros(size + 1))
    return _reaching(model, np.arange(size + 1) == size, minimise=True)[1][:size]


def _mixture(used: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The shares of the policies that use the least of the scarcest allowance, and each allowance's price."""
    policies, properties = used.shape
    limits = np.column_stack([used.T, -np.ones(properties)])
    best = linprog([0] * policies + [1], limits, np.zeros(properties), [[1] * policies + [0]], [1])
    return best.x[:-1], -best.ineqlin.marginals


def _normalised(weights: np.ndarray) -> np.ndarray:
    """The weights, scaled to a total of a half. Each keeps a little, so that no property is neglected."""
    weights = weights + 1e-4 * weights.sum()
    return weights / (2 * weights.sum() or 1)
