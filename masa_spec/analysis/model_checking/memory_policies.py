"""Policies, as arrays or with a memory of their own, and the Markov chain that one leaves."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import block_array, csr_array

from masa_spec.analysis.model_checking.mdp import MDP, TINY
from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.objectives import Letters, distinct_letters, joined
from masa_spec.analysis.model_checking.product_model import ProductMDP, product
from masa_spec.analysis.model_checking.readings import Labelled
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.arrays import first_true
from masa_spec.spec import Spec

_MOST_IN_AN_ARRAY = 20_000_000


@dataclass(frozen=True, eq=False, repr=False)
class MemoryPolicy:
    """A policy from `solve`. Its memory starts at 0, and reading a letter takes it to `moves[memory, letter]`.

    `table[memory, state]` has each action's probability. If it may settle somewhere for good, it first does so with
    probability `settling[memory, state]`, and from then on takes the actions in `resting`.
    """

    spec: Spec
    labelled: Labelled
    letters: Letters
    moves: np.ndarray
    positions: np.ndarray  # of each memory; the last stands for all later ones too
    table: np.ndarray
    settling: np.ndarray | None = None
    resting: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"<policy with {len(self.moves):,} states of memory>"

    def as_array(self) -> np.ndarray | None:
        """By the automata's states that `attach` shows, and the position if it matters. None if that is not enough."""
        if self.settling is not None or any(rule.nested or not rule.has_automaton for rule in self.spec.rules):
            return None
        shape = self.positions.max() + 1, _count_states(self.spec)
        if math.prod(shape) * self.table[0].size > _MOST_IN_AN_ARRAY:
            return None
        model, bit = self.labelled.model, self.spec.vocabulary.alphabet.bit
        letters = distinct_letters(model.labels, model, bit, model.terminal, list(self.letters.signals[0]))
        own = self.moves[:, self.letters.of_state[letters.examples]]
        moves, (memories, *digits) = joined([own, *_public_moves(self.spec, letters)], letters)
        running = np.unique(moves[:, ~letters.terminal])
        memories, shown = memories[running], _public_states(self.spec, digits, len(moves))[running]
        chosen = np.zeros(shape, int)
        chosen[self.positions[memories], shown] = memories
        if (chosen[self.positions[memories], shown] != memories).any():
            return None
        return self.table[chosen] if len(chosen) > 1 else self.table[chosen[0]]


def clock(last: int, letters: Letters) -> np.ndarray:
    """The moves of an automaton whose state is the number of positions read, up to position `last`."""
    return np.minimum(np.arange(1, last + 3), last + 1).repeat(len(letters.codes)).reshape(last + 2, -1)


def under_policy(spec: Spec, labelled: Labelled, policy: Any, horizon: int | None) -> tuple[Model, np.ndarray]:
    """The chain that a policy leaves, and its state for each first state."""
    model = labelled.model
    if isinstance(policy, MemoryPolicy):
        if policy.labelled.source is not labelled.source or policy.spec.module is not spec.module:
            raise UsageError("this policy has a memory of its own, so it needs the Spec and the Model that were solved")
        memory = policy.letters.of_state, policy.moves, np.arange(len(policy.moves))
        return _chain(labelled, *memory, policy.table, policy.settling, policy.resting)
    table = _distributions(spec, labelled.source, np.asarray(policy), horizon)
    positions, states = table.shape[:2]
    labels = [label for rule in spec.rules for label in rule.labels] if states > 1 else []
    letters = distinct_letters(labels, model, spec.vocabulary.alphabet.bit, model.terminal)
    automata = [clock(positions - 1, letters)] if positions > 1 else [np.zeros((1, len(letters.codes)), int)]
    moves, (read, *digits) = joined(automata + (_public_moves(spec, letters) if states > 1 else []), letters)
    views = np.maximum(read - 1, 0) * states + _public_states(spec, digits, len(moves))
    return _chain(labelled, letters.of_state, moves, views, table.reshape(-1, *table.shape[2:]))


def _count_states(spec: Spec) -> int:
    return math.prod(rule.automaton.num_states for rule in spec.rules)


def _public_moves(spec: Spec, letters: Letters) -> list[np.ndarray]:
    return [rule.automaton.table(letters.codes).targets for rule in spec.rules]


def _public_states(spec: Spec, digits: list[np.ndarray], size: int) -> np.ndarray:
    """Mixed-radix with the first rule lowest, as `obs_type="discrete"` is."""
    states = np.zeros(size, int)
    for rule, digit in reversed(list(zip(spec.rules, digits, strict=False))):
        states = states * rule.automaton.num_states + digit
    return states


