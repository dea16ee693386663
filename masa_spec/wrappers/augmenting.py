"""Shows the agent the automaton states and what is left of the budgets."""

import math
import warnings
from collections.abc import Sequence
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
from gymnasium import spaces

from masa_spec.diagnostics import SpecWarning, UsageError
from masa_spec.envs.flattening import flat_space
from masa_spec.spec import Spec
from masa_spec.util.text import did_you_mean

COMPACT = "compact"
_MOST_INPUTS = 2000


class StateView:
    """The automaton states, in each form that an observation needs.

    `joint` is mixed-radix, the first lowest, and `hot` has the places of the ones among all the one-hot states.
    A spec's wrappers share these, so nothing here may depend on the `obs_type`.
    """

    __slots__ = ("hot", "joint", "numbers", "only")

    def __init__(self, numbers: Sequence[int], augmenter: "Augmenter") -> None:
        self.numbers = np.array(numbers, dtype=np.int64)
        self.only = numbers[0] if len(numbers) == 1 else None
        self.joint = sum(map(mul, numbers, augmenter.strides))
        self.hot = self.numbers + augmenter.offsets


class Augmenter:
    """For automata of `sizes` states and some `budgets`. `space` is the new observation space."""

    space: spaces.Space
    is_pair = False  # whether it is just `orig` and `automaton`

    def __init__(self, original: Any, sizes: Sequence[int], budgets: int) -> None:
        self.original, self.sizes, self.budgets = original, tuple(sizes), budgets
        self.offsets = np.cumsum([0, *sizes])[:-1]  # of each automaton among all the one-hot states
        self.strides = list(accumulate(sizes[:-1], mul, initial=1)) if math.prod(sizes) < 1 << 63 else []

    def one(self, obs: Any, states: StateView, shares: np.ndarray) -> Any:
        raise NotImplementedError

    def many(self, obs: Any, states: np.ndarray, shares: np.ndarray) -> Any:
        """For a batch of observations, with a row of `states` and of `shares` for each."""
        raise NotImplementedError


class _AsDict(Augmenter):
    def __init__(self, original: Any, sizes: Sequence[int], budgets: int) -> None:
        super().__init__(original, sizes, budgets)
        self._merge, self._automata = isinstance(original, spaces.Dict), len(sizes)
        self.is_pair = bool(sizes) and not budgets and not self._merge
        added: dict[str, spaces.Space] = {}
        if sizes:
            added["automaton"] = spaces.MultiDiscrete(list(sizes)) if sizes[1:] else spaces.Discrete(sizes[0])
        if budgets:
            added["budget"] = spaces.Box(-np.inf, np.inf, (budgets,))
        kept = dict(original.spaces) if self._merge else {"orig": original}
        if clash := added.keys() & kept.keys():
            raise UsageError(f'obs_type="dict" would overwrite the observation\'s own key `{min(clash)}`: rename it')
        self.space = spaces.Dict(kept | added)

    def one(self, obs: Any, states: StateView, shares: np.ndarray) -> Any:
        result = {"orig": obs, "automaton": states.numbers.copy() if states.only is None else states.only}
        if not self._automata:
            del result["automaton"]
        if self.budgets:
            result["budget"] = shares.copy()
        return {**result.pop("orig"), **result} if self._merge else result

    def many(self, obs: Any, states: np.ndarray, shares: np.ndarray) -> Any:
        result = dict(obs) if self._merge else {"orig": obs}
        if self._automata:
            result["automaton"] = (states[:, 0] if self._automata == 1 else states).astype(np.int64, order="C")
        if self.budgets:
            result["budget"] = shares.astype(np.float32)
        return result


class Flattener:
    """One float32 vector, of the `original` observation and then a tail with these bounds."""

    def __init__(self, original: Any, low: np.ndarray, high: np.ndarray) -> None:
        flat = flat_space(original, 'use obs_type="dict"')
        with np.errstate(over="ignore"):
            ends = [np.concatenate(parts).astype(np.float32) for parts in ((flat.low, low), (flat.high, high))]
        self.space, self.tail_at, self._length = spaces.Box(ends[0], ends[1]), flat.shape[0], len(ends[0])
        self._original, self._is_box = original, isinstance(original, spaces.Box)
        self._first = int(original.start) if isinstance(original, spaces.Discrete) else None

    def one(self, obs: Any) -> np.ndarray:
        """The tail is zeros."""
        result = np.zeros(self._length, np.float32)
        if self._first is not None:
            result[obs - self._first] = 1
        elif self._is_box and type(obs) is np.ndarray:
            result[: self.tail_at] = obs.ravel()
        else:
            result[: self.tail_at] = np.asarray(spaces.flatten(self._original, obs))
        return result

    def many(self, obs: Any, rows: int) -> np.ndarray:
        result = np.zeros((rows, self._length), np.float32)
        _flatten_rows(self._original, obs, result[:, : self.tail_at])
        return result


