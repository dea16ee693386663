"""Works out what each state already decides, by looking at its continuations."""

import math
from collections import deque
from collections.abc import Sequence

from masa_spec.automata.bdd import FALSE, TRUE, Bdd
from masa_spec.automata.machine import Machine, explore
from masa_spec.ir.properties import Verdict


def decide(machine: Machine, good: list[bool], finite: bool) -> Machine:
    """Sets the verdicts. An episode must end in a `good` state if `finite`, and otherwise stay in them for ever."""
    parents = machine.parents()
    if finite:
        alive = _reaching(machine, parents, [~q for q, ok in enumerate(good) if ok])
    else:
        alive = good = _able_to_avoid(machine, parents, [~q for q, ok in enumerate(good) if not ok])
    at_risk = _reaching(machine, parents, [~q for q, ok in enumerate(good) if not ok])
    pending, satisfied, violated = Verdict
    machine.verdicts = [(pending if r else satisfied) if a else violated for a, r in zip(alive, at_risk, strict=True)]
    machine.satisfied = good
    return machine


def _reaching(machine: Machine, parents: list[tuple[int, ...]], targets: list[int]) -> list[bool]:
    reached = [False] * len(parents)
    for reference in targets:
        reached[reference] = True
    for reference in targets:
        for parent in parents[reference]:
            if not reached[parent]:
                reached[parent] = True
                targets.append(parent)
    return reached[len(machine.level) :][::-1]


def _able_to_avoid(machine: Machine, parents: list[tuple[int, ...]], doomed: list[int]) -> list[bool]:
    ways_out = [2] * len(machine.level) + [1] * len(machine)
    for reference in doomed:
        ways_out[reference] = 0
    for reference in doomed:
        for parent in parents[reference]:
            ways_out[parent] -= 1
            if not ways_out[parent]:
                doomed.append(parent)
    return [count > 0 for count in reversed(ways_out[len(machine.level) :])]


def repeating_into(machine: Machine, bdd: Bdd, goals: Sequence[int]) -> list[int]:
    """For each state, the label sets that, read again and again, lead to a state q for which they are in `goals[q]`."""
    parents = machine.parents()
    value = [FALSE] * len(machine.level) + list(reversed(goals))
    queue = deque(dict.fromkeys(parent for q, goal in enumerate(goals) if goal != FALSE for parent in parents[~q]))
    queued = set(queue)
    while queue:
        at = queue.popleft()
        queued.remove(at)
        bdd.spend(1)
        if at < 0:
            new = bdd.either(value[at], value[machine.roots[~at]])
        else:
            new = bdd.branch(machine.level[at], value[machine.low[at]], value[machine.high[at]])
        if new != value[at]:
            value[at] = new
            queue += [parent for parent in parents[at] if parent not in queued]
            queued.update(parents[at])
    return value[len(machine.level) :][::-1]


def repeating_stays_satisfied(machine: Machine, bdd: Bdd) -> list[int]:
    """For each state, the label sets that keep it satisfied if they are read for ever."""
    return [f ^ 1 for f in repeating_into(machine, bdd, [FALSE if ok else TRUE for ok in machine.satisfied])]


def judged_by_repetition(machine: Machine, bdd: Bdd, limit: int) -> Machine:
    """The same verdicts, in states that are `satisfied` if the rule holds with the last labels repeated for ever."""
    lasting = repeating_stays_satisfied(machine, bdd)
    arrivals = [bdd.choose(f, bdd.leaf((q, True)), bdd.leaf((q, False))) for q, f in enumerate(lasting)]
    diagrams = machine.diagrams(bdd, arrivals)
    refined, states = explore(bdd, bdd.leaf((0, True)), lambda leaf: diagrams[bdd.payload[leaf][0]], limit)
    refined.verdicts = [machine.verdicts[bdd.payload[leaf][0]] for leaf in states]
    refined.satisfied = [bdd.payload[leaf][1] for leaf in states]
    return refined


def accepts_at_every_long_length(machine: Machine) -> bool:
    """Whether each state that is not violated can reach one that can stay satisfied for ever."""
    parents = machine.parents()
    lasting = _able_to_avoid(machine, parents, [~q for q, ok in enumerate(machine.satisfied) if not ok])
    able = _reaching(machine, parents, [~q for q, ok in enumerate(lasting) if ok])
    return all(ok or verdict is Verdict.VIOLATED for ok, verdict in zip(able, machine.verdicts, strict=True))


def distances_to(machine: Machine, verdict: Verdict) -> list[float]:
    """For each state, the fewest positions that lead to `verdict`."""
    parents = machine.parents()
    distance = [math.inf] * len(parents)
    queue = deque((0, ~q) for q, own in enumerate(machine.verdicts) if own is verdict)
    while queue:
        steps, at = queue.popleft()
        if distance[at] == math.inf:
            distance[at] = steps
            queue.extendleft((steps, parent) for parent in parents[at] if parent >= 0)
            queue.extend((steps + 1, parent) for parent in parents[at] if parent < 0)
    return distance[len(machine.level) :][::-1]
