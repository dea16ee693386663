"""Deadlines and missing readings against the language's definitions, applied to a formula as it is written."""

from itertools import product

import pytest
from formulas import LABELS
from hypothesis import given, settings
from hypothesis import strategies as st

import masa_spec as ms
from masa_spec.testing.formula_texts import FUTURE, PAST, Formula, formulas

OPERATORS = ("!", "&", "|", "->", "<->", *PAST, *FUTURE)
# `b` is missing at position 0, and `c` at positions 0 and 1.
DEFINITIONS = "label a = obs[0] > 0  label b = action > 0  label c = prev(prev(obs[1])) > 0"
EPISODES = st.lists(st.tuples(st.booleans(), st.booleans(), st.booleans()), min_size=1, max_size=7)


def positions(episode):
    return [
        {"a": a, "b": b if at else None, "c": episode[at - 2][2] if at > 1 else None}
        for at, (a, b, _) in enumerate(episode)
    ]


def observed(spec, episode, terminated):
    monitor, before_end = spec.monitor(), spec.monitor()
    for at, (a, b, c) in enumerate(episode):
        last, action = at == len(episode) - 1, int(b) if at else None
        monitor.observe([a, c], action=action, terminated=last and terminated, truncated=last and not terminated)
        before_end.observe([a, c], action=action)
    return monitor["p"], before_end["p"].verdict


def in_other_words(formula):
    def made(operator, *operands):
        return Formula(operator, operator, 0, None, operands)

    a, b = formula.operands
    if formula.operator == "count":
        return a if formula.low else made("->", b, a)
    not_both = made("!", made("&", a, b))
    return not_both if formula.operator == "atmostone" else made("&", not_both, made("|", a, b))


def has(formula, wanted, trace, i, is_safety, missing=None, held=False):
    """Whether `formula` has the value `wanted` at i. `missing` is what a missing atom gives, with its negations."""
    if isinstance(formula, str):
        value = formula == "true" if formula in ("true", "false") else trace[i][formula]
        return missing if value is None else value == wanted
    op, _, low, high, operands = formula
    every, some = (all, any) if wanted else (any, all)

    def part(index, value=wanted, held=False):
        return has(operands[index], value, trace, i, is_safety, missing, held)

    if op in ("oneof", "atmostone", "count"):
        return has(in_other_words(formula), wanted, trace, i, is_safety, missing)
    if op == "!":
        return part(0, not wanted, held)
    if op == "<->":
        return any(part(0, value) and part(1, value == wanted) for value in (True, False))
    if op in ("&", "|", "->"):
        conjunctive = (op == "&") == wanted
        parts = part(0, wanted != (op == "->"), held and conjunctive), part(1, wanted, held and conjunctive)
        return all(parts) if conjunctive else any(parts)
    if op in ("X", "WX", "Y"):
        j = i - low if op == "Y" else i + low
        if not 0 <= j < len(trace):
            return (is_safety and op != "Y") or (op == "WX") == wanted
        return has(operands[0], wanted, trace, j, is_safety, missing)

    def at(index, j, keeps_holding):
        always = op in ("G", "never") if wanted else op == "F"
        lean = (is_safety and not wanted) or keeps_holding == wanted
        return has(operands[index], wanted != (op == "never"), trace, j, is_safety, lean, always)

    reach = len(trace) + low if high is None else high
    later = range(i + low, min(i + reach + 1, len(trace)))
    earlier = range(max(i - reach, 0), i - low + 1)
    # Whether what lies past the end may still bring what is awaited.
    excused = is_safety and i + reach >= len(trace) and not (op in ("F", "U") and wanted and not held)
    match op:
        case "F":
            return some(at(0, j, False) for j in later) or (wanted and excused)
        case "G" | "never":
            return every(at(0, j, True) for j in later) or (not wanted and excused)
        case "O":
            return some(at(0, j, False) for j in earlier)
        case "H":
            return every(at(0, j, True) for j in earlier)
        case "S":
            return some(every([at(1, j, False), *(at(0, k, True) for k in range(j + 1, i + 1))]) for j in earlier)
        case "R":
            found = every(some([at(1, j, True), *(at(0, k, False) for k in range(i, j))]) for j in later)
            return found or (not wanted and excused and all(at(0, k, False) for k in range(i, len(trace))))
    until = some(every([at(1, j, False), *(at(0, k, True) for k in range(i, j))]) for j in later)
    throughout = every(at(0, k, True) for k in range(i, len(trace)))
    return some([until, throughout]) if op == "W" else until or (wanted and excused and throughout)


