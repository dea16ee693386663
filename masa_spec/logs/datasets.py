"""Reads a Minari dataset, or any iterable of its episodes."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from masa_spec.diagnostics import MissingLibraryError
from masa_spec.logs.rows import LogError, LogRows, arrow_array
from masa_spec.runtime.batch.batch_labelling import BatchLabeller
from masa_spec.runtime.predicates.array_reader import Position, row_count
from masa_spec.runtime.vocabulary import Vocabulary


def load_dataset(folder: Path) -> Any:
    try:
        from minari import MinariDataset

        return MinariDataset(folder)
    except ImportError as error:
        raise MissingLibraryError(f"{folder} needs Minari ({error}): `pip install 'minari[hdf5]'`") from None
    except (OSError, ValueError, KeyError, AssertionError) as error:
        raise LogError(f"{folder} cannot be read as a Minari dataset: {error!r}") from None


def dataset_rows(dataset: Iterable[Any], vocabulary: Vocabulary, labeller: BatchLabeller) -> Iterator[LogRows]:
    """If the `labeller` has a function, what that gives is the column `labels`."""
    function = labeller.each or labeller.whole
    reads_info = "info" in vocabulary.predicates.sources or (function is not None and "info" in function.extras)
    for count, episode in enumerate(dataset):
        if not hasattr(episode, "observations"):
            raise LogError(f"a dataset holds Minari episodes, not a {type(episode).__name__}; for labels, use spec.run")
        name, size = str(getattr(episode, "id", count)), len(episode.rewards) + 1
        if (found := row_count(episode.observations)) != size:
            raise LogError(f"episode {name} has {found} observations, and its {size - 1} steps need {size}")
        if reads_info and not episode.infos:
            raise LogError(f"`info` is read, but episode {name} has no infos: collect it with `record_infos=True`")
        steps = (episode.actions, episode.rewards, episode.terminations, episode.truncations)
        position = Position(episode.observations, _aligned(episode.infos or {}, size), *map(_after_reset, steps))
        rows = LogRows(None, f"episode {name}, position", np.arange(size), f"episode {name}", episode=name)
        if function is not None:
            labels, columns = labeller.supplied(position, rows.numbers == 0, None, rows.where)
            held = {label: labels[:, vocabulary.alphabet.column[label]] for label in vocabulary.declared}
            position = position._replace(labels=held | columns)
        columns = {source: _fields(value) for source, value in position._asdict().items() if value is not None}
        yield rows._replace(table=pa.RecordBatch.from_struct_array(arrow_array(_fields(columns))))


def _after_reset(steps: Any) -> Any:
    """With a row for position 0, which is never read."""
    if isinstance(steps, Mapping):
        return {key: _after_reset(value) for key, value in steps.items()}
    if isinstance(steps, tuple):
        return tuple(map(_after_reset, steps))
    if isinstance(steps, list) and not all(np.shape(step) == np.shape(steps[0]) for step in steps):
        return [None, *steps]
    steps = np.asarray(steps)
    return np.concatenate([np.full((1, *steps.shape[1:]), None if steps.dtype == object else 0, steps.dtype), steps])


def _aligned(infos: Mapping[str, Any], size: int) -> dict[str, Any]:
    """An entry that `reset` left out is masked at position 0. One of any other length is text, which says so."""
    aligned: dict[str, Any] = {}
    for name, value in infos.items():
        if isinstance(value, Mapping):
            aligned[name] = _aligned(value, size)
        elif (length := row_count(value) if np.iterable(value) and not isinstance(value, str) else 1) == size - 1:
            aligned = {f"_{name}": np.arange(size) > 0} | aligned | {name: _after_reset(value)}
        else:
            aligned[name] = value if length == size else np.full(size, f"{length} entries for {size - 1} steps")
    return aligned


def _fields(value: Any) -> Any:
    """The parts of a Tuple space are fields that are named by their index. Empty mappings are left out."""
    if not isinstance(value, Mapping | tuple):
        return value
    parts = value.items() if isinstance(value, Mapping) else enumerate(value)
    fields = {str(name): _fields(part) for name, part in parts}
    return {name: part for name, part in fields.items() if not isinstance(part, dict) or part}
