"""The spec's labels, and which sets of them are feasible."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from masa_spec.automata.bdd import FALSE, TRUE, Bdd, TooLarge
from masa_spec.automata.propositions import encoder
from masa_spec.diagnostics import Issue, Span
from masa_spec.ir.nodes import Node, Op, label, postorder
from masa_spec.ir.predicates import STEPPED
from masa_spec.ir.properties import Module
from masa_spec.smt.comparisons import related_groups, visible
from masa_spec.smt.number_line import outcomes_on_a_line
from masa_spec.util.groups import connected
from masa_spec.util.recursion import Recursion, trampoline

MAX_OUTCOMES = 2_000
_MAX_WORK = 4_000_000


class FeasibleSets(NamedTuple):
    """What is feasible for a group of labels, whatever the other labels are."""

    labels: tuple[str, ...]
    diagram: int


class _Bits(dict[str, int]):
    """Each label's bit in a letter, made on first use: all of them would take quadratic memory."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.column = {name: i for i, name in enumerate(labels)}

    def __missing__(self, name: str) -> int:
        return self.setdefault(name, 1 << self.column[name])


class Alphabet:
    """Raises `Issue` if no label set is feasible. Only read once made, so threads can share it."""

    def __init__(self, module: Module) -> None:
        self.labels = module.labels
        self.bit = _Bits(module.labels)
        self.column = self.bit.column
        builder = _Builder(module)
        self.constraints, self.assumptions = builder.constraints, builder.assumptions
        self._bdd = builder.bdd
        self._names = [atom.value if atom.op is Op.LABEL else "" for atom in builder.levels]
        self._constraint_on = {name: constraint for constraint in self.constraints for name in constraint.labels}
        self._bdd.forget()

    def holds(self, diagram: int, letter: int) -> bool:
        """Whether a constraint's or an assumption's diagram holds for `letter`, a sum of `bit`s."""
        return self._bdd.holds(diagram, lambda level: letter & self.bit[self._names[level]])

    def tie(self, name: str) -> str:
        """A key that is the same for all the labels that feasibility links with this one."""
        return self._constraint_on[name].labels[0] if name in self._constraint_on else name

    def order(self, used: Sequence[str]) -> tuple[str, ...]:
        """A variable order: `used` as it is, and each linked label behind the used one that precedes it here."""
        followers: dict[str, list[str]] = {name: [] for name in used}
        for constraint in self._constraints_on(used):
            leader = next(name for name in constraint.labels if name in followers)
            for name in constraint.labels:
                if name in followers:
                    leader = name
                else:
                    followers[leader].append(name)
        return tuple(name for leader, others in followers.items() for name in (leader, *others))

    def feasible(self, names: Sequence[str], target: Bdd, levels: Mapping[str, int]) -> int:
        """A diagram in `target` of the values of `names` that some feasible label set has."""
        kept = {name: levels[name] for name in names}
        project = _projection(self._bdd, target, lambda level: kept.get(self._names[level]))
        return target.conjoin([project(constraint.diagram) for constraint in self._constraints_on(names)])

    def _constraints_on(self, names: Iterable[str]) -> list[FeasibleSets]:
        found = (self._constraint_on[name] for name in names if name in self._constraint_on)
        return list({constraint.diagram: constraint for constraint in found}.values())


def _projection(source: Bdd, target: Bdd, new_level: Callable[[int], int | None]) -> Callable[[int], int]:
    """A function that copies diagrams, quantifying away each variable that has no new level."""
    done = {FALSE: FALSE, TRUE: TRUE}

    def project(f: int) -> int:
        for node in source.bottom_up([f], done):
            level, low, high = new_level(source.level[node]), done[source.low[node]], done[source.high[node]]
            done[node] = target.or_(low, high) if level is None else target.branch(level, low, high)
        return done[f]

    return project


class _Fact(NamedTuple):
    diagram: int
    atoms: list[Node]
    span: Span
    assumed: bool = False


