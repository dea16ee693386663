"""`falsify`: searches an environment for a violation, by Go-Explore (Ecoffet et al., "First return, then explore")."""

import random
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, product
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from masa_spec.analysis.explaining import explain_recording
from masa_spec.analysis.timeline import Timeline
from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.robustness.online_code import OnlineCode
from masa_spec.runtime.info import EPISODE_SPEC, LABELS
from masa_spec.runtime.labelling import LabelFn
from masa_spec.runtime.scalar.episodes import Recording
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.testing.optimising import can_optimise, minimise_margin
from masa_spec.testing.shrinking import shrunk
from masa_spec.wrappers.making import check_max_steps, make_single
from masa_spec.wrappers.single import MonitoredEnv
from masa_spec.wrappers.stack import time_limits

_FAR = 1e6
_PIECES = (4, 8, 16, 32)


@dataclass(frozen=True)
class Counterexample:
    """After `env.reset(seed=seed)`, the `actions` violate the properties `violated`. `trace` has the labels.

    If `cut`, they do so only because the episode ends there, at `max_steps`. `explain()` says why.
    """

    seed: int
    actions: list[Any]
    violated: tuple[str, ...]
    trace: list[frozenset[str]]
    cut: bool = False
    terminated: bool = False
    _read: tuple[Spec, Recording] | None = field(default=None, repr=False, compare=False)

    def explain(self) -> Timeline:
        """Unlike `ms.explain` of the `trace`, it knows the signals and the missing readings."""
        assert self._read is not None
        return explain_recording(*self._read)


class _SearchOver(Exception):
    """Stops the optimiser."""


class _Start(NamedTuple):
    seed: int
    actions: list[Any]
    distance: float


def falsify(
    env: str | gym.Env | Callable[[], gym.Env],
    spec: SpecLike,
    label_fn: LabelFn | None = None,
    max_steps: int | None = None,
    effort: int = 200_000,
    seed: int = 0,
) -> Counterexample | None:
    """A shrunk violation within `max_steps` steps, or None if `effort` steps in all find none, which proves nothing.

    `max_steps` is a time limit, by default the environment's own or 200. A violation that needs no cut comes first.

    The search keeps a short way to each situation that it has seen, and goes on from those that are nearest to a
    violation, or least tried. Where actions are continuous and a property has a margin, an optimiser also drives that
    down. The environment must repeat itself, given its seed and the actions.
    """
    if not (effort >= 1 and (max_steps is None or max_steps >= 1)):
        raise UsageError(f"max_steps={max_steps} and effort={effort} must be at least 1")
    spec = as_spec(spec)
    if len(spec.expectations) == len(spec.names):
        raise UsageError("no one episode can violate this spec: `evaluate` decides a bound on an expectation")
    # With `max_steps`, an id's own time limit gives way to it.
    made = env if isinstance(env, gym.Env) else make_single(env, max_episode_steps=max_steps and -1)
    check_max_steps(made, max_steps)
    search = _Search(MonitoredEnv(made, spec, label_fn), max_steps or min(time_limits(made), default=200), seed)
    try:
        return search.run(effort)
    finally:
        if made is not env:
            made.close()


