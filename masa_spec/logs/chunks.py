"""Positions as the runtime takes them: a `Position` of arrays, with its episodes' bounds."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from masa_spec.ir.nodes import Reading
from masa_spec.ir.properties import Verdict
from masa_spec.logs.naming import Wanted, default_of
from masa_spec.logs.positions import Positions
from masa_spec.logs.rows import LogError
from masa_spec.runtime.arrays import NUMPY, first_true
from masa_spec.runtime.predicates.array_reader import Columns, Position, Where
from masa_spec.runtime.predicates.recalling import Recall
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.spec import Spec
from masa_spec.util.text import listed


class Chunk(NamedTuple):
    """Consecutive positions of some episodes. The first may have begun in the chunk before, and the last may go on.

    In `position`, an array that is only indexed may be a mapping from indices. At position 0, a NaN is left out.
    """

    position: Position
    first: np.ndarray  # for each row, whether it is a position 0
    where: Where
    # The rest have an item for each episode.
    names: list[str]
    spans: np.ndarray  # the rows at which each starts, and those before which each stops
    fresh: np.ndarray
    last: np.ndarray
    terminated: np.ndarray


def chunks(spec: Spec, wanted: Wanted, pieces: Iterable[Positions]) -> Iterator[Chunk]:
    for positions, following in pairwise(chain(pieces, [None])):
        assert positions is not None
        first = positions.first
        _check_blanks(spec, wanted, positions)
        bounds = np.concatenate([[0], np.flatnonzero(first[1:]) + 1, [len(first)]])
        starts, stops = bounds[:-1], bounds[1:]
        last = np.append(first, following is None or following.first[0])[stops]
        names, terminated = positions.episodes[starts].tolist(), positions.terminated[stops - 1] & last
        position, where = as_position(wanted, positions)
        yield Chunk(position, first, where, names, np.stack([starts, stops]), first[starts], last, terminated)


def as_position(wanted: Wanted, positions: Positions) -> tuple[Position, Where]:
    """And a function that places a row, and says what is blank there."""
    sources: dict[Any, Any] = {"obs": {}, "info": {}, "labels": {}}
    for path, (values, blank) in positions.readings.items():
        inputs = wanted.inputs.get(path, [])
        default = default_of(inputs)
        if inputs and inputs[0].presence and default is None and blank.all() and positions.first.all():
            continue  # its shape is not known
        *keys, last = path.source, *path.steps
        parent = sources
        for step in keys:
            parent = parent.setdefault(step, {})
        is_one_item = path == ("obs", ()) and values.ndim == 1 and any(own.vector for own in inputs)
        parent[last] = values[:, None] if is_one_item else values
        if default is not None and path.source == "info":
            parent[f"_{last}"] = ~blank
        elif default is not None:
            parent[last] = np.where(blank, default, parent[last].T).T

    def where(row: int) -> str:
        blanks = [_name(path) for path, cells in positions.readings.items() if np.isnan(cells.values[row]).any()]
        aside = f", where {listed(blanks)} is blank or NaN" if blanks and not positions.first[row] else ""
        return f"{positions.where(row)[:-1]}{aside})"

    return Position(**sources, terminated=positions.terminated, truncated=positions.truncated), where


def labelled(
    vocabulary: Vocabulary, position: Position, first: np.ndarray, where: Where, recall: Recall
) -> tuple[Any, Columns]:
    """A column for each label, and the signals."""
    reader = vocabulary.predicates.for_arrays(NUMPY)
    labels = np.empty((len(first), len(vocabulary.alphabet.labels)), bool)
    with NUMPY.wide():  # not the reader's `fill`, whose `prev` starts anew with each call
        defined, signals = reader.read(position, len(first), first, None, where, recall, nan_is_absent=True)
    for name, column in ({name: position.labels[name] for name in vocabulary.declared} | defined).items():
        labels[:, vocabulary.alphabet.column[name]] = column
    return labels, signals


def _check_blanks(spec: Spec, wanted: Wanted, positions: Positions) -> None:
    """Declared labels must be filled, and at position 0 an action or a reward must not be."""
    first, lacking = positions.first, 0
    for path in wanted.labels:
        blank = positions.readings[path].blank
        if (row := first_true(blank if positions.has_reset else blank & ~first)) is not None:
            raise LogError(f"the label `{_name(path)}` has a blank cell, or there is no `labels`{positions.where(row)}")
        lacking += spec.vocabulary.alphabet.bit[_name(path)] * bool(blank.any())
    for rule in spec.all_rules if lacking else ():
        verdicts = [rule.step(rule.start().states, letter).verdict for letter in (0, lacking) if not rule.context.gates]
        if len(set(verdicts)) > 1 and verdicts[0] is not Verdict.PENDING:
            raise LogError(
                f"the log has labels only after each step, and `{rule.name}` would be decided by their being false at "
                "position 0: record the reset's too (in transitions, as `a` beside `next_a`), or write it under an `X`"
            )
    for path, (values, _) in positions.readings.items():
        if path.source in ("action", "reward") and len(given := np.argwhere(np.abs(values[first]) > 0)):
            raise LogError(
                f"an episode's first row has `{path.source}`{positions.where(np.flatnonzero(first)[given[0, 0]])}, "
                "which would not be checked: that row is position 0, which `reset` shows, so its action and reward are "
                "blank or 0. Add a row for the reset, or a `next_obs` that makes each row a transition"
            )


def _name(path: Reading) -> str:
    return str(path.steps[0]) if path.source in ("info", "labels") and len(path.steps) == 1 else str(path)
