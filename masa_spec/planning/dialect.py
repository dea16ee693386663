"""Rewrites the loose PDDL of Contingent-FF, CLG and CPOR to the strict form that unified-planning reads."""

from collections.abc import Container, Iterable, Iterator
from itertools import pairwise
from typing import Any

from masa_spec.planning.brackets import Form, Lexeme, error, groups_in
from masa_spec.util.text import closest

Typed = list[tuple[Lexeme, Lexeme]]  # names, each with its type

_ORDER = (
    *("domain", "problem", ":domain", ":requirements", ":types", ":constants", ":predicates", ":functions"),
    *(":task", ":method", ":action", ":durative-action", ":process", ":event"),
    *(":htn", ":init", ":goal", ":constraints", ":metric"),
)
_PARTS = (":parameters", ":precondition", ":effect", ":observe")
_CONSTRAINTS = ("oneof", "or", "unknown")
_ROOT = "object"


def make_strict(domain: Form, problem: Form) -> dict[str, str]:
    """Changes both in place. An action that shares its name gets another: the result maps those back."""
    requirements = [word for section in _take(domain, ":requirements") for word in section[1:]]
    _take(problem, ":requirements", ":hidden")
    # As constants, the problem's objects can also be named by the domain.
    objects = _declared([*_take(domain, ":constants"), *_take(problem, ":objects")])
    predicates = [item for section in _take(domain, ":predicates") for item in section[1:]]
    functions = _functions(_take(domain, ":functions"))
    fluents, actions = _names([*predicates, *functions], 0), sections(domain, ":action")
    for name in objects.keys() & fluents:
        raise error(fluents[name], f"`{name}` also names an object, and a fact could not tell them apart: rename one")
    names = {*objects, *fluents, *_names(actions, 1)}
    aliases = {}
    for action in actions:
        _order_parts(action, fluents)
        if action[1] in objects or action[1] in fluents:
            aliases[alias := _unused(f"{action[1]}-action", names)] = str(action[1])
            action[1] = Lexeme.at(action[1].place, alias)
    for head, declarations in ((":predicates", predicates), (":functions", functions)):
        domain += [Form(domain.place, [head, *declarations])] if declarations else []
    _declare_types(domain, problem, [*predicates, *functions], objects, {*names, *aliases})
    constraints = [item for init in sections(problem, ":init") for item in _flatten_init(init)]
    if constraints or any(":observe" in action for action in actions):
        requirements.append(":contingent")
    # The reader acts on these two alone, and refuses those that it does not know.
    kept = [word for word in (":contingent", ":hierarchy") if word in requirements]
    domain.append(Form(domain.place, [":requirements", ":strips", *kept]))
    for file in (domain, problem):
        for item in file[1:]:
            if not isinstance(item, Form) or item.head not in _ORDER:
                raise error(item, f"`{item.head if isinstance(item, Form) else item}` is no section that can be read")
        file[1:] = sorted(file[1:], key=lambda section: _ORDER.index(section.head))
    return aliases


def sections(file: Form, *heads: str) -> list[Form]:
    return [item for item in file if isinstance(item, Form) and item.head in heads]


def _take(file: Form, *heads: str) -> list[Form]:
    taken = sections(file, *heads)
    file[:] = [item for item in file if not (isinstance(item, Form) and item.head in heads)]
    return taken


def _names(declarations: Iterable[Any], index: int) -> dict[str, Lexeme]:
    names: dict[str, Lexeme] = {}
    for group in declarations:
        if not isinstance(group, Form) or len(group) <= index or not isinstance(group[index], Lexeme):
            raise error(group, "expected a name in brackets")
        if names.setdefault(name := group[index], name) is not name:
            raise error(name, f"`{name}` is declared twice")
    return names


def _functions(declarations: list[Form]) -> list[Any]:
    """Without each `- number`, which the reader takes only within one line."""
    return [item for section in declarations for item in section[1:] if item not in ("-", "number")]


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _typed(items: list[Any]) -> Typed:
    """Of a list such as `a b - cell c`."""
    for item in items:
        if isinstance(item, Form):
            raise error(item, "expected a name or a type here: `either` cannot be read, and a `)` may be missing")
    typed, waiting, words = [], [], iter(items)
    for word in words:
        if word != "-":
            waiting.append(word)
        elif (kind := next(words, None)) is None:
            raise error(word, "a type must follow `-`")
        else:
            typed += [(name, kind) for name in waiting]
            waiting = []
    return typed + [(name, Lexeme.at(name.place, _ROOT)) for name in waiting]


def _declared(sections: list[Form]) -> dict[Lexeme, Lexeme]:
    """Each name's type. A name may be declared again with the same one."""
    types: dict[Lexeme, Lexeme] = {}
    for name, kind in (pair for section in sections for pair in _typed(section[1:])):
        if types.get(name, _ROOT) == _ROOT:
            types[name] = kind
        elif kind not in (types[name], _ROOT):
            raise error(name, f"`{name}` is declared both as `{types[name]}` and as `{kind}`")
    return types


