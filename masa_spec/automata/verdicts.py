"""Which states follow a good or a bad prefix (Kupferman and Vardi, "Model checking of safety properties", 2001)."""

from collections import defaultdict, deque
from collections.abc import Sequence
from itertools import compress

from masa_spec.automata.bdd import FALSE, TRUE, Bdd
from masa_spec.automata.symbolic_dfa import SymbolicDFA, explore
from masa_spec.ir.properties import Verdict


def decide(dfa: SymbolicDFA, good: list[bool], finite: bool) -> SymbolicDFA:
    """Sets the verdicts. An episode must end in a `good` state if `finite`, and otherwise stay in them for ever."""
    parents = dfa.parents()
    if finite:
        alive = _reaching(dfa, parents, [~q for q, ok in enumerate(good) if ok])
    else:
        alive = good = _able_to_avoid(dfa, parents, [~q for q, ok in enumerate(good) if not ok])
    at_risk = _reaching(dfa, parents, [~q for q, ok in enumerate(good) if not ok])
    pending, satisfied, violated = Verdict
    dfa.verdicts = [(pending if r else satisfied) if a else violated for a, r in zip(alive, at_risk, strict=True)]
    dfa.satisfied = good
    return dfa


def _reaching(dfa: SymbolicDFA, parents: list[tuple[int, ...]], targets: list[int]) -> list[bool]:
    reached = [False] * len(parents)
    for reference in targets:
        reached[reference] = True
    for reference in targets:
        for parent in parents[reference]:
            if not reached[parent]:
                reached[parent] = True
                targets.append(parent)
    return reached[len(dfa.level) :][::-1]


def _able_to_avoid(dfa: SymbolicDFA, parents: list[tuple[int, ...]], doomed: list[int]) -> list[bool]:
    ways_out = [2] * len(dfa.level) + [1] * len(dfa)
    for reference in doomed:
        ways_out[reference] = 0
    for reference in doomed:
        for parent in parents[reference]:
            ways_out[parent] -= 1
            if not ways_out[parent]:
                doomed.append(parent)
    return [count > 0 for count in reversed(ways_out[len(dfa.level) :])]


def repeating_into(dfa: SymbolicDFA, bdd: Bdd, goals: Sequence[int]) -> list[int]:
    """For each state, the label sets that, read again and again, lead to a state q for which they are in `goals[q]`."""
    parents = dfa.parents()
    value = [FALSE] * len(dfa.level) + list(reversed(goals))
    queue = deque(dict.fromkeys(parent for q, goal in enumerate(goals) if goal != FALSE for parent in parents[~q]))
    queued = set(queue)
    while queue:
        at = queue.popleft()
        queued.remove(at)
        bdd.spend(1)
        if at < 0:
            new = bdd.or_(value[at], value[dfa.roots[~at]])
        else:
            new = bdd.branch(dfa.level[at], value[dfa.low[at]], value[dfa.high[at]])
        if new != value[at]:
            value[at] = new
            queue += [parent for parent in parents[at] if parent not in queued]
            queued.update(parents[at])
    return value[len(dfa.level) :][::-1]


def repeating_stays_satisfied(dfa: SymbolicDFA, bdd: Bdd) -> list[int]:
    """For each state, the label sets that keep it satisfied if they are read for ever."""
    return [f ^ 1 for f in repeating_into(dfa, bdd, [FALSE if ok else TRUE for ok in dfa.satisfied])]


def judged_by_repetition(dfa: SymbolicDFA, bdd: Bdd, hidden: Sequence[tuple[int, int]]) -> SymbolicDFA:
    """The same verdicts, in states that are `satisfied` if the rule holds with the last labels repeated for ever.

    A missing label may repeat as either value. `hidden` has the level that says that one is missing, and its own.
    """
    lasting = repeating_stays_satisfied(dfa, bdd)
    for levels in hidden:
        missing, value = map(bdd.variable, levels)
        lasting = [bdd.ite(missing, bdd.or_(bdd.constrain(f, value), bdd.constrain(f, value ^ 1)), f) for f in lasting]
    arrivals = [bdd.ite(f, bdd.leaf((q, True)), bdd.leaf((q, False))) for q, f in enumerate(lasting)]
    diagrams = dfa.diagrams(bdd, arrivals)

    def twin(leaf: int) -> int:
        state, satisfied = bdd.payload[leaf]
        return bdd.leaf((dfa.twin(state), satisfied))

    start, links = bdd.leaf((0, True)), (None, None if dfa.steady is None else twin)
    refined, states = explore(bdd, start, lambda leaf: diagrams[bdd.payload[leaf][0]], 2 * len(dfa), *links)
    refined.verdicts = [dfa.verdicts[bdd.payload[leaf][0]] for leaf in states]
    refined.satisfied = [bdd.payload[leaf][1] for leaf in states]
    refined.factors = dfa.factors and dfa.factors_at([bdd.payload[leaf][0] for leaf in states])
    return refined


def accepts_at_every_long_length(dfa: SymbolicDFA) -> bool:
    """Whether each state that is not violated can reach one that can stay satisfied for ever."""
    parents = dfa.parents()
    lasting = _able_to_avoid(dfa, parents, [~q for q, ok in enumerate(dfa.satisfied) if not ok])
    able = _reaching(dfa, parents, [~q for q, ok in enumerate(lasting) if ok])
    return all(ok or verdict is Verdict.VIOLATED for ok, verdict in zip(able, dfa.verdicts, strict=True))


def harmless(dfa: SymbolicDFA, bdd: Bdd) -> int:
    """The label sets on which no state becomes violated."""
    alive = [verdict is not Verdict.VIOLATED for verdict in dfa.verdicts]
    diagrams = dfa.diagrams(bdd, [TRUE if ok else FALSE for ok in alive])
    return bdd.conjoin(list(set(compress(diagrams, alive))))


def can_be_finished(dfa: SymbolicDFA, bdd: Bdd, allowed: int) -> bool:
    """Whether the `allowed` label sets can lead each state that is not violated to one that is satisfied for good."""
    finished = [q for q, verdict in enumerate(dfa.verdicts) if verdict is Verdict.SATISFIED]
    if not finished:
        return False
    conditions, sources = dfa.conditions(bdd, range(max(dfa.level, default=0) + 1)), defaultdict(list)
    for q, root in enumerate(dfa.roots):
        for target, condition in conditions[root].items():
            if bdd.and_(condition, allowed) != FALSE:
                sources[target].append(q)
    reached = set(finished)
    for target in finished:
        finished += [q for q in sources[target] if q not in reached]
        reached.update(sources[target])
    return all(q in reached or verdict is Verdict.VIOLATED for q, verdict in enumerate(dfa.verdicts))
