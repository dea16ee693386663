"""For every state, the chance of violating each property if a cautious policy takes over from there."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csr_array, diags_array, hstack, vstack

from masa_spec.analysis.model_checking.mdp import Graph
from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.monitor_table import MonitorTable
from masa_spec.analysis.model_checking.pctl import WIDTH
from masa_spec.analysis.model_checking.product_model import check_size, product_model
from masa_spec.analysis.model_checking.progress import no_progress
from masa_spec.analysis.model_checking.topological import WIN, Objective, probabilities
from masa_spec.diagnostics import UsageError

_MOST_POLICIES = 30
_ROUNDING = 1e-8  # by which share a bound that can just be met may seem to be missed


class NoSafePolicyError(UsageError):
    """No policy keeps the properties in this model."""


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
    check_size(model, len(outcomes.moves))
    columns = {str(i): np.repeat(column, model.num_states) for i, column in enumerate(outcomes.violated.T)}
    product, _ = product_model(model, outcomes.moves[:, letters], {})
    product = _with_almost_sure_safe_actions(product, columns, allowed == 0)
    found, shares, weights = list[BackupPolicy](), np.ones(1), np.sign(allowed)
    scale = np.where(allowed > 0, allowed, np.inf)
    # Column generation (Dantzig and Wolfe, 1960): mix the policies so far, and weigh the next by the dual prices.
    for _ in range(_MOST_POLICIES):
        policy = _best_policy(product, np.array([*columns.values()]).T @ _normalised(weights / scale))
        chain = product.induced_chain(policy, columns)
        risks = np.array([_reaching(chain, column, minimise=False)[0] for column in columns.values()])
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
    objective = Objective(np.array([[0, WIN]]), goal.astype(int), not minimise)
    probabilities(model, objective, WIDTH, no_progress, policy, uppers)
    return np.where(goal, 1.0, uppers[0]), np.maximum(policy[0], 0)


def _with_almost_sure_safe_actions(product: Model, columns: dict[str, np.ndarray], sure: np.ndarray) -> Model:
    """Each action that puts a `sure` property at risk, where one need not, acts as one that does not."""
    bad = np.any([column & keep for column, keep in zip(columns.values(), sure, strict=True)], axis=0)
    safe = Graph(product.rows).avoiding(np.append(bad, [True, True]))[1].reshape(product.num_states, -1)
    kept = safe | ~safe.any(axis=1, keepdims=True)
    taken = np.where(kept, np.arange(product.num_actions), np.c_[safe.argmax(axis=1)])
    rows = product.stacked()
    first = np.arange(product.num_states) * product.num_actions
    return Model([rows[first + actions] for actions in taken.T], {}, product.initial)


def _best_policy(product: Model, lost: np.ndarray) -> np.ndarray:
    """A policy for the least expected `lost` in the end. What a move adds is its probability of entering a sink."""
    size, matrices = product.num_states, []
    for matrix in map(product.matrix, range(product.num_actions)):
        sources = np.repeat(np.arange(size), np.diff(matrix.indptr))
        added = np.maximum(lost[matrix.indices] - lost[sources], 0) / (1 - lost[sources])
        kept = csr_array((matrix.data * (1 - added), matrix.indices, matrix.indptr), matrix.shape)
        falls = csr_array(np.c_[np.bincount(sources, matrix.data * added, size)])
        matrices.append(vstack([hstack([kept, falls]), diags_array([1.0], offsets=size, shape=(1, size + 1))]))
    return _reaching(Model(matrices, {}), np.arange(size + 1) == size, minimise=True)[1][:size]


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
