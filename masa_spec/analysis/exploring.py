"""The states that a monitor can reach."""

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from masa_spec.automata.bdd import TooLarge
from masa_spec.runtime.monitor import Monitor


class Expansion(NamedTuple):
    """The state that each label set leads to from one state, and a monitor in each of those that is new."""

    targets: list[int]
    found: list[Monitor]


def future(monitor: Monitor) -> Hashable:
    """The same for monitors whose futures are the same."""
    program, violated = monitor.program, monitor.violated_at
    places = zip(program.rules, monitor.move.places, strict=True)
    rules = [
        None if rule.name in violated and not rule.definition.recovering else (place.states, place.satisfied)
        for rule, place in places
    ]
    tallies = zip(program.budgets, monitor.tallies, strict=True)
    return frozenset(violated), *rules, *[None if b.name in violated else t.key(monitor.position) for b, t in tallies]


def explore(
    start: Monitor,
    label_sets: Sequence[frozenset[str]],
    most: int,
    depth: int | None = None,
    key: Callable[[Monitor], Hashable] = future,
) -> Iterator[Expansion]:
    """Breadth-first from `start`, which is state 0, for up to `depth` positions. Past `most` moves it is `TooLarge`."""
    waiting, numbers = deque([start]), dict[Hashable, int]()
    while waiting and (before := waiting.popleft()).position + 1 != depth:
        if (most := most - len(label_sets)) < 0:
            raise TooLarge
        targets, found = [], []
        for labels in label_sets:
            monitor, unused = before.copy(), len(numbers) + 1
            monitor.advance(labels, None)
            targets.append(numbers.setdefault(key(monitor), unused))
            if targets[-1] == unused:
                found.append(monitor)
        waiting += found
        yield Expansion(targets, found)


def failed_by_ending(monitor: Monitor) -> frozenset[str]:
    """The properties that are not satisfied if the episode ends here."""
    ending = monitor.copy()
    ending.finish()
    return frozenset(ending.violated_at)
