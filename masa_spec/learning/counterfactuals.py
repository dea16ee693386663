"""Each real step, replayed from every state of the automata."""

from typing import Any, NamedTuple

import gymnasium as gym

from masa_spec.analysis.exploring import explore
from masa_spec.analysis.letters import LetterClasses
from masa_spec.automata.bdd import TooLarge
from masa_spec.diagnostics import UsageError
from masa_spec.learning.arguments import monitored_in
from masa_spec.learning.lagrangian import Lagrangian
from masa_spec.learning.shaping import Shaping
from masa_spec.recursion import room_to_recurse
from masa_spec.runtime.monitor import Monitor
from masa_spec.runtime.program import Program
from masa_spec.runtime.table import state_numbers
from masa_spec.spec import Spec
from masa_spec.wrappers.relay import Relay, relayed
from masa_spec.wrappers.single import MonitoredEnv, Step

MOST_STATES = 1000
_MOST_MOVES = 500_000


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
        starts = []
        # Before the step, which may write over the observation.
        for state in self._states if monitored.latest else ():
            monitor = monitored.monitor.with_rules_of(state)
            if (obs := twin.resume(monitor, monitored.latest[0])) is not None:
                starts.append((obs, monitor))
        *result, info = self.env.step(action)
        self._supplied = info["labels"].difference(monitored.masa_spec.program.module.definitions)
        transitions = []
        for obs, monitor in starts:
            before = monitor.move
            twin.resume(monitor, monitored.latest[0])
            next_obs, reward, terminated, _, own = relayed(twin, *monitored.latest).step(action)
            own |= {"penalties": info["penalties"]} if "penalties" in info else {}
            reward += sum([layer.bonus(before, monitor.move, terminated, own) for layer in self._between])
            transitions.append(Transition(obs, action, float(reward), next_obs, bool(terminated), own["cost"]))
        return *result, info | {"counterfactuals": transitions}  # type: ignore[return-value]

    def _labels(self, obs: Any) -> frozenset[str]:
        return self._supplied


def _states_of(program: Program) -> list[Monitor]:
    """A monitor of the rules in each combination of their states that an episode can reach."""
    if not program.shown_rules:
        raise UsageError("Counterfactuals needs a property with an automaton, and the spec has only budgets")
    rules = Spec(Program(program.vocabulary, program.compiled, [rule.name for rule in program.shown_rules]))
    found: list[Monitor] = []
    try:
        with room_to_recurse():
            label_sets = LetterClasses(rules.program).examples
        for expansion in explore(rules.monitor(), label_sets, _MOST_MOVES, key=_numbers):
            if len(found := found + expansion.found) > MOST_STATES:
                raise TooLarge
    except TooLarge:
        raise UsageError(
            f"the automata have too many states to replay every step from (the limit is {MOST_STATES:,} together): "
            "attach fewer properties, or use shorter deadlines"
        ) from None
    return sorted(found, key=lambda monitor: _numbers(monitor)[::-1])


def _numbers(monitor: Monitor) -> tuple[int, ...]:
    return tuple(state_numbers(monitor.move.places))
