"""Each real step, replayed from every state of the automata.

This is CRM: Toro Icarte et al., "Reward Machines: Exploiting Reward Function Structure in Reinforcement
Learning", 2022.
"""

import math
import warnings
from itertools import product
from typing import Any

import gymnasium as gym

from masa_spec.diagnostics import UsageError
from masa_spec.learning.lagrangian import Lagrangian
from masa_spec.learning.replays import Replays, Transition, Use
from masa_spec.learning.requirements import monitored_in
from masa_spec.learning.shaping import Shaping
from masa_spec.runtime.info import COST, LABELS
from masa_spec.runtime.rules import RuleState
from masa_spec.runtime.vocabulary import Labels
from masa_spec.spec import Spec
from masa_spec.wrappers.single import MonitoredEnv, Step, StubEnv, fed

MOST_STATES = 1000
_PATIENCE = 50  # steps
_UNREAD = (
    'nothing reads info["counterfactuals"], so Counterfactuals has no effect. With Stable-Baselines3, give an '
    "off-policy learner replay_buffer_class=masa_spec.learning.sb3.CounterfactualBuffer"
)


class Counterfactuals(gym.Wrapper, gym.utils.RecordConstructorArgs):
    """Puts a `Transition` for every automaton state, the real one too, in each step's `info["counterfactuals"]`.

    The environment does not depend on the automata, so each is as good as a real step to an off-policy learner.
    """

    keeps_dynamics = True

    def __init__(self, env: gym.Env) -> None:
        self._monitored = monitored = monitored_in(env, "Counterfactuals", changes_rewards=True)
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self.replays = True  # for the checks of wrappers that go around this one
        self._shapings, self._lagrangians = list[Shaping](), list[Lagrangian]()
        while env is not monitored:
            if isinstance(env, Shaping):
                self._shapings.append(env)
            elif isinstance(env, Lagrangian):
                self._lagrangians.append(env)
            else:
                raise UsageError(f"{type(env).__name__} cannot be replayed: put it around Counterfactuals instead")
            env = env.env
        monitored.masa_spec.require_automata()
        if monitored.obs_type is None:
            raise UsageError("without an obs_type, the agent cannot tell the automaton's states apart: give attach one")
        spec, stub = monitored.masa_spec, StubEnv(monitored.env.observation_space)
        self._supplied: Labels = frozenset()
        self._twin = MonitoredEnv(stub, spec, self._labels, monitored.obs_type, **monitored.options.given)
        self._states, self._rules = _states_of(spec), spec.rules
        numbers = (
            tuple(r.minimal.number(own.states) for r, own in zip(spec.rules, keys, strict=True))
            for keys in self._states
        )
        self._use = Use()
        self._places = {own: place for place, own in enumerate(numbers)}

    def step(self, action: Any) -> Step:
        monitored, twin = self._monitored, self._twin
        # Before the step, which may write over the observation.
        monitors = list(map(monitored.monitor.with_rules_at, self._states if monitored.latest else ()))
        place = 0
        if monitors:  # the real state has what its number does not show, such as what termination would owe
            real = monitored.monitor
            place = self._places.get(tuple(real.state_numbers()), len(monitors))
            monitors[place : place + 1] = [real.with_rules_at([real.state_of(rule.name) for rule in self._rules])]
        observations = [twin.observe(monitored.latest[0], monitor) for monitor in monitors]
        seen, paid, ended, truncated, info = self.env.step(action)
        self._supplied = info[LABELS].difference(monitored.masa_spec.module.definitions)
        if monitored.supplied_signals:
            self._supplied = dict.fromkeys(self._supplied, True) | monitored.supplied_signals
        transitions = Replays()
        transitions.real = Transition(observations[place], action, float(paid), seen, ended, info[COST])
        transitions.use = self._use
        if self._use.copies >= _PATIENCE and not self._use.is_read:
            self._use.copies = -math.inf  # once is enough
            warnings.warn(_UNREAD, RuntimeWarning, stacklevel=2)
        for obs, monitor in zip(observations, monitors, strict=True):
            if twin.resume(monitor):
                potentials = [shaping.potential_of(monitor) for shaping in self._shapings]
                next_obs, reward, terminated, _, own = fed(twin, *monitored.latest).step(action)
                for shaping, before in zip(self._shapings, potentials, strict=True):
                    reward += shaping.bonus(before, monitor, terminated)
                for lagrangian in self._lagrangians:
                    reward -= lagrangian.penalty(monitor.costs, info)
                transitions.append(Transition(obs, action, float(reward), next_obs, bool(terminated), own[COST]))
        return seen, paid, ended, truncated, info | {"counterfactuals": transitions}

    def _labels(self, obs: Any) -> Labels:
        return self._supplied


def _states_of(spec: Spec) -> list[tuple[RuleState, ...]]:
    """Every combination of the rules' states, with the first rule's changing fastest."""
    if not spec.rules:
        raise UsageError("Counterfactuals needs a property with an automaton, and the spec has only budgets")
    if (count := math.prod(rule.automaton.num_states for rule in spec.rules)) > MOST_STATES:
        raise UsageError(
            f"the automata have {count:,} states together, too many to replay every step from (the limit is "
            f"{MOST_STATES:,}): attach fewer properties, or use shorter deadlines"
        )
    return [keys[::-1] for keys in product(*(rule.representatives() for rule in reversed(spec.rules)))]
