import re
from itertools import product

from helpers import spec_of
from hypothesis import given

import masa_spec as ms
from masa_spec.testing import specs


def satisfies(guard, values):
    python = re.sub(r"\d+", lambda index: str(values[int(index[0])]), guard.replace("t", "True"))
    return eval(python.replace("!", " not ").replace("&", "and").replace("|", "or"))


@given(specs(max_properties=1).filter(lambda text: "budget" not in text and ms.compile(text).rules))
def test_hoa_is_deterministic_complete_and_the_same_automaton(text):
    spec = ms.compile(text)
    automaton = spec["p0"].automaton
    header, body = automaton.to_hoa().split("--BODY--")
    names = re.findall('"(.*?)"', re.search("AP:.*", header)[0])
    for state, edges in enumerate(body.split("State:")[1:]):
        for values in product([False, True], repeat=len(spec.labels)):
            letter = {name for name, value in zip(spec.labels, values, strict=True) if value}
            matching = re.findall(r"\[(.*)\] (\d+)", edges)
            (target,) = [int(t) for guard, t in matching if satisfies(guard, [name in letter for name in names])]
            if not spec.vocabulary.infeasibility(sum(1 << spec.labels.index(name) for name in letter)):
                assert target == automaton.step(state, letter)


def test_guards_are_short():
    dot = spec_of("assume atmostone(a, b) reach_avoid p: reach a avoid b")["p"].automaton.to_dot()
    assert re.findall(r'0 -> (\d) \[label="(.*)"', dot) == [("0", "!b & !a"), ("1", "a"), ("2", "b")]
    pairs = " | ".join(f"a{i} & b{i}" for i in range(30))
    wide = ms.compile(f"labels {', '.join(f'a{i}, b{i}' for i in range(30))} safety p: never ({pairs})")
    assert len(wide["p"].automaton.to_dot()) < 1500


def test_acceptance_says_what_it_means():
    spec = spec_of("task t: F a recovering safety r: never a pctl p: P>0.5 [ F a ]")
    task, recovering, reach = (spec[name].automaton.to_hoa() for name in spec.names)
    assert "finite words" in task and 'State: 0 "PENDING"\n' in task and 'State: 1 "SATISFIED" {0}' in task
    assert "Fin(0)" in recovering and "[0] 0 {0}" in recovering and "[!0] 0\n" in recovering
    assert 'State: 0 "PENDING"\n' in reach and 'State: 1 "SATISFIED" {0}' in reach


def test_names_stay_text():
    automaton = ms.compile(r'labels "a\N&lt;\" safety "x\": never "a\N&lt;\"')["x\\"].automaton
    assert r'digraph "x\\" {' in automaton.to_dot()
    assert r'[label="\"a\\N&amp;lt;\\\""]' in automaton.to_dot()
    assert r'AP: 1 "a\\N&lt;\\"' in automaton.to_hoa()
