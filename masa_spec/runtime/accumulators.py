"""What a budget means, as data, and its running total in one episode."""

from collections.abc import Hashable
from dataclasses import dataclass, field

Amount = int | float


@dataclass(frozen=True, slots=True)
class Accumulator:
    """Amounts and `limit` count in units of 1/`scale`: whole numbers where costs are exact, floats where they are not.

    A discounted value is always a float, and then so is `limit`, in plain units. `final` is whether going over is a
    violation at once, and an accumulator that is not `enforced` is never over.
    """

    limit: Amount
    scale: int = 1
    strict: bool = False
    mean: bool = False
    discount: float | None = None
    window: int | None = None
    final: bool = False
    enforced: bool = True
    plain: bool = field(init=False)  # the value is just the total

    def __post_init__(self) -> None:
        object.__setattr__(self, "plain", not self.mean and self.discount is None and self.window is None)


class Tally:
    """Positions that cost nothing need not be charged, unless the window holds negative amounts."""

    __slots__ = ("_newer", "_older", "_partial", "accumulator", "total")

    def __init__(self, accumulator: Accumulator) -> None:
        self.accumulator = accumulator
        self.total: Amount = 0
        self._partial: Amount = 0  # the discounted total, or the total of `_newer`
        # A window is a queue of two stacks, so that nothing is ever subtracted and floats cannot drift.
        self._newer: list[tuple[int, Amount]] = []  # (position, amount), oldest first
        self._older: list[tuple[int, Amount]] = []  # (position, the total from there on), oldest last

    def charge(self, amount: Amount, position: int) -> bool:
        """Returns whether the budget is now violated for good."""
        self.total = value = self.total + amount
        accumulator = self.accumulator
        if accumulator.plain and value < accumulator.limit:
            return False
        if accumulator.window is not None:
            self._newer.append((position, amount))
            self._partial += amount
            value = self._windowed(position - accumulator.window)
        elif accumulator.discount is not None:
            self._partial = value = self._partial + amount / accumulator.scale * accumulator.discount**position
        return accumulator.final and not value < accumulator.limit and not self.within(position)

    def within(self, position: int) -> bool:
        """False for a NaN, which infinite costs of both signs can make."""
        accumulator = self.accumulator
        value, limit = self.total if accumulator.plain else self._aggregate(position), accumulator.limit
        if accumulator.mean and isinstance(value, float):
            value /= position + 1
        elif accumulator.mean:
            limit *= position + 1
        return value < limit or (value == limit and not accumulator.strict) or not accumulator.enforced

    def value(self, position: int) -> float:
        accumulator = self.accumulator
        if accumulator.plain:
            return self.total / accumulator.scale
        scale = accumulator.scale if accumulator.discount is None else 1
        return self._aggregate(position) / (scale * max(position + 1, 1) if accumulator.mean else scale)

    def key(self, position: int) -> Hashable:
        """The same for tallies whose futures are the same."""
        accumulator = self.accumulator
        if not accumulator.enforced:
            return None
        if accumulator.window is None:
            return self._aggregate(position), None if accumulator.plain else position
        self._windowed(position - accumulator.window)
        later = [0, *(total for _, total in self._older)]
        older = [(at, total - rest) for (at, total), rest in zip(self._older, later, strict=False)]
        return frozenset((position - at, amount) for at, amount in older + self._newer if amount)

    def copy(self) -> "Tally":
        twin = Tally(self.accumulator)
        twin.total, twin._partial = self.total, self._partial
        twin._newer, twin._older = self._newer.copy(), self._older.copy()
        return twin

    def _aggregate(self, position: int) -> Amount:
        if self.accumulator.window is not None:
            return self._windowed(position - self.accumulator.window)
        return self.total if self.accumulator.discount is None else self._partial

    def _windowed(self, expired: int) -> Amount:
        older, newer = self._older, self._newer
        while older and older[-1][0] <= expired:
            older.pop()
        if newer and newer[0][0] <= expired:
            total: Amount = 0
            while newer and newer[-1][0] > expired:
                position, amount = newer.pop()
                total += amount
                older.append((position, total))
            newer.clear()
            self._partial = 0
        return older[-1][1] + self._partial if older else self._partial
