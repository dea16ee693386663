"""Samples formulas from the two usual families of tasks, for `Tasks` in which at most one label holds at once."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from masa_spec.arguments import whole_number
from masa_spec.diagnostics import UsageError
from masa_spec.syntax.keywords import written

Size = int | tuple[int, int]  # a number, or the least and the most


def avoidance_tasks(
    labels: Sequence[str], count: int, depth: Size = (1, 3), width: Size = 1, seed: int = 0
) -> list[str]:
    """Conjunctions of `width` chains such as `!a U (b & (!c U d))`, of `depth` stages each.

    No label that a task avoids is one that it must reach, so each can be met.
    """

    def task(rng: random.Random, names: list[str], depths: list[int]) -> list[str]:
        names = rng.sample(names, len(names))
        goals, hazards, chains = names[::2], names[1::2], []
        for stages in depths:
            *earlier, last = _walk(rng, goals, stages)
            opening = "".join(f"!{rng.choice(hazards)} U ({goal} & (" for goal in earlier)
            text = f"{opening}!{rng.choice(hazards)} U {last}" + "))" * len(earlier)
            chains.append(text)
        return [f"({chain})" for chain in chains] if chains[1:] else chains

    return _sampled(task, labels, 3, count, depth, width, seed)


def partial_order_tasks(
    labels: Sequence[str], count: int, depth: Size = (1, 5), width: Size = (1, 4), seed: int = 0
) -> list[str]:
    """Conjunctions of `width` chains such as `F (a & F b)`, of `depth` stages each."""

    def task(rng: random.Random, names: list[str], depths: list[int]) -> list[str]:
        walks = (_walk(rng, names, stages) for stages in depths)
        return [
            "".join(f"F ({goal} & " for goal in goals[:-1]) + f"F {goals[-1]}" + ")" * len(goals[1:]) for goals in walks
        ]

    return _sampled(task, labels, 2, count, depth, width, seed)


def _sampled(
    task: Callable[[random.Random, list[str], list[int]], list[str]],
    labels: Sequence[str], fewest: int, count: int, depth: Size, width: Size, seed: int,
) -> list[str]:  # fmt: skip
    if len(set(labels)) < max(fewest, len(labels)):
        raise UsageError(f"labels={labels!r} is not a list of at least {fewest} different names")
    rng, names = random.Random(whole_number("seed", seed)), list(map(written, labels))
    depths, widths = _ends("depth", depth), _ends("width", width)
    sizes = ([rng.randint(*depths) for _ in range(rng.randint(*widths))] for _ in range(whole_number("count", count)))
    return [" & ".join(task(rng, names, own)) for own in sizes]


def _ends(name: str, size: Any) -> tuple[int, int]:
    least, most = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
    return whole_number(name, least, 1), whole_number(name, most, least)


def _walk(rng: random.Random, names: list[str], length: int) -> list[str]:
    """No name comes twice in a row, since one position would then meet both stages."""
    places = [rng.randrange(len(names))]
    while len(places) < length:
        places.append((places[-1] + rng.randrange(1, len(names))) % len(names))
    return [names[place] for place in places]