class _AsBox(Augmenter):
    def __init__(self, original: Any, sizes: Sequence[int], budgets: int) -> None:
        super().__init__(original, sizes, budgets)
        counts = [sum(sizes), budgets]
        self._flat = Flattener(original, np.repeat([0, -np.inf], counts), np.repeat([1, np.inf], counts))
        self.space, self._states_at = self._flat.space, self._flat.tail_at
        self._budgets_at = self._states_at + sum(sizes)

    def one(self, obs: Any, states: StateView, shares: np.ndarray) -> Any:
        result = self._flat.one(obs)
        result[self._states_at :].put(states.hot, 1)
        if self.budgets:
            result[self._budgets_at :] = shares
        return result

    def many(self, obs: Any, states: np.ndarray, shares: np.ndarray) -> Any:
        result = self._flat.many(obs, len(states))
        rows = np.arange(0, result.size, result.shape[1])
        for offset, column in zip(self._states_at + self.offsets, states.T, strict=True):  # quicker than put_along_axis
            result.ravel()[rows + offset + column] = 1
        result[:, self._budgets_at :] = shares
        return result


def _flatten_rows(space: Any, obs: Any, out: np.ndarray) -> None:
    """`spaces.flatten` for a whole batch, into zeros."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        at = 0
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            width = spaces.flatdim(part)
            _flatten_rows(part, obs[key], out[:, at : at + width])
            at += width
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec)
        np.put_along_axis(out, np.reshape(obs - space.start, (len(out), -1)) + sizes.cumsum() - sizes, 1, axis=1)
    elif isinstance(space, spaces.Box | spaces.MultiBinary):
        out[:] = np.reshape(obs, out.shape)
    else:
        out[:] = [spaces.flatten(space, row) for row in obs]


class _AsDiscrete(Augmenter):
    def __init__(self, original: Any, sizes: Sequence[int], budgets: int) -> None:
        super().__init__(original, sizes, budgets)
        if not isinstance(original, spaces.Discrete):
            raise UsageError(f'obs_type="discrete" needs a Discrete observation, not {original}: use "dict" or "box"')
        if budgets:
            raise UsageError('obs_type="discrete" cannot show a budget: use "dict" or "box", or select the rules')
        self._n, self._first = int(original.n), int(original.start)
        if self._n * math.prod(sizes) >= 1 << 63:
            raise UsageError('obs_type="discrete" would need more than 64 bits for these automata: use "dict" or "box"')
        self.space = spaces.Discrete(self._n * math.prod(sizes))

    def one(self, obs: Any, states: StateView, shares: np.ndarray) -> Any:
        return self._n * states.joint + int(obs) - self._first

    def many(self, obs: Any, states: np.ndarray, shares: np.ndarray) -> Any:
        return self._n * (states @ self.strides) + obs - self._first


_KINDS = {"dict": _AsDict, "box": _AsBox, "discrete": _AsDiscrete}


def augmenter(obs_type: Any, original: Any, sizes: Sequence[int], budgets: int) -> Augmenter:
    _check(obs_type, list(_KINDS))
    return _KINDS[obs_type](original, sizes, budgets)


def augmenter_for(spec: Spec, obs_type: Any, original: Any) -> Augmenter:
    _check(obs_type, [*_KINDS, COMPACT])
    sizes = [rule.automaton.num_states for rule in spec.rules]
    made = augmenter(obs_type, original, sizes, len(spec.budgets))
    if obs_type != "discrete" and sum(sizes) > _MOST_INPUTS:
        problem = f"one-hot, the automata's states are {sum(sizes):,} inputs, which a network learns slowly from"
        warnings.warn(f'{problem}: obs_type="{COMPACT}" gives a few for each conjunct', SpecWarning, stacklevel=4)
    return made


def _check(obs_type: Any, known: list[str]) -> None:
    if not isinstance(obs_type, str) or obs_type not in known:
        raise UsageError(f"unknown obs_type={obs_type!r}; {did_you_mean(obs_type, known)}")
