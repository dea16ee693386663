"""Works out which label sets the definitions and the assumptions allow."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from masa_spec.automata.bdd import FALSE, TRUE, Bdd, TooLarge
from masa_spec.automata.propositions import encoder
from masa_spec.diagnostics import Issue, Span
from masa_spec.ir.nodes import CONNECTIVES, Node, Op, connected_by, label, postorder, substituted
from masa_spec.ir.predicates import STEPPED
from masa_spec.ir.properties import Module
from masa_spec.smt.comparisons import related_groups, visible
from masa_spec.smt.outcomes import joint_outcomes
from masa_spec.util.groups import connected
from masa_spec.util.recursion import Recursion, trampoline

_MAX_WORK = 4_000_000
_FEW = 8  # comparisons

Outcomes = dict[tuple[Node, ...], list[int] | None]


class LabelGroup(NamedTuple):
    """What is feasible for a group of labels, whatever the other labels are."""

    labels: tuple[str, ...]
    diagram: int


class FeasibleSets:
    """Raises `Issue` if no label set is feasible. `outcomes` keeps the solver's answers for the next one."""

    def __init__(self, module: Module, outcomes: Outcomes) -> None:
        builder = _Builder(module, outcomes, by_labels=False)
        if not builder.build() and not (module.definitions and (builder := _Builder(module, outcomes, True)).build()):
            message = "the assumptions relate too many labels to work out which sets are feasible"
            raise Issue("limit", builder.place, message, "relate fewer labels to each other")
        self.groups, self.assumptions, self._bdd = builder.groups, builder.assumptions, builder.bdd
        self.group_of = {name: group for group in self.groups for name in group.labels}
        self._names = [atom.value if atom.op is Op.LABEL else "" for atom in builder.levels]
        self._bdd.forget()

    def holds(self, diagram: int, letter: int, bit: Mapping[str, int]) -> bool:
        """Whether a group's or an assumption's diagram holds for `letter`, a sum of bits."""
        return self._bdd.holds(diagram, lambda level: letter & bit[self._names[level]])

    def projected(self, names: Sequence[str], target: Bdd, levels: Mapping[str, int]) -> int:
        """A diagram in `target` of the values of `names` that some feasible label set has."""
        kept = {name: levels[name] for name in names}
        project = _projection(self._bdd, target, lambda level: kept.get(self._names[level]))
        return target.conjoin([project(group.diagram) for group in self.groups_of(names)])

    def groups_of(self, names: Iterable[str]) -> list[LabelGroup]:
        found = (self.group_of[name] for name in names if name in self.group_of)
        return list({group.diagram: group for group in found}.values())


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
    """States every fact over labels, comparisons and presences, then quantifies away all but the labels.

    Where comparisons have too many joint outcomes, or everywhere if `by_labels`, it lists those of the labels instead.
    """

    def __init__(self, module: Module, outcomes: Outcomes, by_labels: bool) -> None:
        self.module, self._known_outcomes, self._by_labels = module, outcomes, by_labels
        self.bdd = Bdd(_MAX_WORK)
        self.levels: dict[Node, int] = {}
        self.encode = encoder(self.bdd, self._variable)
        self.groups: list[LabelGroup] = []
        self.assumptions: list[int] = []
        self.place = Span(module.source, 0, 0)
        self._atoms = {name: _atoms(formula) for name, formula in module.definitions.items()}

    def build(self) -> bool:
        """False if the diagrams grow too large."""
        try:
            for facts in connected(self._definitions() + self._assumptions(), lambda fact: fact.atoms):
                self._conclude(facts)
        except TooLarge:
            return False
        return True

    def _variable(self, node: Node) -> int | None:
        return None if node.op in CONNECTIVES else self.bdd.variable(self.levels.setdefault(node, len(self.levels)))

    def _definitions(self) -> list[_Fact]:
        if not self._atoms:
            return []
        comparisons = dict.fromkeys(atom for atoms in self._atoms.values() for atom in atoms if atom.op is Op.COMPARE)
        related = {atom: tuple(group) for group in related_groups(list(comparisons)) for atom in group}
        self._order_variables(related)
        leader = {atom: group[0] for atom, group in related.items()}

        def ties(name: str) -> list[Node]:
            return [label(name), *(leader.get(atom, atom) for atom in self._atoms[name])]

        facts = []
        for names in connected(list(self._atoms), ties):
            self.place = self.module.spans[names[-1]]
            leaders = dict.fromkeys(leader[atom] for name in names for atom in self._atoms[name] if atom in leader)
            groups = [
                self._outcomes([*related[atom], *_flags(related[atom])]) for atom in leaders if not self._by_labels
            ]
            listed = [fact for fact in groups if fact is not None]
            facts += self._of_comparisons(names, listed) if len(listed) == len(leaders) else self._of_labels(names)
        return facts

    def _order_variables(self, related: Mapping[Node, Sequence[Node]]) -> None:
        """Each label lies beside its comparisons, and those of a small group lie together, as a lidar beam's do."""
        users: dict[Node, list[str]] = {}
        for name, atoms in self._atoms.items():
            for atom in atoms if len(atoms) <= _FEW else ():
                users.setdefault(atom, []).append(name)

        def place(*atoms: Node) -> None:
            for atom in atoms:
                if atom not in self.levels:
                    for node in [*_flags([atom]), atom]:
                        self.levels.setdefault(node, len(self.levels))

        for name, atoms in self._atoms.items():
            for atom in [atom for atom in atoms if atom not in self.levels]:
                for other in related[atom] if 0 < len(related.get(atom, ())) <= _FEW else [atom]:
                    place(other)
                    for user in users.pop(other, ()) if other.op is Op.COMPARE else ():
                        place(*self._atoms[user], label(user))
            place(label(name))

    def _of_comparisons(self, names: list[str], groups: list[_Fact]) -> list[_Fact]:
        bdd, facts, seen = self.bdd, list(groups), set[Node]()
        known = {atom: fact.diagram for fact in groups for atom in fact.atoms if atom.op is Op.COMPARE}
        for name in names:
            self.place, atoms = self.module.spans[name], self._atoms[name]
            meaning = self.encode(self.module.definitions[name])
            defined = bdd.ite(self.encode(label(name)), meaning, meaning ^ 1)
            # Joined to each definition now: a conjunction of definitions alone can be exponentially larger.
            if atoms[1:] or seen.intersection(atoms):
                defined = bdd.and_(bdd.conjoin(list(dict.fromkeys(known.get(atom, TRUE) for atom in atoms))), defined)
            for atom in atoms:
                if atom.op is Op.COMPARE and atom not in seen:
                    seen.add(atom)
                    facts += [self._implies(atom, flag) for flag in atom.args[2:]]
                    facts += [self._implies(STEPPED, flag) for flag in _flags([atom]) if STEPPED in self.levels]
            facts.append(_Fact(defined, [*atoms, label(name)], self.place))
        return facts

    def _of_labels(self, names: list[str]) -> list[_Fact]:
        """With too many outcomes, the labels count as unrelated."""
        meanings: dict[Node, Node] = {}
        for name in names:
            formula = self.module.definitions[name]
            meanings[label(name)] = substituted(formula, lambda n: None if n.op in CONNECTIVES else meanings.get(n, n))
        fact = self._outcomes(list(meanings), meanings)
        return [] if fact is None else [fact]

    def _assumptions(self) -> list[_Fact]:
        facts = []
        for formula, span in self.module.assumptions:
            self.place = span
            self.assumptions.append(self.encode(formula))
            conjuncts = postorder([formula], lambda node: node.args if node.op is Op.AND else ())
            facts += [_Fact(self.encode(c), _atoms(c), self.place, True) for c in conjuncts if c.op is not Op.AND]
        return facts

    def _implies(self, cause: Node, effect: Node) -> _Fact:
        return _Fact(self.bdd.or_(self.encode(cause) ^ 1, self.encode(effect)), [cause, effect], self.place)

    def _outcomes(self, atoms: list[Node], meanings: Mapping[Node, Node] | None = None) -> _Fact | None:
        atoms = sorted(atoms, key=self.levels.__getitem__)
        formulas = tuple(atoms if meanings is None else map(meanings.__getitem__, atoms))
        if formulas not in self._known_outcomes:
            self._known_outcomes[formulas] = joint_outcomes(formulas)
        if (found := self._known_outcomes[formulas]) is None:
            return None
        return _Fact(self._one_of(found, [self.levels[atom] for atom in atoms]), atoms, self.place)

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
            self.groups.append(LabelGroup(tuple(names[level] for level in sorted(names)), feasible))


def _atoms(formula: Node) -> list[Node]:
    return [node for node in postorder([formula], connected_by) if node.op not in CONNECTIVES]


def _flags(comparisons: Sequence[Node]) -> list[Node]:
    """The presences that the comparisons, or the signals that the solver sees in them, depend on."""
    return [node for node in postorder(comparisons, visible) if node.op is Op.PRESENT]