class _Search:
    def __init__(self, env: MonitoredEnv, max_steps: int, seed: int) -> None:
        self.env, self.max_steps, self.rng, self.steps = env, max_steps, random.Random(seed), 0
        env.action_space.seed(seed)
        env.abandonment.is_due = False  # the search drops episodes on purpose
        self.spec, self.space = env.masa_spec, env.action_space
        self.found: tuple[int, list[Any]] | None = None
        self.distances = {rule.name: rule.distance_to_violation() for rule in self.spec.all_rules}
        self.known: dict[Hashable, _Start] = {}
        self.situations: list[Hashable] = []
        self.tried: dict[Hashable, int] = {}
        self.nearest: Hashable = None
        self.seen: set[str] = set()
        self.fails_if_cut: tuple[int, list[Any]] | None = None

    def run(self, effort: int) -> Counterexample | None:
        if can_optimise(self.space) and self.spec.reported_code is not None:
            self._wander(effort // 10)  # which finds what is easy sooner
            self._optimise(effort * 7 // 10, self.spec.reported_code)
        self._wander(effort)
        if self.found is not None:
            return self._shrink(*self.found, cut=False)
        if typo := self.spec.vocabulary.spelling.doubt(self.spec.labels_read, self.seen):
            raise LabelError(typo)
        return self.fails_if_cut and self._shrink(*self.fails_if_cut, cut=True)

    def _wander(self, effort: int) -> None:
        while self.found is None and self.steps < effort:
            start = self._pick()
            if (actions := self._explore(start)) is not None:
                self.found = start.seed, actions

    def _optimise(self, effort: int, code: OnlineCode) -> None:
        """One property at a time, since a small margin that nothing moves would hide the others'."""
        self.env.keep_margins(code, self.spec.vocabulary.with_margins)
        names = [name for name in code.program.names if name not in self.spec.expectations]
        with suppress(_SearchOver):
            for pieces, name in cycle(product(_PIECES, names)):
                seed = self.rng.randrange(2**31)
                play = partial(self._margin_of, name, seed, effort)
                minimise_margin(play, self.space, self.max_steps, min(pieces, self.max_steps), seed)

    def _margin_of(self, name: str, seed: int, effort: int, actions: list[Any]) -> float:
        if self.found is not None or self.steps >= effort:
            raise _SearchOver
        monitor, info = self.env.monitor, self.env.reset(seed=seed)[1]
        while not monitor.violated and EPISODE_SPEC not in info and monitor.position < len(actions):
            info = self.env.step(actions[monitor.position])[4]
            self.seen |= info[LABELS]
        self.steps += monitor.position + 1
        if monitor.violated:
            self.found = seed, actions[: monitor.position]
        elif self.fails_if_cut is None and self._cut(info):
            self.fails_if_cut = seed, actions
        return monitor[name].robustness

    def _pick(self) -> _Start:
        if not self.known or self.rng.random() < 0.1:
            return _Start(self.rng.randrange(2**31), [], _FAR)
        entrants = self.rng.choices(self.situations, k=8) + self.situations[-2:] + [self.nearest]
        if self.rng.random() < 0.5:
            chosen = min(entrants, key=lambda situation: self.known[situation].distance + self.tried[situation] / 20)
        else:
            chosen = min(entrants, key=self.tried.__getitem__)
        self.tried[chosen] += 1
        return self.known[chosen]

    def _explore(self, start: _Start) -> list[Any] | None:
        """Goes on from `start` at random, and gives the actions if they violate."""
        (obs, info), stickiness = self.env.reset(seed=start.seed), self.rng.random()
        actions: list[Any] = []
        self.steps += 1
        self.seen |= info[LABELS]
        for at in range(min(self.max_steps, len(start.actions) + self.rng.choice((5, 20, self.max_steps)))):
            if self.env.monitor.violated or EPISODE_SPEC in info:
                break
            keep = actions[-1:] if self.rng.random() < stickiness else []
            actions.append(start.actions[at] if at < len(start.actions) else self._action(info, keep))
            obs, *_, info = self.env.step(actions[-1])
            self.steps += 1
            self.seen |= info[LABELS]
            if at >= len(start.actions) and EPISODE_SPEC not in info:
                self._remember(obs, info, start.seed, actions)
        if self.env.monitor.violated:
            return actions
        if self.fails_if_cut is None and self._cut(info):
            self.fails_if_cut = start.seed, actions
        return None

    def _cut(self, info: dict[str, Any]) -> bool:
        """Ends an episode that has reached `max_steps`, and says whether that violates."""
        monitor = self.env.monitor
        if monitor.violated or monitor.position < self.max_steps or EPISODE_SPEC in info:
            return False
        monitor.finish()
        return monitor.violated

    def _action(self, info: dict[str, Any], keep: list[Any]) -> Any:
        space, mask = self.space, info.get("action_mask")
        if isinstance(space, gym.spaces.Discrete):
            allowed = np.flatnonzero(mask).tolist() if mask is not None and np.any(mask) else range(space.n)
            kept = [action for action in keep if action - space.start in allowed]
            return kept[0] if kept else int(space.start) + self.rng.choice(allowed)
        if not keep and isinstance(space, gym.spaces.Box) and space.is_bounded() and self.rng.random() < 0.3:
            return np.where(space.np_random.random(space.shape) < 0.5, space.low, space.high)
        return keep[0] if keep else space.sample()

    def _remember(self, obs: Any, info: dict[str, Any], seed: int, actions: list[Any]) -> None:
        monitor = self.env.monitor
        states = {name: monitor.state_of(name).states for name in self.distances}
        shares = [monitor.share_left(index) for index in range(len(self.spec.budgets))]
        distance = min([_FAR, *(self.distances[name](own) for name, own in states.items()), *(20 * x for x in shares)])
        left = tuple(round(50 * share) for share in shares if abs(share) < _FAR)
        situation = tuple(states.values()), info[LABELS], left, _cell(obs)
        if situation not in self.known:
            self.situations.append(situation)
            self.tried[situation] = 0
        elif len(self.known[situation].actions) <= len(actions):
            return
        self.known[situation] = _Start(seed, list(actions), distance)
        if self.nearest is None or distance < self.known[self.nearest].distance:
            self.nearest = situation

    def _replay(self, seed: int, actions: list[Any], cut: bool) -> Counterexample | None:
        info = self.env.reset(seed=seed)[1]
        monitor, terminated = self.env.monitor, False
        trace, read = [info[LABELS]], [(monitor.labels, (monitor.margins or monitor).signals)]
        for action in actions:
            if self.env.monitor.violated or EPISODE_SPEC in info:
                break
            _, _, terminated, _, info = self.env.step(action)
            trace.append(info[LABELS])
            read.append((monitor.labels, (monitor.margins or monitor).signals))
        cut = cut and self._cut(info)
        violated = tuple(name for name in self.spec.names if name in self.env.monitor.violated_at)
        recording = Recording([labels for labels, _ in read], [signals for _, signals in read], bool(terminated))
        found = Counterexample(
            seed, actions[: len(trace) - 1], violated, trace, cut, bool(terminated), (self.spec, recording)
        )
        return found if violated else None

    def _shrink(self, seed: int, actions: list[Any], cut: bool) -> Counterexample:
        if self._replay(seed, actions, cut) is None:
            raise UsageError(f"seed {seed} gave a violation only once: the environment does not follow its seed")
        for _ in range(2):  # another seed may allow a shorter way
            if actions:
                actions = shrunk(actions, lambda a, s=seed: bool(self._replay(s, a, cut)), self._plainer, 3000)  # type: ignore[misc]
            found = filter(None, (self._replay(other, actions, cut) for other in (*range(20), seed)))
            best = min(found, key=lambda example: len(example.actions))
            seed, actions = best.seed, best.actions
        if (code := self.spec.reported_code) is None:
            return best
        self.env.keep_margins(code, self.spec.vocabulary.with_sides)  # for `explain`
        return self._replay(seed, actions, cut) or best

    def _plainer(self, action: Any) -> list[Any]:
        if isinstance(self.space, gym.spaces.Discrete):
            return list(range(self.space.start, action))[:8]
        zero = np.zeros_like(action) if isinstance(self.space, gym.spaces.Box) else None
        return [zero] if zero is not None and np.any(action) and zero in self.space else []


def _cell(obs: Any) -> Hashable:
    """Observations that are much alike share a cell."""
    if isinstance(obs, dict | tuple):
        return tuple(map(_cell, obs.values() if isinstance(obs, dict) else obs))
    values = np.asarray(obs).ravel()
    return (np.round(4 * np.arcsinh(values[:8])) + 0.0 if values.dtype.kind == "f" else values[:256]).tobytes()