def _order_parts(action: Form, fluents: Container[str]) -> None:
    parts: dict[str, Form] = {}
    for keyword, value in zip(action[2::2], [*action[3::2], None], strict=False):
        if keyword not in _PARTS or keyword in parts or not isinstance(value, Form):
            raise error(keyword, f"an action has at most one each of {', '.join(_PARTS)}, with brackets after it")
        parts[keyword] = value
    parts.setdefault(":parameters", Form(action.place))
    action[2:] = [item for keyword in _PARTS if keyword in parts for item in (keyword, parts[keyword])]
    for keyword, what in ((":observe", "noisy sensing"), (":effect", "a random effect")):
        for group in groups_in(parts.get(keyword, Form(""))):
            if group.head in ("probabilistic", "oneof") and group.head not in fluents:
                raise error(group, f"`{action[1]}` has {what}, which cannot be simulated: only the start is uncertain")
            if group.head == "when" and any(inner.head == "when" for inner in [*groups_in(group)][1:]):
                raise error(group, "a `when` cannot hold another: join their conditions with `and`")


def _declare_types(
    domain: Form, problem: Form, fluents: list[Form], objects: dict[Lexeme, Lexeme], taken: set[str]
) -> None:
    """Declares each type that is used, under a name of its own, and spells out the type of every name."""
    parents = _declared(_take(domain, ":types"))
    lists = [(group, 1) for group in fluents] + [(group, 0) for file in (domain, problem) for group in _variables(file)]
    typed = [_distinct(_typed(group[start:]), is_fluent=bool(start)) for group, start in lists]
    used = dict.fromkeys([*objects.values(), *(kind for pairs in typed for _, kind in pairs)])
    known = {*parents, *parents.values(), *objects.values()}
    for kind in used:
        if kind not in known and kind != _ROOT and (meant := closest(kind, known, cutoff=0.75)):
            raise error(kind, f"the type `{kind}` is not declared and has no objects; did you mean `{meant}`?")
    kinds = [kind for kind in dict.fromkeys([*parents, *parents.values(), *used]) if kind != _ROOT]
    names = {kind: _unused(f"{kind}-type", {*taken, *kinds}) if kind in taken else kind for kind in (*kinds, _ROOT)}
    if _ROOT not in used:
        names[_ROOT] = _ROOT  # which the reader then leaves out

    def spelt(pairs: Iterable[tuple[Any, Any]]) -> list[Any]:
        return [word for name, kind in pairs for word in (name, "-", names[kind])]

    for (group, start), pairs in zip(lists, typed, strict=True):
        group[start:] = spelt(pairs)
    types = spelt((names[kind], parents.get(kind, _ROOT)) for kind in kinds) + [names[_ROOT]] * (_ROOT in used)
    domain += [Form(domain.place, [":types", *types])] if types else []
    domain.append(Form(domain.place, [":constants", *spelt(objects.items())]))


def _variables(file: Form) -> Iterator[Form]:
    """The lists of parameters and of quantified variables."""
    for group in groups_in(file):
        for before, item in pairwise(group):
            if isinstance(item, Form) and before in (":parameters", "forall", "exists"):
                yield item


def _distinct(variables: Typed, is_fluent: bool) -> Typed:
    """A repeated name would be one parameter to the reader. In an action, the name means the first."""
    distinct: dict[Lexeme, Lexeme] = {}
    for name, kind in variables:
        if not name.startswith("?") or (not is_fluent and distinct.get(name, kind) != kind):
            raise error(name, f"`{name}` is no variable" if name not in distinct else f"`{name}` has two types")
        distinct[Lexeme.at(name.place, _unused(name, distinct))] = kind
    return list(distinct.items())


def _flatten_init(init: Form) -> list[Form]:
    """Takes out its `and`s, and gives its constraints."""
    items, pending = [], init[:0:-1]
    while pending:
        if not isinstance(item := pending.pop(), Form) or not item.head:
            raise error(item, "expected a fact or a constraint in brackets")
        if item.head == "and":
            pending += item[:0:-1]
        else:
            items.append(item)
    constraints = [item for item in items if item.head in _CONSTRAINTS]
    hidden = {repr(fact) for item in constraints for fact in groups_in(item) if not any(map(_is_group, fact))}
    # The reader drops a `(not (p))`, though it matters if `p` is in a constraint.
    is_denial = (item.head == "not" and repr(item[-1]) in hidden for item in items)
    init[1:] = [Form(x.place, ["or", x]) if denies else x for x, denies in zip(items, is_denial, strict=True)]
    return constraints


def _is_group(item: Any) -> bool:
    return isinstance(item, Form)
