"""What is read from an environment, on its way to a model."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from masa_spec.runtime.vocabulary import label_set

Columns = dict[str, np.ndarray]
Outcome = tuple[int, int, float, int, float, bool]


class Outcomes(NamedTuple):
    """Each way that an action can go in a state."""

    sources: np.ndarray
    actions: np.ndarray
    probabilities: np.ndarray
    targets: np.ndarray
    rewards: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, outcomes: Iterable[Outcome]) -> "Outcomes":
        kinds = int, int, float, int, float, bool
        records = np.fromiter((own for own in outcomes if own[2]), list(zip(cls._fields, kinds, strict=True)))
        return cls(*(records[name] for name in cls._fields))

    def in_order(self) -> "Outcomes":
        order = np.lexsort((self.actions, self.sources))
        return Outcomes(*(column[order] for column in self))


class Table(NamedTuple):
    """`no_rewards` says why the outcomes' rewards are not the environment's, if they are not."""

    outcomes: Outcomes
    num_actions: int
    initial: Any
    terminal: np.ndarray
    labels: Columns
    signals: Columns
    horizon: int | None
    no_rewards: str


def columns_of(given: Sequence[Any]) -> tuple[Columns, Columns]:
    """The labels and signals, from what a `label_fn` gives in each state.

    A signal is any number that a mapping has in every state. One that is always 0 or 1 is a label too.
    """
    signals: Columns = {}
    if given and all(isinstance(own, Mapping) for own in given):
        numeric = (name for name in given[0] if all(isinstance(own.get(name), Real | np.bool_) for own in given))
        signals = {name: np.array([own[name] for own in given], float) for name in numeric}
        others = {name for name, column in signals.items() if not np.isin(column, (0, 1)).all()}
        given = [{name: value for name, value in own.items() if name not in others} for own in given]
    sets = list(map(label_set, given))
    return {name: np.array([name in labels for labels in sets]) for name in sorted(frozenset().union(*sets))}, signals
