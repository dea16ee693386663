"""Every macro of `import patterns` against a plain statement of its meaning, in which a scope is a list of segments."""

import inspect
import random
import re
from itertools import groupby, product
from pathlib import Path
from typing import NamedTuple

import pytest

import masa_spec as ms

HEADER = "import patterns\n"
ROOT = Path(__file__).parents[2]


class Segment(NamedTuple):
    positions: range
    # Whether the episode was cut short in this segment, so that a deadline past its end might still have been met.
    cut: bool

    def where(self, event):
        return [i for i in self.positions if i in event]

    def ahead(self, start, k):
        return {i for i in self.positions if start <= i <= start + k}

    def meets(self, event, start, k):
        return bool(event & self.ahead(start, k)) or (self.cut and start + k >= self.positions.stop)

    def stretches(self, event):
        return [list(run) for holds, run in groupby(self.positions, event.__contains__) if holds]


# An event is the set of positions at which it holds. A scope gives each segment's start and its r, if that comes.
def before(r):
    return [(0, min(r))] if r else []


def after(q):
    return [(min(q), None)] if q else []


def after_until(q, r):
    return [(start, min((i for i in r if i > start), default=None)) for start in q - r]


def between(q, r):
    return [(start, stop) for start, stop in after_until(q, r) if stop is not None]


SCOPES = {"": lambda: [(0, None)], **{f"_{scope.__name__}": scope for scope in (before, after, between, after_until)}}

# What each pattern asks of one segment `g`.
PATTERNS = {
    "absence": lambda g, p: not g.where(p),
    "universality": lambda g, p: p.issuperset(g.positions),
    "existence": lambda g, p: bool(g.where(p)),
    "bounded_existence": lambda g, p: len(g.stretches(p)) <= 2,
    "precedence": lambda g, p, s: all(any(i <= j for i in g.where(p)) for j in g.where(s)),
    "response": lambda g, p, s: all(any(i <= j for j in g.where(s)) for i in g.where(p)),
    "precedence_chain_1_2": lambda g, p, s, t: all(
        any(i <= j for i in g.where(p)) for j, n in product(g.where(s), g.where(t)) if j < n
    ),
    "precedence_chain_2_1": lambda g, p, s, t: all(
        any(i < j <= n for i, j in product(g.where(p), g.where(s))) for n in g.where(t)
    ),
    "response_chain_1_2": lambda g, p, s, t: all(
        any(i <= j < n for j, n in product(g.where(s), g.where(t))) for i in g.where(p)
    ),
    "response_chain_2_1": lambda g, p, s, t: all(
        any(j <= n for n in g.where(t)) for i in g.where(p) for j in [j for j in g.where(s) if j > i][:1]
    ),
    "absence_within": lambda g, p, k: not p & g.ahead(g.positions.start, k),
    "universality_within": lambda g, p, k: p >= g.ahead(g.positions.start, k),
    "existence_within": lambda g, p, k: g.meets(p, g.positions.start, k),
    "precedence_within": lambda g, p, s, k: all(any(0 <= j - i <= k for i in g.where(p)) for j in g.where(s)),
    "response_within": lambda g, p, s, k: all(g.meets(s, i, k) for i in g.where(p)),
    "min_duration": lambda g, p, k: all(
        len(run) >= k or run[-1] == g.positions[-1] or run[0] - 1 in p for run in g.stretches(p)
    ),
    "max_duration": lambda g, p, k: all(len(run) <= k for run in g.stretches(p)),
    "bounded_recurrence": lambda g, p, k: all(
        min(j for j in [*g.where(p), g.positions.stop] if j > i) - i <= k for i in g.positions
    ),
}
LIVENESS = {"existence", "response", "response_chain_1_2", "response_chain_2_1"}
SAFETY_ONLY = {"max_duration", "bounded_recurrence"}


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "g"]


def signature(pattern, scope):
    return parameters(PATTERNS[pattern]) + parameters(SCOPES[scope])


