"""Reads a Minari dataset, or any iterable of its episodes."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from masa_spec.logs.chunks import Chunk, LogError
from masa_spec.runtime.batch.batch_labelling import BatchLabeller
from masa_spec.runtime.labelling import LabelFn
from masa_spec.runtime.predicates.array_reader import Position, row_count
from masa_spec.spec import Spec


def read_dataset(spec: Spec, dataset: Any, label_fn: LabelFn | None, batch_label_fn: LabelFn | None) -> Iterator[Chunk]:
    """With neither function, declared labels come from `infos["labels"]`, or from a bool entry of `infos` for each."""
    declared, numbers = spec.vocabulary.declared, spec.vocabulary.declared_signals
    given = BatchLabeller(spec.vocabulary, label_fn, batch_label_fn, consecutive=True)

    def entries(info: Mapping[str, Any]) -> dict[str, Any]:
        return {name: _truths(info[name]) for name in declared} | {name: info[name] for name in numbers}

    from_infos = BatchLabeller(spec.vocabulary, None, entries, consecutive=True)
    count = 0
    for count, episode in enumerate(dataset.iterate_episodes() if hasattr(dataset, "iterate_episodes") else dataset, 1):
        if not hasattr(episode, "observations"):
            raise LogError(f"a dataset holds Minari episodes, not a {type(episode).__name__}; for labels, use spec.run")
        name, infos = str(getattr(episode, "id", count - 1)), episode.infos or {}

        def where(row: int, name: str = name) -> str:
            return f" (episode {name}, position {row})"

        steps = (episode.actions, episode.rewards, episode.terminations, episode.truncations)
        position = Position(episode.observations, infos, *map(_from_position_zero, steps))
        first = np.arange(len(position.reward)) == 0
        if (rows := row_count(position.obs)) != len(first):
            raise LogError(f"episode {name} has {rows} observations, and its {len(first) - 1} steps need {len(first)}")
        named = label_fn is None and batch_label_fn is None and all(label in infos for label in declared + numbers)
        labels, signals = (from_infos if named else given)(position, first, None, where)
        yield Chunk(
            labels,
            signals,
            position.terminated.astype(bool) & (np.arange(rows) == rows - 1),
            np.zeros(1, np.int64),
            [name],
            where,
        )
    if not count:
        raise LogError("the dataset is empty")


def _truths(column: Any) -> Any:
    return column == 1 if np.isin(column, (0, 1)).all() else column


def _from_position_zero(steps: Any) -> Any:
    """Observations and infos begin with the reset's; the rest get a row for it that is never read."""
    if isinstance(steps, Mapping):
        return {key: _from_position_zero(value) for key, value in steps.items()}
    if isinstance(steps, tuple):
        return tuple(map(_from_position_zero, steps))
    steps = np.asarray(steps)
    return np.concatenate([np.zeros((1, *steps.shape[1:]), steps.dtype), steps])
