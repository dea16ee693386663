"""Each real step, replayed from every state of the automata."""

import math
from itertools import product
from typing import Any, NamedTuple

import gymnasium as gym

from masa_spec.diagnostics import UsageError
from masa_spec.learning.arguments import monitored_in
from masa_spec.learning.lagrangian import Lagrangian
from masa_spec.learning.shaping import Shaping
from masa_spec.runtime.program import Program
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.table import PlaceKey
from masa_spec.wrappers.relay import Relay, relayed
from masa_spec.wrappers.single import MonitoredEnv, Step

MOST_STATES = 1000


class Transition(NamedTuple):
    obs: Any
    action: Any
    reward: float
    next_obs: Any
    terminated: bool
    cost: float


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
        self._between: list[Any] = []
        while env is not monitored:
            if not isinstance(env, Shaping | Lagrangian):
                raise UsageError(f"{type(env).__name__} cannot be replayed: put it around Counterfactuals instead")
            self._between.append(env)
            env = env.env
        if monitored.obs_type is None:
            raise UsageError("without an obs_type, the agent cannot tell the automaton's states apart: give attach one")
        spec, relay = monitored.masa_spec, Relay(monitored.env.observation_space)
        self._supplied: frozenset[str] = frozenset()
        self._twin = MonitoredEnv(relay, spec, self._labels, monitored.obs_type, **monitored.options.given)
        self._states = _states_of(spec.program)

    def step(self, action: Any) -> Step:
        monitored, twin = self._monitored, self._twin
        # Before the step, which may write over the observation.
        monitors = list(map(monitored.monitor.with_rules_at, self._states if monitored.latest else ()))
        observations = [twin.observe(monitored.latest[0], monitor) for monitor in monitors]
        *result, info = self.env.step(action)
        self._supplied = info["labels"].difference(monitored.masa_spec.program.module.definitions)
        transitions = []
        for obs, monitor in zip(observations, monitors, strict=True):
            if twin.resume(monitor):
                before = monitor.move
                next_obs, reward, terminated, _, own = relayed(twin, *monitored.latest).step(action)
                for layer in self._between:
                    reward += layer.bonus(before, monitor.move, terminated, info)
                transitions.append(Transition(obs, action, float(reward), next_obs, bool(terminated), own["cost"]))
        return *result, info | {"counterfactuals": transitions}  # type: ignore[return-value]

    def _labels(self, obs: Any) -> frozenset[str]:
        return self._supplied


def _states_of(program: Program) -> list[tuple[PlaceKey, ...]]:
    """Every combination of the rules' states, with the first rule's changing fastest."""
    if not program.shown_rules:
        raise UsageError("Counterfactuals needs a property with an automaton, and the spec has only budgets")
    if (count := math.prod(rule.canonical.size for rule in program.shown_rules)) > MOST_STATES:
        raise UsageError(
            f"the automata have {count:,} states together, too many to replay every step from (the limit is "
            f"{MOST_STATES:,}): attach fewer properties, or use shorter deadlines"
        )
    return [keys[::-1] for keys in product(*map(_places_of, reversed(program.shown_rules)))]


def _places_of(rule: RuleProperty) -> list[PlaceKey]:
    """A place in each state that a rule can be in once it has read something, in the order of their numbers."""
    canonical, workshop = rule.canonical, rule.workshop
    found: dict[int, PlaceKey] = {}
    with workshop.within_limits("the replay of", "attach its conjuncts as separate properties"):
        bdd, feasible = workshop.bench(workshop.order)
        conditions = canonical.machine.conditions(bdd, range(len(workshop.order)))
        waiting = [(0, (0,) * len(rule.parts))]
        for number, states in waiting:
            for condition in conditions[canonical.machine.roots[canonical.members[number]]].values():
                letter = sum(workshop.bits[level] for level in bdd.example(bdd.both(condition, feasible)))
                arrived, verdict, satisfied = rule.step(states, letter)
                if (target := canonical.number(arrived)) not in found:
                    found[target] = arrived, verdict, satisfied, False
                    waiting.append((target, arrived))
    return [found[number] for number in sorted(found)]
