"""Keeps an agent from actions that would break the spec, given a model of the environment.

Each property has an allowance: the risk that the rest of the episode may still take. An action is allowed if its risk,
with a cautious policy after it, is within every allowance. What is spare is then shared among the states that the
action may lead to, so that the expected allowance never grows. A violated property has an allowance of 1, so the chance
of a violation is at most the first allowance, whatever the agent does. This is probabilistic shielding: Hamel-De le
Court, Belardinelli and Goodall, "Probabilistic shielding for safe reinforcement learning", 2025.
"""

from itertools import takewhile
from operator import le
from typing import Any

import gymnasium as gym
import numpy as np

from masa_spec.analysis.model_checking.model import Model
from masa_spec.analysis.model_checking.objectives import distinct_letters, model_labels, never_shown
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.ir.missing import hidden_label, visible_name
from masa_spec.learning import requirements
from masa_spec.learning.risks import NoSafePolicyError, backup_policies, risks_at_start, too_risky
from masa_spec.learning.shield_automaton import shield_automaton
from masa_spec.runtime.info import Info
from masa_spec.util.text import listed
from masa_spec.wrappers.options import Names
from masa_spec.wrappers.single import NoEpisodeError, Step
from masa_spec.wrappers.stack import time_limits, wrapper_chain

_CACHED = 100_000  # states


