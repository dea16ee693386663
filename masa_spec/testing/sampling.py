"""Episodes for rules that have no automaton to walk: some are found by trying, and others are made from those."""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

from hypothesis import strategies as st

from masa_spec.analysis.letters import LetterClasses
from masa_spec.analysis.state_graph import Goal, check_labels_decide
from masa_spec.runtime.vocabulary import Trace
from masa_spec.spec import Spec

_POSITIONS_TRIED, _MOST_FOUND, _MOST_EDITS = 400_000, 32, 8

Edit = tuple[int, int, int]  # where a run starts, its length, and the label set wished for


class Sampler:
    """`found` has the episodes that the search met, shortest first. If it is empty, there may still be some."""

    def __init__(self, spec: Spec, goal: Goal, min_size: int, max_size: int) -> None:
        check_labels_decide(spec)
        self._spec, self._goal, self._letters, self._longest = spec, goal, LetterClasses(spec), max_size
        tried = islice(_tries(self._letters.examples, min_size, max_size), max(200, _POSITIONS_TRIED // max_size))
        self.found = sorted(islice(filter(self._meets_goal, tried), _MOST_FOUND), key=len)

    def strategy(self) -> st.SearchStrategy[Trace]:
        places, wishes = st.integers(0, self._longest - 1), st.integers(0, (1 << max(len(self._spec.labels), 1)) - 1)
        edits = st.lists(st.tuples(places, places, wishes), max_size=_MOST_EDITS)
        return st.builds(self._edited, st.sampled_from(self.found), edits)

    def _edited(self, trace: Trace, edits: list[Edit]) -> Trace:
        """An edit that would miss the goal is left out."""
        for start, length, wish in edits:
            labels, start = self._letters.nearest(self._letters.class_of(wish) or 0, wish), start % len(trace)
            end = min(len(trace), start + 1 + length)
            if self._meets_goal(candidate := trace[:start] + [labels] * (end - start) + trace[end:]):
                trace = candidate
        return list(trace)

    def _meets_goal(self, trace: Trace) -> bool:
        return self._goal(frozenset(name for name, status in self._spec.run(trace).items() if not status.satisfied))


def _tries(letters: Sequence[frozenset[str]], min_size: int, max_size: int) -> Iterator[Trace]:
    """Runs of a few label sets, of every order of length, so that long bounds run out."""
    rng = random.Random(0)
    while True:
        size = rng.choice([max_size, rng.randint(min_size, max_size)])
        few, longest, trace = rng.choices(letters, k=rng.randint(1, 4)), round(size ** rng.random()), Trace()
        while len(trace) < size:
            trace += [rng.choice(few)] * rng.randint(1, longest)
        yield trace[:size]
