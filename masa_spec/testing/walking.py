"""`traces`: episodes drawn by walking the automata, so that none is ever thrown away."""

from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from hypothesis import strategies as st

from masa_spec.analysis.state_graph import Goal, StateGraph
from masa_spec.diagnostics import UsageError
from masa_spec.runtime.vocabulary import Trace
from masa_spec.spec import Spec, SpecLike, as_spec
from masa_spec.testing.sampling import Sampler
from masa_spec.util.text import listed

Names = str | Iterable[str] | None


def traces(
    spec: SpecLike, satisfying: Names = None, violating: Names = None, min_size: int = 1, max_size: int = 50
) -> st.SearchStrategy[Trace]:
    """Feasible whole episodes that satisfy all of `satisfying`, and fail all of `violating`.

    They shrink to short ones with few labels. If there is none, this raises `UsageError` at once.
    A rule with no automaton cannot be walked, so its episodes come from a search, which may miss some.
    """
    spec = as_spec(spec)
    if not 1 <= min_size <= max_size:
        raise UsageError(f"min_size={min_size} and max_size={max_size}: an episode has at least position 0")
    good, bad = (tuple([names] if isinstance(names, str) else names or ()) for names in (satisfying, violating))
    chosen = Spec(spec.compiled, [spec[name].name for name in good + bad])
    if not all(rule.has_automaton for rule in chosen.all_rules):
        sampler = Sampler(chosen, _goal(good, bad), min_size, max_size)
        if not sampler.found:
            none = _no_episode(good, bad, min_size, max_size, "that ")
            raise UsageError(f"a search found {none}: check that `max_size` is past the rules' bounds")
        return sampler.strategy()
    walker = _walker(spec, good, bad, min_size, max_size)
    wishes = st.integers(0, (1 << max(len(spec.labels), 1)) - 1)
    return st.lists(wishes, min_size=walker.lengths[0], max_size=walker.lengths[-1]).map(walker.walk)


def _goal(good: tuple[str, ...], bad: tuple[str, ...]) -> Goal:
    return lambda failed: failed.isdisjoint(good) and failed.issuperset(bad)


def _no_episode(good: tuple[str, ...], bad: tuple[str, ...], min_size: int, max_size: int, joint: str = "") -> str:
    wanted = [f"{verb} {listed(names)}" for verb, names in (("satisfies", good), ("violates", bad)) if names]
    return f"no episode of {min_size} to {max_size} positions {joint}{' and '.join(wanted)}"


class _Walker:
    """Each position gets the label set wished for, unless the goal would then be out of reach in the steps left."""

    def __init__(self, spec: Spec, good: tuple[str, ...], bad: tuple[str, ...], min_size: int, max_size: int) -> None:
        self.graph = graph = StateGraph(spec, good + bad, depth=max_size)
        # able[k] is where the goal can be met by exactly k more positions.
        self.able = [graph.meeting(_goal(good, bad))]
        for _ in range(max_size):
            self.able.append(graph.before(self.able[-1]))
        self.lengths = [length for length in range(min_size, max_size + 1) if self.able[length][0]]
        if not self.lengths:
            raise UsageError(_no_episode(good, bad, min_size, max_size))
        self._class_of, self._nearest = lru_cache(4096)(graph.letters.class_of), lru_cache(4096)(graph.letters.nearest)

    def walk(self, wishes: list[int]) -> Trace:
        length, state, trace = self.lengths[bisect_left(self.lengths, len(wishes))], 0, []
        for left, wish in zip(range(length - 1, -1, -1), wishes + [0] * length, strict=False):
            moves, letter = self.graph.moves[state], self._class_of(wish)
            if letter is None or not self.able[left][moves[letter]]:
                allowed = np.flatnonzero(self.able[left][moves])
                letter = int(allowed[wish % len(allowed)])
            trace.append(self._nearest(letter, wish))
            state = moves[letter]
        return trace


_walker = lru_cache(16)(_Walker)
