"""The automaton of a conjunction, from the automata of its conjuncts."""

from collections.abc import Sequence

from masa_spec.automata.bdd import Bdd
from masa_spec.automata.machine import Machine, explore
from masa_spec.automata.minimise import minimise
from masa_spec.automata.verdicts import decide
from masa_spec.automata.workshop import Workshop
from masa_spec.ir.properties import Verdict

Pair = tuple[int, int]

# Stands for every pair with a violated member, unless the rule recovers and so still needs their pasts.
VIOLATED: Pair = (-1, -1)


class Product:
    """`machine` is the product of `parts`, made two at a time and minimised in between, though not at the end.

    Slots hold the parts, then each pairing. Part i's state q counts as `renames[i][q]`, and each of `joins` gives a new
    slot's state from those of two earlier slots.
    """

    def __init__(self, parts: Sequence[Machine], workshop: Workshop) -> None:
        self.machine = parts[0]
        self.renames: list[Sequence[int]] = [range(len(parts[0]))]
        self.joins: list[tuple[int, int, dict[Pair, int]]] = []
        if len(parts) > 1:
            self._multiply(parts, workshop)

    def state(self, states: Sequence[int]) -> int:
        slots = [rename[state] for rename, state in zip(self.renames, states, strict=True)]
        for left, right, join in self.joins:
            pair = slots[left], slots[right]
            slots.append(join[pair] if pair in join else join[VIOLATED])
        return slots[-1]

    def _multiply(self, parts: Sequence[Machine], workshop: Workshop) -> None:
        minimal = [smallest(part, workshop.rule.finite) for part in parts]
        self.renames = [rename for _, rename in minimal]
        slots, work = [machine for machine, _ in minimal], workshop.work

        def join(left: int, right: int) -> int:
            nonlocal work  # one allowance for all the steps, so that many large ones are refused in time
            read = sorted({*slots[left].level, *slots[right].level})
            bdd, care = workshop.bench([workshop.order[level] for level in read], work)
            machine, pairs = _pair_up(slots[left], slots[right], bdd, care, workshop)
            rename: Sequence[int] = range(len(machine))
            if len(self.joins) < len(parts) - 2:
                bdd.spend(4 * len(machine.level))
                machine, rename = smallest(machine, workshop.rule.finite)
            work = bdd.room
            self.joins.append((left, right, dict(zip(pairs, rename, strict=True))))
            slots.append(machine)
            return len(slots) - 1

        whole, *waiting = range(len(parts))
        while waiting:
            more = waiting.pop(0)
            # Near the limit, take several parts in one step, rather than pay for steps that lead to a refusal.
            while waiting and workshop.explored // 16 < len(slots[whole]) * len(slots[more]) < workshop.explored:
                more = join(more, waiting.pop(0))
            whole = join(whole, more)
        self.machine = slots[whole]


def smallest(machine: Machine, finite: bool) -> tuple[Machine, list[int]]:
    return minimise(machine, list(zip(machine.verdicts, _good(machine, finite), strict=True)))


def _good(machine: Machine, finite: bool) -> list[bool]:
    return machine.satisfied if finite else [verdict is not Verdict.VIOLATED for verdict in machine.verdicts]


def _pair_up(left: Machine, right: Machine, bdd: Bdd, care: int, workshop: Workshop) -> tuple[Machine, list[Pair]]:
    payload, finite, violated = bdd.payload, workshop.rule.finite, Verdict.VIOLATED
    left_roots, right_roots = (
        [bdd.constrain(f, care) for f in machine.diagrams(bdd, [bdd.leaf(q) for q in range(len(machine))])]
        for machine in (left, right)
    )
    done: dict[int, int] = {}

    def joined(p: int, q: int) -> int:
        collapses = (left.verdicts[p] is violated or right.verdicts[q] is violated) and left.restarts is None
        return bdd.leaf(VIOLATED if collapses else (p, q))

    def arrive(f: int, g: int) -> int:
        return joined(payload[f], payload[g])

    def successors(state: int) -> int:
        p, q = payload[state]
        return state if p < 0 else bdd.pair(left_roots[p], right_roots[q], arrive, done)

    def restart(state: int) -> int:
        p, q = payload[state]
        assert left.restarts is not None and right.restarts is not None
        return joined(left.restarts[p], right.restarts[q])

    machine, states = explore(bdd, joined(0, 0), successors, workshop.explored, restart if left.restarts else None)
    pairs: list[Pair] = [payload[state] for state in states]
    left_good, right_good = _good(left, finite), _good(right, finite)
    return decide(machine, [p >= 0 and left_good[p] and right_good[q] for p, q in pairs], finite), pairs