class Shield(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Replaces an unsafe action by the safest or, without `replace`, refuses it. `names` are the properties it keeps.

    The inner observation is the model's state. With no `model`, it is read from the environment's table `P`.
    """

    def __init__(
        self, env: gym.Env, model: Model | None = None, *, properties: Names | None = None, replace: bool = True
    ) -> None:
        self._monitored = monitored = requirements.monitored_in(env, "Shield")
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, model=model, properties=properties, replace=replace
        )
        gym.Wrapper.__init__(self, env)
        self.model, self.replace = _fitting(model, env, monitored), replace
        kept = requirements.kept_by_shield(monitored.masa_spec, properties)
        self.names = tuple(prop.name for prop in kept)
        requirements.check_not_cut_short(kept, monitored.masa_spec, monitored.options)
        spec, vocabulary = monitored.masa_spec.select(*self.names), monitored.masa_spec.vocabulary
        tied = (name for constraint in vocabulary.alphabet.constraints for name in constraint.labels)
        read, bit = list(dict.fromkeys([*spec.labels_read, *tied])), vocabulary.alphabet.bit
        columns = model_labels(spec, self.model)
        for prop in spec.running:
            if problem := never_shown(prop.labels, columns, self.model):
                raise UsageError(
                    f"the shield cannot keep `{prop.name}`, since in its model {problem}: give it a Model in which "
                    "that happens in a state, or leave the property out of `properties`"
                )
        letters = distinct_letters(read, columns, bit, self.model.terminal)
        self._letters, self._codes = letters.of_state, letters.codes
        hidden = [
            hidden_label(name)
            for name in spec.labels_read
            if name in spec.module.definitions and name in spec.module.missing
        ]
        self._read = sum(bit[name] for name in (*spec.labels_read, *hidden))
        self._outcomes = shield_automaton(spec, letters, min(time_limits(env), default=None))
        self._allowed = np.array([requirements.allowed_risk(prop) for prop in kept])
        self._backups = backup_policies(self.model, self._outcomes, self._letters, self._allowed)
        if too_risky(self._backups, self._allowed).any():
            raise NoSafePolicyError(requirements.why_impossible(kept, risks_at_start(self._backups), self._allowed))
        self._spare = list(map(_spare, self._allowed.tolist(), risks_at_start(self._backups).tolist()))
        self._known: dict[tuple[int, int, int], tuple[list[list[float]], list[set[int]]]] = {}
        self._rng = np.random.default_rng()
        self._mask: list[bool] | None = None

    @property
    def allowances(self) -> dict[str, float]:
        """The chance of violating each property that the rest of the episode may still take."""
        if self._mask is None:
            raise NoEpisodeError
        return dict(zip(self.names, self._allowances, strict=True))

    def action_masks(self) -> np.ndarray:
        """Whether each action is allowed now. One always is."""
        if self._mask is None:
            raise NoEpisodeError
        return np.array(self._mask)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        self._mask = None
        obs, info = self.env.reset(seed=seed, options=options)
        if seed is not None:
            self._rng = np.random.default_rng([seed, 1])  # not the environment's, whose draws must stay as they are
        shares = [backup.share for backup in self._backups]
        self._backup, self._row = int(self._rng.choice(len(shares), p=shares)) if shares[1:] else 0, 0
        state = int(self._monitored.latest[0])
        if not (0 <= state < self.model.num_states and self.model.initial[state]):
            raise _wrong_model(f"the episode starts in state {state}, which the model's `initial` rules out")
        self._arrive(state, self._spare)
        return obs, info | {"action_mask": self.action_masks()}

    def step(self, action: Any) -> Step:
        if (mask := self._mask) is None:
            raise NoEpisodeError
        if getattr(action, "ndim", 0) or action not in range(len(mask)):
            raise UsageError(f"action={action!r} is not one of the model's {len(mask)} actions")
        if replaced := not mask[action := int(action)]:
            if not self.replace:
                raise UsageError(f"action {action} is unsafe in state {self._state}: choose by `action_masks()`")
            action = self._safest()
        self._mask = None
        position = self._monitored.monitor.position
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._monitored.monitor.position != position + 1:
            raise UsageError("a wrapper inside Shield took several steps for one action: put it around Shield")
        if (state := int(self._monitored.latest[0])) not in self._successors[action]:
            raise _wrong_model(f"action {action} led from state {self._state} to {state}, which the model rules out")
        self._arrive(state, list(map(_spare, self._allowances, self._risks[action])))
        if terminated or truncated:
            self._check_ending()
        added = {"action_mask": self.action_masks(), "shield_action": action, "shield_replaced": replaced}
        return obs, reward, terminated, truncated, info | added

    def _arrive(self, state: int, spare: list[float]) -> None:
        letter = self._letters.item(state)
        if differing := (self._monitored.monitor.letter ^ self._codes[letter]) & self._read:
            bit = self._monitored.masa_spec.vocabulary.alphabet.bit
            names = listed(dict.fromkeys(visible_name(name) for name in bit.column if differing & bit[name]))
            raise LabelError(f"in state {state}, the environment and the shield's model disagree on {names}")
        self._state, self._row = state, self._outcomes.moves.item(self._row, letter)
        least = self._backups[self._backup].risks[:, self._row, state].tolist()
        self._allowances = allowances = [risk + (1 - risk) * share for risk, share in zip(least, spare, strict=True)]
        self._risks, self._successors = self._known.get((self._backup, self._row, state)) or self._look_ahead()
        self._mask = [all(map(le, risks, allowances)) for risks in self._risks]
        if not any(self._mask):  # by rounding alone
            self._mask[self._safest()] = True

    def _safest(self) -> int:
        """The action that keeps furthest within its tightest allowance."""
        shares = np.array(self._risks) / [allowance or 1e-300 for allowance in self._allowances]
        used = np.sort(shares)[:, ::-1].tolist()
        return used.index(min(used))

    def _look_ahead(self) -> tuple[list[list[float]], list[set[int]]]:
        """For each action, its risks and the states that it may lead to."""
        rows, actions = self.model.rows, self.model.num_actions
        bounds = rows.first_entry[self._state * actions : (self._state + 1) * actions + 1]
        entries, starts = slice(bounds[0], bounds[-1]), bounds[:-1] - bounds[0]
        targets, probabilities = rows.targets[entries], rows.probabilities[entries]
        later = self._outcomes.moves[self._row, self._letters[targets]]
        arrivals = self._backups[self._backup].risks[:, later, targets]
        risks = np.minimum(np.add.reduceat(arrivals * probabilities, starts, axis=1).T, 1.0)
        if len(self._known) > _CACHED:
            self._known.clear()
        found = risks.tolist(), [set(own.tolist()) for own in np.split(targets, starts[1:])]
        self._known[self._backup, self._row, self._state] = found
        return found

    def _check_ending(self) -> None:
        monitor = self._monitored.monitor
        for name, allowance in zip(self.names, self._allowances, strict=True):
            if name in monitor.violated_at and allowance < 1:
                raise _wrong_model(
                    f"the episode's end at step {monitor.position} failed `{name}`, and is neither one of the model's "
                    "`terminal` states nor a TimeLimit"
                )


def _spare(allowance: float, risk: float) -> float:
    """The share of the chance of success that may be given up."""
    return max(allowance - risk, 0.0) / (1 - risk) if risk < 1 else 1.0


def _fitting(model: Any, env: gym.Env, monitored: Any) -> Model:
    model = Model.from_env(monitored.env, monitored.label_fn) if model is None else model
    if not isinstance(model, Model):
        raise UsageError(f"model is a {type(model).__name__}: make one with Model(...) or Model.from_env(...)")
    for layer in takewhile(lambda layer: layer is not monitored, wrapper_chain(env)):
        if isinstance(layer, gym.ActionWrapper):
            raise UsageError(f"{type(layer).__name__} would change an action once it is checked: put it around Shield")
    states, actions = monitored.env.observation_space, env.action_space
    if not isinstance(states, gym.spaces.Discrete) or actions != gym.spaces.Discrete(model.num_actions):
        raise _wrong_model(f"it has {model.num_actions} actions, and the environment has {actions} and shows {states}")
    return model


def _wrong_model(problem: str) -> UsageError:
    return UsageError(f"the shield's model is not of this environment, so it can promise nothing: {problem}")