def kinds(pattern, scope):
    if pattern in LIVENESS and scope not in ("_before", "_between"):
        return ["task"]
    return ["safety"] if pattern in SAFETY_ONLY else ["safety", "task"]


def meaning(pattern, scope, trace, k, excused):
    values = {"k": k} | {name: {i for i, labels in enumerate(trace) if name in labels} for name in "pstqr"}
    asks, segments = PATTERNS[pattern], SCOPES[scope]
    arguments = [values[name] for name in parameters(asks)]
    return all(
        asks(Segment(range(start, len(trace) if stop is None else stop), excused and stop is None), *arguments)
        for start, stop in segments(*(values[name] for name in parameters(segments)))
    )


def sample(labels, count):
    """Each trace has its own rate for each label, so that long stretches and long segments both occur."""
    rng = random.Random(0)
    for _ in range(count):
        rates = {name: rng.choice((0.1, 0.3) if name in "qr" else (0.2, 0.5, 0.8)) for name in labels}
        yield [{name for name in labels if rng.random() < rates[name]} for _ in range(rng.randint(1, 12))]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_pattern_has_its_meaning_in_every_scope(pattern):
    names = signature(pattern, "_between")
    labels = [name for name in names if name != "k"]
    bounds = (2, 4) if "k" in names else (None,)
    rules = {
        f"{kind}{scope}_{k}": (kind, scope, k) for scope in SCOPES for kind in kinds(pattern, scope) for k in bounds
    }
    text = f"labels {', '.join(labels)}\n"
    for name, (kind, scope, k) in rules.items():
        text += f"{kind} {name}: {pattern}{scope}({', '.join(signature(pattern, scope)).replace('k', str(k))})\n"
    spec, seen = ms.compile(HEADER + text), set()
    for trace in sample(labels, 1200 // len(bounds)):
        result = spec.run(trace)
        for name, (kind, scope, k) in rules.items():
            expected = meaning(pattern, scope, trace, k, excused=kind == "safety")
            assert result[name].satisfied == expected, (name, trace)
            seen.add((name, expected))
    assert seen == set(product(rules, (False, True)))


@pytest.mark.parametrize(("pattern", "scope"), [case for case in product(PATTERNS, SCOPES) if kinds(*case) == ["task"]])
def test_liveness_is_refused_as_a_safety_rule(pattern, scope):
    rule = f"{pattern}{scope}({', '.join(signature(pattern, scope))})"
    with pytest.raises(ms.SpecError, match="task"):
        ms.compile(f"{HEADER}labels p, s, t, q, r  safety rule: {rule}")


@pytest.mark.parametrize("k", [0, 2])
def test_within_unless_ended(k):
    spec = ms.compile(f"{HEADER}labels a  safety rule: within_unless_ended({k}, a)")
    for length in range(1, 6):
        for trace in product((set(), {"a"}), repeat=length):
            assert spec.run(trace)["rule"].satisfied == (length <= k or any(trace[: k + 1])), trace


def test_every_macro_is_tested_and_documented():
    def signatures(pattern, path):
        found = re.findall(pattern, (ROOT / path).read_text(encoding="utf-8"), re.M)
        return {name: arguments.split(", ") for name, arguments in found}

    library = signatures(r"^def (\w+)\((.*?)\)", "masa_spec/syntax/patterns.masa")
    tested = {pattern + scope: signature(pattern, scope) for pattern, scope in product(PATTERNS, SCOPES)}
    assert library == tested | {"within_unless_ended": ["k", "a"]}

    # The page lists a macro as a row for its pattern and a row for its scope.
    rows = signatures(r"^\| `(\w+)\((.*?)\)` \|", "docs/patterns.md")
    scopes = {name.removeprefix("NAME"): rows.pop(name)[1:] for name in list(rows) if name.startswith("NAME")}
    documented = {"within_unless_ended": rows.pop("within_unless_ended")}
    assert library == documented | {name + scope: rows[name] + scopes[scope] for name, scope in product(rows, scopes)}
