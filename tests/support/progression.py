"""Plain formula progression over explicit label sets. It is slow, and shares no code with the automata.

What an episode still owes is a set of alternatives, each a set of obligations on the next position. An obligation
`(formula, wanted)` asks that an until formula have that truth value there. At the end of an episode, those that want
True fail and those that want False pass.
"""

from collections.abc import Iterable, Mapping
from itertools import combinations

from masa_spec.ir import nodes
from masa_spec.ir.nodes import Node, Op, postorder

Letter = frozenset[str]
Owed = frozenset[frozenset[tuple[Node, bool]]]
# For each `a S b`: how long ago each b was that a has held ever since. Ages that can no longer differ are merged.
Memory = tuple[frozenset[int], ...]
State = tuple[Memory, Owed]

NOTHING: Owed = frozenset([frozenset()])
IMPOSSIBLE: Owed = frozenset()


def _any(options: Iterable[Owed]) -> Owed:
    alternatives = frozenset().union(*options)
    return frozenset(a for a in alternatives if not any(b < a for b in alternatives))


def _all(demands: Iterable[Owed]) -> Owed:
    result = NOTHING
    for demand in demands:
        result = _any([frozenset(a | b for a in result for b in demand)])
    return result


def _later(formula: Node, wanted: bool) -> Owed:
    return frozenset([frozenset([(formula, wanted)])])


def holds(formula: Node, letter: Letter) -> bool:
    """For a formula about one position."""
    return _demand(formula, True, letter, {}) == NOTHING


def _demand(formula: Node, wanted: bool, letter: Letter, past: Mapping[Node, bool]) -> Owed:
    """What later positions owe for `formula` to have the truth value `wanted` at this one."""

    def inner(index: int, value: bool) -> Owed:
        return _demand(formula.args[index], value, letter, past)

    both, either = (_all, _any) if wanted else (_any, _all)
    count = range(len(formula.args))
    match formula.op:
        case Op.NOT:
            return inner(0, not wanted)
        case Op.AND:
            return both(inner(i, wanted) for i in count)
        case Op.IFF:
            return _any(_all([inner(0, value), inner(1, value == wanted)]) for value in (True, False))
        case Op.AT_MOST:
            # Too much is reached by the terms that push the count up, and little enough by those that keep it down.
            weights, bound = formula.value
            up = [weight > 0 for weight in weights]
            base = sum(w for w, u in zip(weights, up, strict=True) if u == wanted)
            return _any(
                _all(inner(i, up[i] != wanted) for i in chosen)
                for size in range(len(weights) + 1)
                for chosen in combinations(count, size)
                if (base + sum(abs(weights[i]) for i in chosen) * (-1 if wanted else 1) <= bound) == wanted
            )
        case Op.UNTIL:
            low, high, _ = formula.value
            rest = nodes.until(formula.args[0], formula.args[1], max(low - 1, 0), high and high - 1)
            waiting = both([inner(0, wanted), _later(rest, wanted)])
            return waiting if low else inner(1, wanted) if high == 0 else either([inner(1, wanted), waiting])
    value = past[formula] if formula.op is Op.SINCE else formula.op is Op.TRUE or formula.value in letter
    return NOTHING if value == wanted else IMPOSSIBLE


class Progression:
    """The states of one formula, unminimised."""

    def __init__(self, formula: Node) -> None:
        self._pasts = [node for node in postorder([formula]) if node.op is Op.SINCE]
        self.whole = _later(nodes.until(nodes.TRUE, formula, 0, 0), True)
        self.start: State = (frozenset(),) * len(self._pasts), self.whole
        self._steps: dict[tuple[State, Letter], State] = {}

    def step(self, state: State, letter: Letter) -> State:
        if (state, letter) not in self._steps:
            memory, owed = state
            past: dict[Node, bool] = {}
            remembered = []
            for formula, ages in zip(self._pasts, memory, strict=True):
                low, high, _ = formula.value
                left, right = (_demand(arg, True, letter, past) == NOTHING for arg in formula.args)
                now = {age + 1 for age in ages if left} | ({0} if right else set())
                now = {min(age, low) for age in now} if high is None else {age for age in now if age <= high}
                past[formula] = any(age >= low for age in now)
                remembered.append(frozenset(now))
            owed = _any(_all(_demand(*obligation, letter, past) for obligation in option) for option in owed)
            self._steps[state, letter] = tuple(remembered), owed
        return self._steps[state, letter]


def may_end(state: State) -> bool:
    return any(not any(wanted for _, wanted in option) for option in state[1])