def _distributions(spec: Spec, model: Model, policy: np.ndarray, horizon: int | None) -> np.ndarray:
    """As float[positions, automaton states, S, A]. An axis that the policy lacks has one item."""
    size, actions, is_whole = model.num_states, model.num_actions, policy.dtype.kind in "iu"
    positions = states = 1
    if policy.shape not in ((size,), (size, actions)):
        states = _count_states(spec)
        is_timed = is_whole and horizon is not None and policy.shape == (horizon + 1, states, size)
        if is_timed or (policy.shape[1:] == (states, size, actions) and len(policy)):
            positions = len(policy)
        elif policy.shape not in [
            (*own, *last) for own in ((states, size), (states * size,)) for last in ((), (actions,))
        ]:
            raise UsageError(
                f"a policy is int[{size}] or float[{size}, {actions}] or, to see the automata's {states} states too, "
                f"int[{states}, {size}] or float[{states}, {size}, {actions}]; not {policy.dtype}{list(policy.shape)}"
            )
    count = positions * states * size
    if policy.size == count and is_whole and not (actions == 1 and policy.shape[-2:] == (size, 1) and policy.all()):
        policy = policy.ravel()
        if (at := first_true((policy < 0) | (policy >= actions))) is not None:
            raise UsageError(f"the policy takes action {policy[at]} in state {at % size}, and there are {actions}")
        return (policy[:, None] == np.arange(actions)).reshape(positions, states, size, actions)
    if policy.size != count * actions or policy.dtype.kind not in "biuf":
        raise UsageError(f"a policy is int[{size}] or float[{size}, {actions}], not {policy.dtype}{list(policy.shape)}")
    policy = policy.reshape(count, actions)
    totals = policy.sum(axis=1, dtype=float)
    if (at := first_true(~(np.abs(totals - 1) < 1e-5) | (policy < 0).any(axis=1))) is not None:
        raise UsageError(f"the policy for state {at % size} is {policy[at]}, which is not a distribution")
    return (policy / totals[:, None]).reshape(positions, states, size, actions)


def _chain(
    labelled: Labelled, letters: np.ndarray, moves: np.ndarray, views: np.ndarray, table: np.ndarray,
    settling: Any = None, resting: Any = None,
) -> tuple[Model, np.ndarray]:  # fmt: skip
    model, source, usable = labelled.model, labelled.source, table > 0
    for _, state, action in np.argwhere(usable & ~(source.available | source.terminal[:, None]))[:1]:
        raise UsageError(f"the policy takes action {action} in state {state}, where it is not available")
    if resting is not None:
        usable |= resting[..., None] == np.arange(model.num_actions)
    firsts = np.arange(source.num_states)
    pairs = product(model, letters, moves, moves[0, letters[firsts]], firsts, (usable, views))
    owners, states = pairs.mdp.owners, pairs.states
    where, actions = (views[pairs.memories][owners], labelled.origin(states)[owners]), model.actions[pairs.rows]
    ended = model.terminal[states][owners]
    weights = np.where(ended, 1.0, table[*where, actions])
    if settling is None:
        matrix, taken = _mixed(pairs, weights), [weights]
    else:  # a second copy of each state is for once it has settled
        settles, rests = np.where(ended, 0, settling[where]), np.where(ended, 1.0, actions == resting[where])
        blocks = [_mixed(pairs, own) for own in (weights * (1 - settles), rests * settles, rests)]
        matrix, taken = (
            block_array([blocks[:2], [None, blocks[2]]]).tocsr(),
            [weights * (1 - settles) + rests * settles, rests],
        )
    size, first_entry, targets = matrix.shape[0], matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32)
    rows = MDP(np.arange(size + 1, dtype=np.int32), first_entry, targets, np.maximum(matrix.data, TINY))
    initial = np.bincount(pairs.firsts, source.initial, size)
    chain = model.derived(rows, np.zeros(size, np.int32), np.tile(states, len(taken)), initial)
    if model.step_rewards is not None:
        earned = pairs.mdp.means(model.step_rewards[pairs.entries])
        rewards = np.concatenate([np.bincount(owners, own * earned) for own in taken])
        chain.step_rewards = np.repeat(rewards, np.diff(first_entry))
    return chain, pairs.firsts


def _mixed(pairs: ProductMDP, weights: np.ndarray) -> csr_array:
    """Each state's rows, added up with these weights."""
    mdp, weights = pairs.mdp, np.where(weights > 0, np.maximum(weights, TINY), 0)
    return csr_array((weights, np.arange(len(weights)), mdp.first_row)) @ mdp.matrix(mdp.size)
