"""Compiles many formulas that differ mostly in their labels.

A formula's *template* has a fresh label for each one that is written. Each template is lowered once, and each of its
conjuncts gets one automaton, which is then copied for every choice of labels. Any other is compiled as it stands.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from masa_spec.automata.alphabet import Alphabet
from masa_spec.automata.bdd import TooLarge
from masa_spec.automata.context import BuildContext
from masa_spec.automata.decompose import conjunct_dfa, prepared
from masa_spec.automata.rewriting import conjuncts
from masa_spec.diagnostics import Issue, Source, Span, SpecError, UsageError
from masa_spec.ir.nodes import Node, Op, conjunction, label, labels_in, substituted
from masa_spec.ir.properties import Module, Rule
from masa_spec.lowering.statements import check
from masa_spec.runtime.rules import RuleProperty
from masa_spec.runtime.task_sets.letter_list import LetterList
from masa_spec.runtime.task_sets.task_table import TaskTable
from masa_spec.runtime.vocabulary import Vocabulary
from masa_spec.syntax.keywords import written

# In such a text, a word that is a label's name can mean nothing else.
_PLAIN = re.compile(r"(?!.*\b(?:forall|exists|obs|info|action)\b)[\w\s!&|()<>=\[\]:,-]*", re.S | re.A)
_PUNCTUATION, _PART = re.compile(r"([()&])"), r"\s*(?:F\s*\(\)|\(\)|F\s+\w+)\s*"
_CONJUNCTION = re.compile(f"{_PART}(?:&{_PART})+")  # with what stands in parentheses left out
_FRESH = "\N{EMPTY SET}"  # starts the name of a fresh label
_MOST_LABELS = 60  # in one conjunct of a template, so that their values fit in a number
_STATES_A_COPY, _MOST_STATES = 500, 25_000

Template = tuple[str, ...]  # the text between the labels


class Filled(NamedTuple):
    """A template's formula, and the labels to fill it with."""

    template: Node
    names: list[str]


class Compiled(NamedTuple):
    """`starts` has, for each task, the first row of each of its conjuncts."""

    vocabulary: Vocabulary
    table: TaskTable
    starts: list[list[int]]


def from_rules(rules: Sequence[RuleProperty]) -> Compiled:
    table = TaskTable(LetterList(rules[0].vocabulary))
    starts = [_added(table, rule) for rule in rules]
    table.analyse()
    return Compiled(rules[0].vocabulary, table, starts)


def from_texts(header: Source, formulas: Sequence[str], max_states: int) -> Compiled:
    bare = _module(header, [_as_task(0, "F true")])
    if len(bare.properties) > 1:
        name = bare.properties[0].name
        raise UsageError(
            f"the text before the formulas has the property `{name}`, which no task would check: remove it"
        )
    templated = _templated(header, bare, formulas)
    others = [index for index in range(len(formulas)) if index not in templated]
    module = _module(header, [_as_task(index, formulas[index]) for index in others]) if others else bare
    try:
        vocabulary = Vocabulary(module, Alphabet(module))
        table = TaskTable(LetterList(vocabulary))
        starts = _copied(table, vocabulary, templated, max_states)
        table.analyse()
        starts = {index: own for index, own in starts.items() if not own[1:] or table.can_stay_apart(own)}
        rules = dict(zip(others, _rules(module), strict=False))
        for index in sorted(templated.keys() - starts.keys()):
            rules[index] = _instance(index, formulas[index], templated[index])
        starts |= {i: _added(table, RuleProperty(rule, vocabulary, max_states)) for i, rule in rules.items()}
    except Issue as issue:
        raise issue.as_error() from None
    if rules:
        table.analyse()
    return Compiled(vocabulary, table, [starts[index] for index in range(len(formulas))])


def _as_task(index: int, formula: str) -> Source:
    return Source.of(f'task "#{index}": {formula}', f"<task {index}>", (1 << 60, index + 1))


def _module(header: Source, tasks: Sequence[Source]) -> Module:
    analysis = check(header, more=tasks)
    if analysis.module is None:
        raise SpecError(analysis.errors)
    return analysis.module


def _fresh(place: int) -> str:
    return f"{_FRESH}{place}"


def _templated(header: Source, bare: Module, formulas: Sequence[str]) -> dict[int, list[Filled]]:
    """By index, the parts of each formula that has templates."""
    if any(name.startswith(_FRESH) for name in bare.labels):
        return {}
    names = [name for name in bare.labels if written(name) == name and name not in bare.missing]
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, names)) or '(?!)'})\b")
    plain = (index for index, formula in enumerate(formulas) if _PLAIN.fullmatch(formula))
    split = {index: list(map(pattern.split, _parts(formulas[index]))) for index in plain}
    lowered = _lowered(header, list(dict.fromkeys(tuple(part[::2]) for parts in split.values() for part in parts)))
    with_all = (index for index, parts in split.items() if all(tuple(part[::2]) in lowered for part in parts))
    return {index: [Filled(lowered[tuple(part[::2])], part[1::2]) for part in split[index]] for index in with_all}


