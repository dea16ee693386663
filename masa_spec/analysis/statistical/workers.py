"""Shares episodes among joblib's workers, for as long as that gives the episodes that one process would."""

import pickle
import uuid
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import load_env_creator
from joblib import Parallel, delayed, effective_n_jobs

from masa_spec.analysis.statistical.generators import digest
from masa_spec.analysis.statistical.rollouts import Progress, RolloutWorker
from masa_spec.analysis.statistical.runner import Setup
from masa_spec.analysis.statistical.samples import Sample

_THIS_PROCESS = uuid.uuid4()
_KEEPS_STATE = (
    "the policy or the environment keeps a random generator or other state from one episode to the next, which every "
    "worker would repeat, so the episodes are played in one process. To use n_jobs, have the policy draw from a "
    "parameter `rng`, and the environment from `self.np_random`"
)


class Pool:
    """`worker` is the caller's own, which also takes over if the workers cannot be used."""

    def __init__(self, worker: RolloutWorker, setup: Setup, parallel: Parallel) -> None:
        self._worker, self._setup, self._parallel = worker, setup, parallel
        self._jobs, self._probed = effective_n_jobs(parallel.n_jobs), False

    def play(self, seeds: Sequence[int], progress: Progress) -> Sample:
        sample = Sample()
        if self._jobs > 1:
            for part in self._in_workers(seeds):
                sample.extend(part)
                progress(len(part.episodes))
        if rest := seeds[len(sample.episodes) :]:
            sample.extend(self._worker.play(rest, progress))
        return sample

    def _in_workers(self, seeds: Sequence[int]) -> Iterator[Sample]:
        # A batch empties at the end of each chunk, so a chunk fills it several times where there are enough episodes.
        per_job = max(1, min(16, len(seeds) // (self._jobs * 4 * (self._setup.num_envs or 1))))
        chunks, job = _chunks(seeds, per_job * self._jobs), _Job(self._setup, _THIS_PROCESS, _registry())
        # In waves, because not every back end can hand results over as they come.
        for start in range(0, len(chunks), 4 * self._jobs):
            calls = [delayed(job.play)(chunk) for chunk in chunks[start : start + 4 * self._jobs]]
            if not self._probed:
                calls.insert(0, delayed(job.probe)(seeds[0]))
                self._probed = True
            for part in self._parallel(calls):
                if part is None:
                    warnings.warn(_KEEPS_STATE, RuntimeWarning, stacklevel=4)
                    self._jobs = 1
                    return
                yield part


@dataclass(frozen=True)
class _Job:
    """What a worker is sent. Its methods give None if playing changed something that the next episode would see."""

    setup: Setup
    caller: uuid.UUID
    registry: dict[str, bytes]

    def play(self, seeds: Sequence[int]) -> Sample | None:
        with self._worker() as worker:
            before = worker.starting_point(seeds[0], whole_process=True)
            sample = worker.play(seeds)
            return sample if before <= worker.starting_point(seeds[0], whole_process=True) else None

    def probe(self, seed: int) -> Sample | None:
        """For state that is no generator, such as a JAX key: the same episode twice must leave it the same."""
        with self._worker() as worker:
            digests = []
            for _ in range(2):
                worker.play([seed])
                digests.append(digest((self.setup.policy, self.setup.label_fn)))
        return Sample() if digests[0] == digests[1] else None

    def _worker(self) -> RolloutWorker:
        if self.caller != _THIS_PROCESS:
            for name, entry in self.registry.items():
                try:
                    gym.registry[name] = pickle.loads(entry)  # just made by the caller, like all that joblib sends
                except Exception:  # then it is unknown here, and never another environment of the same name
                    gym.registry.pop(name, None)
        return RolloutWorker(self.setup)


def _chunks(seeds: Sequence[int], count: int) -> list[Sequence[int]]:
    size = max(1, -(-len(seeds) // count))
    return [seeds[start : start + size] for start in range(0, len(seeds), size)]


def _registry() -> dict[str, bytes]:
    """The caller's environments. Each is pickled alone, so that one that cannot travel hinders no other."""
    entries = {}
    for name, entry in list(gym.registry.items()):
        with suppress(Exception):
            if isinstance(entry.entry_point, str) and entry.entry_point.startswith("__main__:"):
                creator: Any = load_env_creator(entry.entry_point)
                entry = replace(entry, entry_point=creator)
            entries[name] = cloudpickle.dumps(entry)
            continue
        entries[name] = b""
    return entries
