"""What `prev` gives in a batch. Its value at position 0 is never used, and so may be anything."""

from abc import ABC, abstractmethod

from masa_spec.runtime.arrays import Array, Arrays


class Recall(ABC):
    """`latest` has the values of the latest positions, by slot. The `new` ones replace them on `commit`."""

    def __init__(self, arrays: Arrays, latest: dict[int, Array] | None = None) -> None:
        self.arrays, self.latest, self.new = arrays, latest or {}, dict[int, Array]()

    def __call__(self, slot: int, value: Array) -> Array:
        self.new[slot] = value = self.arrays.array(value, self.arrays.real)
        return self._before(self.latest.get(slot), value)

    @abstractmethod
    def _before(self, latest: Array | None, value: Array) -> Array: ...

    @abstractmethod
    def commit(self, active: Array | None) -> None: ...


class SideBySide(Recall):
    """Each row is an episode of its own."""

    def _before(self, latest: Array | None, value: Array) -> Array:
        return self.arrays.xp.zeros_like(value) if latest is None else latest

    def commit(self, active: Array | None) -> None:
        xp = self.arrays.xp
        for slot, value in self.new.items():
            old = self._before(self.latest.get(slot), value)
            if active is None and old.shape == value.shape:
                self.latest[slot] = +value  # a copy, since `obs` may be overwritten
            else:
                rows = self.arrays.array(True) if active is None else active[(..., *[None] * (value.ndim - 1))]
                self.latest[slot] = xp.where(rows, value, old)


class Consecutive(Recall):
    """Each row is the position after the row above it, and the first follows the last that was committed."""

    def _before(self, latest: Array | None, value: Array) -> Array:
        fits = latest is not None and latest.shape[1:] == value.shape[1:]
        return self.arrays.xp.concat([latest if fits else value[:1], value[:-1]])

    def commit(self, active: Array | None) -> None:
        self.latest = {slot: self.arrays.xp.concat([value[-1:]]) for slot, value in self.new.items()}
