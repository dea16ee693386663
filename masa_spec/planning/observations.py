"""Known facts as a flat vector, and back."""

from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np
from unified_planning.model import FNode

from masa_spec.diagnostics import UsageError
from masa_spec.planning.grounding import GroundProblem

_LARGEST = float(np.finfo(np.float32).max)


class Layout:
    """An entry is 1 for true, -1 for false and 0 for unknown. Fluents that are known and never change have none.

    A fact whose value is an object has an entry for each object. A number has two: 1 if it is known, and its value.
    """

    def __init__(self, problem: GroundProblem) -> None:
        self._problem = problem
        self.places: dict[FNode, slice] = {}
        names: list[str] = []
        bounds: list[float] = []
        changing = [fluent for fluent in problem.plain.fluents if fluent not in problem.fixed]
        for fact in chain.from_iterable(map(problem.facts, changing)):
            start = len(names)
            if fact.type.is_bool_type():
                names.append(str(fact))
            elif fact.type.is_user_type():
                names += [f"{fact} = {value}" for value in problem.domain(fact.type)]
            else:
                names += [f"{fact} is known", str(fact)]
                bounds += [1, _LARGEST]
            bounds += [1] * (len(names) - len(bounds))
            self.places[fact] = slice(start, len(names))
        self.names, self._bounds = tuple(names), np.array(bounds, np.float32)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Layout":
        return self

    def space(self) -> gym.spaces.Box:
        return gym.spaces.Box(-self._bounds, self._bounds)

    def write(self, obs: np.ndarray, fact: FNode, value: FNode | None) -> None:
        entries = obs[self.places[fact]]
        if value is None:
            entries[:] = 0
        elif value.is_bool_constant():
            entries[0] = 1 if value.is_true() else -1
        elif value.is_object_exp():
            entries[:] = -1
            entries[self._problem.domain(fact.fluent().type)[value]] = 1
        else:
            entries[:] = 1, max(-_LARGEST, min(value.constant_value(), _LARGEST))

    def read(self, obs: Any) -> dict[str, bool | float | str]:
        if np.shape(obs) != self._bounds.shape:
            raise UsageError(f"an observation has shape {self._bounds.shape}, not {np.shape(obs)}")
        entries = np.asarray(obs).tolist()
        known: dict[str, bool | float | str] = {}
        for fact, place in self.places.items():
            if not entries[place.start]:
                continue
            kind = fact.fluent().type
            if kind.is_bool_type():
                known[self.names[place.start]] = entries[place.start] > 0
            elif kind.is_user_type():
                known[str(fact)] = str(list(self._problem.domain(kind))[entries[place].index(1)])
            else:
                known[str(fact)] = entries[place.start + 1]
        return known