@settings(max_examples=settings().max_examples * 2)
@given(st.sampled_from(["G", "F", "U", "R"]).flatmap(lambda top: formulas(LABELS, 3, OPERATORS, top=top)), st.data())
def test_a_task_with_missing_readings(formula, data):
    spec = ms.compile(f"{DEFINITIONS} task p: {formula}")
    for episode in data.draw(st.lists(EPISODES, min_size=4, max_size=4)):
        assert observed(spec, episode, False)[0].satisfied == has(formula, True, positions(episode), 0, False)


@settings(max_examples=settings().max_examples * 2)
@given(
    st.sampled_from(["G", "never", "F"]).flatmap(lambda top: formulas(LABELS, 3, OPERATORS, (True,), top)), st.data()
)
def test_a_safety_rule_that_terminates(formula, data):
    spec = ms.compile(f"{DEFINITIONS} safety p: {formula}")
    for episode in data.draw(st.lists(EPISODES, min_size=4, max_size=4)):
        status, verdict = observed(spec, episode, True)
        met = has(formula, True, positions(episode), 0, True)
        assert status.satisfied == (met if verdict is ms.Verdict.PENDING else verdict is ms.Verdict.SATISFIED)


@pytest.mark.parametrize(
    ("formula", "owed"),
    [
        ("G (a -> F<=3 b)", True),
        ("G (a -> a U<=3 b)", True),
        ("G (a -> F[1:1] b)", True),
        ("G (true -> F<=3 b)", True),
        ("never (a & !F<=3 b)", True),
        ("G (a -> X b)", False),
        ("G (a -> X F<=3 b)", False),
        ("G (a -> !G<=3 !b)", False),
        ("never G<4 a", False),
        ("G F<5 b", False),
        ("G (F<5 b & (b -> F<=3 a))", False),
        ("forall x in (a, b): G F<5 x", False),
    ],
)
def test_what_is_a_deadline(formula, owed):
    spec = ms.compile(f"labels a, b  safety p: {formula}")
    assert spec.run([{"a"}], terminated=True)["p"].violated_at == (0 if owed else None)
    assert spec.run([{"a"}])["p"].satisfied


@pytest.mark.parametrize(
    ("statement", "satisfied"),
    [
        ("safety p: always (info.v < 100)", True),
        ("safety p: never (info.v < 100)", True),
        ("safety p: never G<1 (info.v < 100)", True),
        ("safety p: always (H<=3 (info.v < 100) -> obs > 0)", True),
        ("pctl p: P>=0.5 [ G (info.v < 100) ]", True),
        ("pctl p: P>=0.5 [ F !(info.v < 100) ]", False),
        ("task p: F (info.v < 100)", False),
        ("task p: F !(info.v < 100)", False),
        ("signal dist = info.v  reach_avoid p: reach dist <= 0.01", False),
        ("label near = obs == 0 | info.v < 1  task p: F near", True),
        ("label slow = info.v < 1  budget p: sum(!slow) <= 0", True),
        ("signal v = info.v  budget p: sum(abs(v - 3) + 1 / v + (v < 1)) <= 0", True),
        ("signal v = info.v  signal w = v + 1  budget p: sum(w) <= 0", True),
        ("signal v = info.v  signal x = obs + 2  budget p: sum(0.5 * (v + x)) <= 0.9", False),
    ],
)
def test_a_reset_that_leaves_a_field_out(statement, satisfied):
    monitor = ms.compile(statement).monitor()
    monitor.observe(0)
    assert monitor["p"].satisfied == satisfied


def test_initially_of_a_missing_reading_is_an_error():
    monitor = ms.compile("safety p: initially (info.v < 1)").monitor()
    with pytest.raises(ms.LabelError, match="missing at position 0"):
        monitor.observe(0)
    monitor.observe(0, info={"v": 2})
    assert monitor["p"].violated_at == 0


def test_an_assumption_passes_where_its_labels_are_missing():
    spec = ms.compile("signal v = info.v label slow = v < 1 label fast = v > 2 assume slow | fast  safety p: G slow")
    monitor = spec.monitor()
    assert monitor.observe(0) == 0
    with pytest.raises(ms.LabelError, match="assume"):
        monitor.observe(0, info={"v": 1.5})


def test_a_state_that_only_a_missing_reading_reaches_is_numbered_last():
    text = "label b = {} > 0  label c = obs[0] > 0  safety p: G<=1 (b -> X c) & G<=1 (!b -> X !c)"
    always_there, may_lack = (ms.compile(text.format(source)) for source in ("obs[1]", "action"))
    old, new = always_there["p"].automaton, may_lack["p"].automaton
    for state, labels in product(range(old.num_states), ([], ["b"], ["c"], ["b", "c"])):
        assert old.step(state, labels) == new.step(state, labels)
    monitor = may_lack.monitor()
    monitor.observe([0, 0])
    assert monitor["p"].state == old.num_states == new.num_states - 1
