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

from masa_spec.analysis.model_checking.model import Model, StateFn, checked_model
from masa_spec.analysis.model_checking.objectives import monitored_letters
from masa_spec.analysis.model_checking.playing import Locator, wrong_model
from masa_spec.analysis.model_checking.readings import labelled
from masa_spec.diagnostics import NoSafePolicyError, UsageError
from masa_spec.learning import requirements
from masa_spec.learning.risks import backup_policies, risks_at_start, too_risky
from masa_spec.learning.shield_automaton import shield_automaton
from masa_spec.runtime.info import Info
from masa_spec.wrappers.options import Names
from masa_spec.wrappers.single import NoEpisodeError, Step
from masa_spec.wrappers.stack import time_limits, wrapper_chain

_CACHED = 100_000  # states

# For each action, its risks, which are infinite if it is not available; and the copies of each state that it may enter.
_Prospects = tuple[list[list[float]], list[dict[int, list[int]]]]


class Shield(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Replaces an unsafe action by the safest or, without `replace`, refuses it. `names` are the properties it keeps.

    The model's state is `state_fn(env)`, or else the inner observation. With no `model`, that is read from the
    environment's table.
    """

    def __init__(
        self, env: gym.Env, model: Model | None = None, *, state_fn: StateFn | None = None,
        properties: Names | None = None, replace: bool = True,
    ) -> None:  # fmt: skip
        self._monitored = monitored = requirements.monitored_in(env, "Shield")
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, model=model, state_fn=state_fn, properties=properties, replace=replace
        )
        gym.Wrapper.__init__(self, env)
        self.model, self.replace = _fitting(model, env, monitored), replace
        kept = requirements.kept_by_shield(monitored.masa_spec, properties)
        self.names = tuple(prop.name for prop in kept)
        requirements.check_not_cut_short(kept, monitored.masa_spec, monitored.options)
        spec = monitored.masa_spec.select(*self.names)
        self._labelled = labelled(spec, self.model)
        for prop in spec.running:
            if problem := self._labelled.never_shown(prop.labels, prop.signals):
                raise UsageError(
                    f"the shield cannot keep `{prop.name}`, since in its model {problem}: give it a Model in which "
                    "that happens in a state, or leave the property out of `properties`"
                )
        letters = monitored_letters(spec, self._labelled.model)
        self._letters, self._locator = letters.of_state, Locator(monitored, spec, self._labelled, letters, state_fn)
        self._outcomes = shield_automaton(spec, letters, min(time_limits(env), default=None))
        self._allowed = np.array([requirements.allowed_risk(prop) for prop in kept])
        self._backups = backup_policies(self._labelled.model, self._outcomes, self._letters, self._allowed)
        if too_risky(self._backups, self._allowed).any():
            raise NoSafePolicyError(requirements.why_impossible(kept, risks_at_start(self._backups), self._allowed))
        self._spare = list(map(_spare, self._allowed.tolist(), risks_at_start(self._backups).tolist()))
        self._known: dict[tuple[int, int, int], _Prospects] = {}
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
        self._arrive(self._locator.first(), self._spare)
        return obs, info | {"action_mask": self.action_masks()}

    def step(self, action: Any) -> Step:
        if (mask := self._mask) is None:
            raise NoEpisodeError
        if getattr(action, "ndim", 0) or action not in range(len(mask)):
            raise UsageError(f"action={action!r} is not one of the model's {len(mask)} actions")
        if replaced := not mask[action := int(action)]:
            if not self.replace:
                state = self._labelled.origin(self._state)
                raise UsageError(f"action {action} is unsafe in state {state}: choose by `action_masks()`")
            action = self._safest()
        self._mask = None
        position = self._monitored.monitor.position
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._monitored.monitor.position != position + 1:
            raise UsageError("a wrapper inside Shield took several steps for one action: put it around Shield")
        if (state := self._locator.state(bool(terminated))) not in self._successors[action]:
            before = self._labelled.origin(self._state)
            raise wrong_model(f"action {action} led from state {before} to {state}, which the model rules out")
        state = self._locator.matching(state, self._successors[action][state])
        self._arrive(state, list(map(_spare, self._allowances, self._risks[action])))
        if terminated or truncated:
            self._check_ending()
        added = {"action_mask": self.action_masks(), "shield_action": action, "shield_replaced": replaced}
        return obs, reward, terminated, truncated, info | added

    def _arrive(self, state: int, spare: list[float]) -> None:
        self._state, self._row = state, self._outcomes.moves.item(self._row, self._letters.item(state))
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

    def _look_ahead(self) -> _Prospects:
        model = self._labelled.model
        rows, (first, last) = model.rows, model.rows.first_row[self._state : self._state + 2]
        bounds, actions = rows.first_entry[first : last + 1], model.actions[first:last]
        entries, starts = slice(bounds[0], bounds[-1]), bounds[:-1] - bounds[0]
        targets, probabilities = rows.targets[entries], rows.probabilities[entries]
        later = self._outcomes.moves[self._row, self._letters[targets]]
        arrivals = self._backups[self._backup].risks[:, later, targets]
        risks = np.full((model.num_actions, len(self.names)), np.inf)
        risks[actions] = np.minimum(np.add.reduceat(arrivals * probabilities, starts, axis=1).T, 1.0)
        successors: list[dict[int, list[int]]] = [{} for _ in risks]
        for action, own in zip(actions, np.split(targets, starts[1:]), strict=True):
            for state, copy in zip(self._labelled.origin(own).tolist(), own.tolist(), strict=True):
                successors[action].setdefault(state, []).append(copy)
        if len(self._known) > _CACHED:
            self._known.clear()
        found = self._known[self._backup, self._row, self._state] = risks.tolist(), successors
        return found

    def _check_ending(self) -> None:
        monitor = self._monitored.monitor
        for name, allowance in zip(self.names, self._allowances, strict=True):
            if name in monitor.violated_at and allowance < 1:
                raise wrong_model(
                    f"the episode's end at step {monitor.position} failed `{name}`, and is neither one of the model's "
                    "`terminal` states nor a TimeLimit"
                )


def _spare(allowance: float, risk: float) -> float:
    """The share of the chance of success that may be given up."""
    return max(allowance - risk, 0.0) / (1 - risk) if risk < 1 else 1.0


def _fitting(model: Any, env: gym.Env, monitored: Any) -> Model:
    model = Model.from_env(monitored.env, monitored.label_fn) if model is None else checked_model(model)
    for layer in takewhile(lambda layer: layer is not monitored, wrapper_chain(env)):
        if isinstance(layer, gym.ActionWrapper):
            raise UsageError(f"{type(layer).__name__} would change an action once it is checked: put it around Shield")
    if env.action_space != gym.spaces.Discrete(model.num_actions):
        raise wrong_model(f"it has {model.num_actions} actions, and the environment has {env.action_space}")
    return model
