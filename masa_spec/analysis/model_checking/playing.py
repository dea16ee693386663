"""Follows an attached environment through a model's states, to shield an agent or to play a policy."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.analysis.model_checking.memory_policies import MemoryPolicy
from masa_spec.analysis.model_checking.model import StateFn
from masa_spec.analysis.model_checking.objectives import Letters
from masa_spec.analysis.model_checking.readings import Labelled
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.missing import hidden_label, visible_name
from masa_spec.spec import Spec
from masa_spec.util.text import listed, shorten
from masa_spec.wrappers.single import MonitoredEnv, NoEpisodeError
from masa_spec.wrappers.stack import wrapper_chain


def wrong_model(problem: str) -> UsageError:
    return UsageError(f"the model is not of this environment, so it can promise nothing: {problem}")


class Locator:
    """Says where in the model the environment is, and checks that they agree on what `spec` reads."""

    def __init__(
        self, monitored: MonitoredEnv, spec: Spec, labelled: Labelled, letters: Letters, state_fn: StateFn | None
    ) -> None:
        self._monitored, self._labelled, self._letters = monitored, labelled, letters
        self._state_fn = labelled.source.state_fn if state_fn is None else state_fn
        if self._state_fn is not None and not callable(self._state_fn):
            raise UsageError(f"state_fn={state_fn!r} is not a function")
        if self._state_fn is None and not isinstance(shown := monitored.env.observation_space, gym.spaces.Discrete):
            raise wrong_model(
                f"its states are numbers, and the environment shows {shorten(str(shown))}: pass a `state_fn`"
            )
        module, bit = spec.module, spec.vocabulary.alphabet.bit
        hidden = [
            hidden_label(name) for name in spec.labels_read if name in module.definitions and name in module.missing
        ]
        self._bit, self._read = bit, sum(bit[name] for name in (*spec.labels_read, *hidden))

    def first(self) -> int:
        """The labelled model's state after a reset."""
        source, state = self._labelled.source, self.state(terminated=False)
        if not (0 <= state < source.num_states and source.initial[state]):
            raise wrong_model(f"the episode starts in state {state}, which the model's `initial` rules out")
        return self.matching(state, [state])

    def state(self, terminated: bool) -> int:
        """The state of the model as it was given."""
        if self._state_fn is None:
            return int(self._monitored.latest[0])
        state, known = self._state_fn(self._monitored.env), self._labelled.source.state_numbers
        if known is not None:
            if (state, terminated) not in known:
                raise wrong_model(f"exploring never came to the state {shorten(repr(state))}")
            return known[state, terminated]
        if not isinstance(state, numbers.Integral):
            raise UsageError(
                f"state_fn gave {shorten(repr(state))}, which is not the number of one of the model's states"
            )
        return int(state)

    def matching(self, state: int, copies: Sequence[int]) -> int:
        """The first of a state's `copies` that has the environment's labels and signals."""
        monitor, letters = self._monitored.monitor, self._letters
        for copy in copies:
            letter = letters.of_state.item(copy)
            differing, signals = (monitor.letter ^ letters.codes[letter]) & self._read, letters.signals[letter]
            if not differing and not (signals and self._differing(signals)):
                return copy
        names = [visible_name(name) for name in self._bit.column if differing & self._bit[name]] or self._differing(
            signals
        )
        raise LabelError(f"in state {state}, the environment and the model disagree on {listed(dict.fromkeys(names))}")

    def _differing(self, signals: dict[str, float]) -> list[str]:
        seen = self._monitored.monitor.signals or {}
        return [name for name, value in signals.items() if not math.isclose(seen[name], value, rel_tol=1e-12)]


class PolicyPlayer:
    """Call it once for each step. It reads the state and the labels from the environment, and so ignores `obs`."""

    def __init__(self, policy: MemoryPolicy, env: Any, state_fn: StateFn | None, horizon: int | None) -> None:
        found = [layer for layer in wrapper_chain(env) if isinstance(layer, MonitoredEnv)]
        if not isinstance(env, gym.Env) or len(found) != 1 or found[0].masa_spec.fingerprint != policy.spec.fingerprint:
            raise UsageError("a player needs one environment from `attach`, with the spec that was solved")
        if env.action_space != gym.spaces.Discrete(actions := policy.labelled.source.num_actions):
            raise wrong_model(f"it has {actions} actions, and the environment has {env.action_space}")
        self._policy, self._monitored, self._rng = policy, found[0], np.random.default_rng()
        self._horizon = math.inf if horizon is None else horizon
        self._locator = Locator(found[0], policy.spec, policy.labelled, policy.letters, state_fn)
        self._position, self._memory, self._state, self._has_settled = -1, 0, 0, False

    def __call__(self, obs: Any = None, rng: np.random.Generator | None = None) -> int:
        policy, monitor, rng = self._policy, self._monitored.monitor, rng or self._rng
        if monitor.position < 0 or monitor.ended:
            raise NoEpisodeError
        if monitor.position >= self._horizon:
            raise UsageError(
                f"the episode goes on past the {self._horizon} steps that were solved for: limit it to them"
            )
        if monitor.position == 0:
            self._memory, self._state, self._has_settled = 0, self._locator.first(), False
        elif monitor.position == self._position + 1:
            self._state = self._next_state()
        else:
            raise UsageError("a player follows the episode, so it must be called exactly once before each step")
        self._position, self._memory = (
            monitor.position,
            policy.moves[self._memory, policy.letters.of_state[self._state]],
        )
        where = self._memory, policy.labelled.origin(self._state)
        if policy.settling is not None and policy.resting is not None:
            self._has_settled = self._has_settled or rng.random() < policy.settling[where]
            if self._has_settled:
                return int(policy.resting[where])
        return int(rng.choice(policy.table.shape[2], p=policy.table[where]))

    def _next_state(self) -> int:
        labelled, state = self._policy.labelled, self._locator.state(terminated=False)
        rows = labelled.model.rows
        targets = rows.targets[slice(*rows.first_entry[rows.first_row[self._state : self._state + 2]])]
        if not len(copies := targets[labelled.origin(targets) == state]):
            raise wrong_model(
                f"a step led from state {labelled.origin(self._state)} to {state}, which the model rules out"
            )
        return self._locator.matching(state, copies.tolist())