class _Builder:
    """States every fact over labels, comparisons and presences, then quantifies away all but the labels."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.bdd = Bdd(_MAX_WORK)
        self.levels: dict[Node, int] = {}
        self.encode = encoder(self.bdd, self._variable)
        self.constraints: list[FeasibleSets] = []
        self.assumptions: list[int] = []
        self.place = Span(module.source, 0, 0)
        try:
            for group in connected(self._facts(), lambda fact: fact.atoms):
                self._conclude(group)
        except TooLarge:
            message = "the assumptions and defined labels relate too many labels to work out which sets are feasible"
            raise Issue("limit", self.place, message, "relate fewer labels to each other") from None

    def _variable(self, node: Node) -> int | None:
        if node.op in (Op.LABEL, Op.COMPARE, Op.PRESENT):
            return self.bdd.variable(self.levels.setdefault(node, len(self.levels)))
        return None

    def _facts(self) -> list[_Fact]:
        bdd, definitions, owner = self.bdd, [], {}
        for name, formula in self.module.definitions.items():
            self.place, atoms = self.module.spans[name], _atoms(formula)
            for atom in atoms:
                if atom.op is Op.COMPARE and atom not in owner:
                    owner[atom] = self.place
                    for flag in _flags([atom]):  # numbered now, to lie beside the comparison
                        self.encode(flag)
            meaning = self.encode(formula)
            defined = bdd.ite(self.encode(label(name)), meaning, meaning ^ 1)
            definitions.append(_Fact(defined, [*atoms, label(name)], self.place))
        facts = [self._outcomes(group, owner[group[-1]]) for group in related_groups(list(owner))]
        # Joined to each definition now: a conjunction of definitions alone can be exponentially larger.
        known = {atom: fact.diagram for fact in facts for atom in fact.atoms if atom.op is Op.COMPARE}
        for i, fact in enumerate(definitions):
            if len(fact.atoms) == 2 and owner.get(fact.atoms[0]) == fact.span:  # it lies beside its one comparison
                continue
            context = bdd.conjoin(list(dict.fromkeys(known.get(atom, TRUE) for atom in fact.atoms)))
            definitions[i] = fact._replace(diagram=bdd.and_(context, fact.diagram))
        for atom, span in owner.items():
            facts += [self._implies(atom, flag, span) for flag in atom.args[2:]]
            facts += [self._implies(STEPPED, flag, span) for flag in _flags([atom]) if STEPPED in self.levels]
        facts += definitions
        for formula, span in self.module.assumptions:
            self.place = span
            self.assumptions.append(self.encode(formula))
            conjuncts = postorder([formula], lambda node: node.args if node.op is Op.AND else ())
            facts += [_Fact(self.encode(c), _atoms(c), self.place, True) for c in conjuncts if c.op is not Op.AND]
        return facts

    def _implies(self, cause: Node, effect: Node, span: Span) -> _Fact:
        return _Fact(self.bdd.or_(self.encode(cause) ^ 1, self.encode(effect)), [cause, effect], span)

    def _outcomes(self, comparisons: list[Node], span: Span) -> _Fact:
        self.place = span
        atoms = sorted([*comparisons, *_flags(comparisons)], key=self.levels.__getitem__)
        if (found := outcomes_on_a_line(atoms, MAX_OUTCOMES)) is None:
            from masa_spec.smt.solver import Solver

            found = list(islice(Solver().outcomes(atoms), MAX_OUTCOMES + 1))
        if len(found) > MAX_OUTCOMES:
            message = f"the comparisons related to this label are past the limit of {MAX_OUTCOMES:,} joint outcomes"
            raise Issue("limit", span, message, "compare fewer readings with each other, or use a `label_fn`")

        return _Fact(self._one_of(found, [self.levels[atom] for atom in atoms]), atoms, span)

    def _one_of(self, outcomes: list[int], levels: list[int]) -> int:
        """The diagram that holds on just these outcomes. Bit i of each is the variable at `levels[i]`."""
        done: dict[tuple[int, tuple[int, ...]], int] = {}

        def diagram(i: int, codes: tuple[int, ...]) -> Recursion[int]:
            if not codes or i == len(levels):
                return TRUE if codes else FALSE
            if (i, codes) not in done:
                self.bdd.spend(len(levels) // 400)  # for the long codes that the cache holds
                low = yield diagram(i + 1, tuple([code >> 1 for code in codes if not code & 1]))
                high = yield diagram(i + 1, tuple([code >> 1 for code in codes if code & 1]))
                done[i, codes] = self.bdd.node(levels[i], low, high)
            return done[i, codes]

        return trampoline(diagram(0, tuple(outcomes)))

    def _conclude(self, facts: list[_Fact]) -> None:
        bdd, self.place = self.bdd, facts[-1].span
        names = {self.levels[atom]: atom.value for fact in facts for atom in fact.atoms if atom.op is Op.LABEL}
        given = bdd.conjoin([fact.diagram for fact in facts if not fact.assumed])
        given = _projection(bdd, bdd, lambda level: level if level in names else None)(given)
        assumed = [fact for fact in facts if fact.assumed]
        feasible = bdd.and_(given, bdd.conjoin([fact.diagram for fact in assumed]))
        if feasible == FALSE:
            culprit = next(fact for fact in assumed if (given := bdd.and_(given, fact.diagram)) == FALSE)
            message = "no label set meets this assumption, together with the definitions and assumptions before it"
            raise Issue("contradiction", culprit.span, message, "every episode would be an error: weaken or remove it")
        if feasible != TRUE:
            self.constraints.append(FeasibleSets(tuple(names[level] for level in sorted(names)), feasible))


def _atoms(formula: Node) -> list[Node]:
    nodes = postorder([formula], lambda node: () if node.op is Op.COMPARE else node.args)
    return [node for node in nodes if node.op in (Op.LABEL, Op.COMPARE)]


def _flags(comparisons: list[Node]) -> list[Node]:
    """The presences that the comparisons, or the signals that the solver sees in them, depend on."""
    return [node for node in postorder(comparisons, visible) if node.op is Op.PRESENT]