def _parts(formula: str) -> list[str]:
    """Splits a conjunction of groups and of `F`s, since its parts have far fewer templates than the whole."""
    parts, outline, depth = [""], "", 0
    for piece in _PUNCTUATION.split(formula):
        depth -= piece == ")"
        outline += "" if depth else piece
        if piece == "&" and not depth:
            parts.append("")
        else:
            parts[-1] += piece
        depth += piece == "("
    return [part.strip() for part in parts] if _CONJUNCTION.fullmatch(outline) else [formula]


def _lowered(header: Source, templates: list[Template]) -> dict[Template, Node]:
    """Leaves out what is better lowered as it stands: for its readings, or so that an error is in the user's words."""
    fresh = [f'"{_fresh(place)}"' for place in range(max(map(len, templates), default=1))]
    texts = ("".join(map(str.__add__, template, [*fresh[: len(template) - 1], ""])) for template in templates)
    declaration = Source(f"labels {', '.join(fresh)}", imported_at=(1 << 60, 0))
    module = check(header, more=[declaration, *(_as_task(i, text) for i, text in enumerate(texts))]).module
    if module is None:
        return {}
    unfit = module.inline.union(module.missing)
    formulas = zip(templates, (rule.formula for rule in _rules(module)), strict=True)
    return {template: formula for template, formula in formulas if unfit.isdisjoint(labels_in(formula))}


def _rules(module: Module) -> list[Rule]:
    return [rule for rule in module.properties if isinstance(rule, Rule)]


def _renamed(formula: Node, names: dict[str, str]) -> Node:
    return substituted(formula, lambda node: label(names.get(node.value, node.value)) if node.op is Op.LABEL else None)


def _instance(index: int, text: str, parts: list[Filled]) -> Rule:
    source = _as_task(index, text)
    filled = (_renamed(template, {_fresh(i): name for i, name in enumerate(names)}) for template, names in parts)
    return Rule(f"#{index}", "task", Span(source, 0, len(source.text)), conjunction(filled), finite=True)


def _copied(
    table: TaskTable, vocabulary: Vocabulary, templated: dict[int, list[Filled]], max_states: int
) -> dict[int, list[int]]:
    """The starts of each formula whose template's automata are small."""
    column, parts = vocabulary.alphabet.column, dict[Node, list[tuple[Node, list[int | str]]]]()
    # Each conjunct's distinct choices of labels, and then their starts.
    copies: dict[Node, dict[tuple[int, ...], int]] = defaultdict(dict)
    wanted: dict[int, list[tuple[Node, tuple[int, ...]]]] = defaultdict(list)
    for index, filled in templated.items():
        for template, names in filled:
            if template not in parts:
                parts[template] = [_standardised(conjunct) for conjunct in conjuncts(template)]
            for conjunct, places in parts[template]:
                choice = tuple([column[names[at] if isinstance(at, int) else at] for at in places])
                wanted[index].append((conjunct, choice))
                copies[conjunct][choice] = -1
    free = vocabulary.with_free_labels(map(str, range(_MOST_LABELS))).alphabet
    for conjunct, choices in copies.items():
        with suppress(TooLarge):
            if len(labels_in(conjunct)) <= _MOST_LABELS:
                rule = Rule("", "task", Span(vocabulary.module.source, 0, 0), conjunct, finite=True)
                context, limit = BuildContext(rule, free, max_states), min(_STATES_A_COPY * len(choices), _MOST_STATES)
                dfa = conjunct_dfa(prepared(conjunct, context), context, min(limit, max_states))
                rows = np.array(list(choices), int).reshape(len(choices), -1)[:, list(map(int, context.order))]
                choices.update(zip(list(choices), table.add_instances(dfa, rows), strict=True))
    starts = {index: [copies[conjunct][choice] for conjunct, choice in own] for index, own in wanted.items()}
    return {index: own for index, own in starts.items() if min(own) >= 0}


def _standardised(conjunct: Node) -> tuple[Node, list[int | str]]:
    """With its labels numbered from 0; and for each, its place in the template, or its name if a macro brought it."""
    names = labels_in(conjunct)
    places = [int(name[1:]) if name.startswith(_FRESH) else name for name in names]
    return _renamed(conjunct, {name: str(number) for number, name in enumerate(names)}), places


def _added(table: TaskTable, rule: RuleProperty) -> list[int]:
    rule.require_automaton()
    columns = [rule.vocabulary.alphabet.column[name] for name in rule.context.order]
    return [table.add_judged(dfa, columns) for dfa in rule.components]
