"""Plays seeded episodes in one process: in one environment, or in several against a batched policy."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence

import cloudpickle
import numpy as np

from masa_spec.analysis.statistical.agents import Agent
from masa_spec.analysis.statistical.generators import generator_states
from masa_spec.analysis.statistical.policies import BatchedPolicy, SeededPolicy
from masa_spec.analysis.statistical.runner import EpisodeRunner, Setup
from masa_spec.analysis.statistical.samples import Episode, Sample
from masa_spec.diagnostics import UsageError

Progress = Callable[[int], object]

_KEEPS_STATE = (
    "the environment keeps a random generator or other state from one episode to the next, which every copy would "
    "repeat, so the episodes are played in one. To use num_envs, have it draw from `self.np_random`"
)


def episode_seeds(seed: int, count: int) -> list[int]:
    """The first is `seed` itself, so that any episode can be played again alone. Nearby seeds share no others."""
    return [seed, *(np.random.SeedSequence(seed).generate_state(count - 1, np.uint64) >> np.uint64(33)).tolist()]


def no_progress(episodes: int) -> None:
    pass


class RolloutWorker:
    """`first` is one of its environments. The others are made when they are needed."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._runners = setup, [EpisodeRunner(setup)]
        self._policy = SeededPolicy(setup.policy, self.first.env.action_space)
        self._agent = setup.policy if isinstance(setup.policy, Agent) else None
        if self._agent is not None:
            self._agent.check_spaces(self.first.env, self.first.monitored)
        self._is_batched = self._agent is not None or (setup.policy is not None and setup.num_envs is not None)
        self._most_envs = setup.num_envs or 1

    def __enter__(self) -> "RolloutWorker":
        return self

    def __exit__(self, *error: object) -> None:
        self._close()

    @property
    def first(self) -> EpisodeRunner:
        return self._runners[0]

    def play(self, seeds: Sequence[int], progress: Progress = no_progress) -> Sample:
        with self._policy.playing():
            if not self._is_batched:
                return self._one_by_one(seeds, progress)
            if (count := min(self._most_envs, len(seeds))) == 1:
                return self._in_batches(seeds, 1, progress)
            before = self.starting_point(seeds[0])
            sample = self._in_batches(seeds, count, progress)
            if before <= self.starting_point(seeds[0]):
                return sample
            warnings.warn(_KEEPS_STATE, RuntimeWarning, stacklevel=4)
            self._close()
            self._runners, self._most_envs = [EpisodeRunner(self._setup)], 1
            return self._in_batches(seeds, 1, no_progress)

    def starting_point(self, seed: int, whole_process: bool = False) -> Counter[bytes]:
        """An episode's first observation, and the state of each generator that a copy of the environment would repeat.

        A copy of the `whole_process` would repeat the policy's and the modules' too. Compare two with `<=`, since a
        generator that is only made on first use, from fresh entropy, is no cause for concern.
        """
        with self._policy.playing():
            self._policy.seed(seed)
            obs, _ = self.first.env.reset(seed=seed)
            roots = [self.first.env, self._setup.policy] if whole_process else [self.first.env]
            return Counter([cloudpickle.dumps(obs), *generator_states(roots, shared=whole_process)])

    def _one_by_one(self, seeds: Sequence[int], progress: Progress) -> Sample:
        sample, runner, checked = Sample(), self.first, self._policy.checked
        for seed in seeds:
            self._start(runner, seed)
            act, step = self._policy.act, runner.step
            while step(act(runner.obs), checked):
                pass
            sample.episodes.append(runner.finish(sample))
            progress(1)
        return sample

    def _in_batches(self, seeds: Sequence[int], count: int, progress: Progress) -> Sample:
        """A free environment takes the next seed, and every seed is played to its end: short episodes gain nothing."""
        self._make_runners(count)
        policy = BatchedPolicy(self._policy, self._agent, self.first.env, self._setup.num_envs or 1)
        sample, waiting = Sample(), iter(enumerate(seeds))
        playing, places, finished = dict(enumerate(self._runners[:count])), [0] * count, dict[int, Episode]()

        def take_next(row: int) -> None:
            if (entry := next(waiting, None)) is None:
                del playing[row]
            else:
                places[row] = entry[0]
                self._start(playing[row], entry[1])

        for row in range(count):
            take_next(row)
        while playing:
            actions = policy.actions(playing)
            for row in [row for row, runner in playing.items() if not runner.step(actions[row], policy.checked)]:
                finished[places[row]] = playing[row].finish(sample)
                progress(1)
                take_next(row)
        sample.episodes = [finished[place] for place in range(len(seeds))]
        return sample

    def _start(self, runner: EpisodeRunner, seed: int) -> None:
        self._policy.seed(seed)
        runner.start(seed)

    def _make_runners(self, count: int) -> None:
        while len(self._runners) < count:
            self._runners.append(runner := EpisodeRunner(self._setup))
            if runner.env.unwrapped is self.first.env.unwrapped:
                raise UsageError(
                    "the factory gave the same environment twice, and `num_envs` needs a new one each time"
                )

    def _close(self) -> None:
        for runner in self._runners:
            runner.env.close()
