"""Turns rows at any times into positions a period apart, by holding each column's last value."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

import numpy as np

from masa_spec.automata.bdd import Bdd
from masa_spec.logs.chunks import as_position, labelled
from masa_spec.logs.columns import Cells
from masa_spec.logs.naming import Wanted
from masa_spec.logs.positions import Positions
from masa_spec.logs.rows import LogError
from masa_spec.runtime.arrays import NUMPY, first_true
from masa_spec.runtime.interface import Property
from masa_spec.runtime.predicates.recalling import Consecutive
from masa_spec.spec import Spec

_SLACK = 1e-3  # of a period, by which a rounded time may be late
_MOST_POSITIONS = 10**9
_AT_ONCE = 1 << 16  # positions
_MOST_WORK = 10_000_000


class Resampler:
    """Position k has the latest row whose time is at most k periods after the episode's first."""

    def __init__(self, spec: Spec, wanted: Wanted, period: float) -> None:
        self._spec, self._wanted, self._period = spec, wanted, period
        self._start = np.nan  # the time at which the latest episode began
        self._bdd, alphabet = Bdd(_MOST_WORK), spec.vocabulary.alphabet
        self._order = list(dict.fromkeys([*alphabet.order(list(spec.labels_read)), *alphabet.order(alphabet.labels)]))
        self._conditions, self._seen_by = cache(self._conditions_of), cache(self._view)

    def __call__(self, pieces: Iterable[Positions]) -> Iterator[Positions]:
        """The last row that is known to be sampled waits for the next piece, and so do those after it."""
        waiting = None
        for piece in chain(pieces, [None]):
            given = _joined(waiting, piece) if waiting and piece else waiting or piece
            if given is None:
                return
            rows, kept = _held(given)
            starts = np.append(self._start, rows.times[rows.first])[np.cumsum(rows.first)]
            ticks = np.ceil((rows.times - starts) / self._period - _SLACK)
            if (row := first_true(ticks > _MOST_POSITIONS)) is not None:
                raise LogError(
                    f"the episode would have over {_MOST_POSITIONS:,} positions{rows.where(row)}: lengthen the period "
                    "or, if the times are not in seconds, pass `--time-unit`"
                )
            counts = np.append(np.where(rows.first[1:], 1, np.diff(ticks)), piece is None).astype(np.int64)
            cut = np.flatnonzero(counts)[-1] if counts.any() else 0
            if not counts[:cut].all():
                self._check_nothing_vanishes(rows.taken(slice(cut + 1)), ticks[: cut + 1], counts[: cut + 1] > 0)
            yield from _repeated(rows, ticks, counts if piece is None else counts[:cut])
            rest, self._start = given.taken(slice(kept[cut] + 1, None)), starts[cut]
            waiting = _joined(rows.taken([cut]), rest) if counts.any() else given

    def _check_nothing_vanishes(self, rows: Positions, ticks: np.ndarray, sampled: np.ndarray) -> None:
        """Between two samples, what a rule sees may change once, and a cost may not peak."""
        is_partial = np.any([cells.blank for cells in rows.readings.values()], axis=0) & ~sampled
        position, where = as_position(self._wanted, rows)
        labels, signals = labelled(self._spec.vocabulary, position, rows.first | is_partial, where, Consecutive(NUMPY))
        sample = np.cumsum(sampled) - sampled
        for rule in self._spec.all_rules:
            own = labels[:, [self._spec.vocabulary.alphabet.column[name] for name in self._order]]
            changes = np.flatnonzero(np.append(True, (own[1:] != own[:-1]).any(axis=1)) | rows.first)
            views = np.array([self._seen_by(rule, row.tobytes()) for row in own[changes]], object)
            changes = changes[np.append(False, views[1:] != views[:-1]) | rows.first[changes]]
            if (twice := first_true(np.diff(sample[changes]) == 0)) is not None:
                raise self._too_brief(rule, rows, *changes[twice : twice + 2])
        kept, unbroken = np.flatnonzero(sampled), dict.fromkeys(self._spec.budgeted, np.zeros(len(ticks), bool))
        before = kept[np.where((ticks > 0) & (sample > 0), sample - 1, sample)]
        for budget, amounts in zip(self._spec.budgets, self._spec.kernel_arguments.amounts, strict=True):
            costs = amounts(labels, unbroken, signals)
            if (row := first_true(costs > np.maximum(costs[before], costs[kept[sample]]))) is not None:
                raise self._too_brief(budget, rows, row, row + 1)

    def _conditions_of(self, rule: Property) -> set[int]:
        return set(rule.distinctions(self._bdd, {name: level for level, name in enumerate(self._order)}))

    def _view(self, rule: Property, labels: bytes) -> str:
        """The same for label sets that the rule does not tell apart."""
        return "".join("01"[self._bdd.holds(condition, labels.__getitem__)] for condition in self._conditions(rule))

    def _too_brief(self, prop: Property, rows: Positions, start: int, stop: int) -> LogError:
        return LogError(
            f"what `{prop.name}` reads{rows.where(start)} lasts {rows.times[stop] - rows.times[start]:.3g} s and falls "
            f"between two samples, so it would vanish: shorten the period, which is {self._period:g} s"
        )


def _joined(earlier: Positions, later: Positions) -> Positions:
    def join(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        # An array that has had no value yet has one NaN a row.
        return np.concatenate([old if old.ndim == new.ndim else np.full((len(old), *new.shape[1:]), np.nan), new])

    return earlier.mapped(join, later)


def _held(rows: Positions) -> tuple[Positions, np.ndarray]:
    """Fills each blank with its column's last value in the episode. Of one instant's rows, unless they disagree, only
    the last is kept. It also gives which are.
    """
    index, readings = np.arange(len(rows.first)), {}
    completes = np.append(False, np.diff(rows.times) == 0) & ~rows.first
    for path, (values, blank) in rows.readings.items():
        source = np.maximum.accumulate(np.where(blank & ~rows.first, 0, index))
        readings[path] = held = Cells(values[source], blank[source])
        differs = (held.values[1:] != held.values[:-1]).reshape(len(index) - 1, values[0].size).any(axis=1)
        completes[1:] &= ~(differs & ~blank[1:] & ~held.blank[:-1] & (rows.times[source[:-1]] == rows.times[1:]))
    kept = np.flatnonzero(~np.append(completes[1:], False))
    return rows._replace(readings=readings).taken(kept)._replace(first=rows.first[~completes]), kept


def _repeated(rows: Positions, ticks: np.ndarray, counts: np.ndarray) -> Iterator[Positions]:
    stops = np.cumsum(counts)
    for start in range(0, int(counts.sum()), _AT_ONCE):
        at = np.arange(start, min(start + _AT_ONCE, stops[-1]))
        row = np.searchsorted(stops, at, side="right")
        yield rows.taken(row)._replace(first=(ticks[row] == 0) & (at == stops[row] - counts[row]))
