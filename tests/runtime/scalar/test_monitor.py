import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import spec_of

import masa_spec as ms
from masa_spec.runtime.scalar import lazy_dfa

MIXED = """safety s: G (a -> F<=2 b)  recovering safety r: G (c -> Y a)  task t: F (a & X b)
           budget w: sum(0.1 * a + r, window=3) <= 1.2  budget d: sum(b, discount=0.9) <= 2"""
TRACE = [set(x) for x in ["a", "c", "b", "c", "ab", "", "a", "", "", "c", "b"]]


def statuses(monitor):
    return {name: (monitor[name], getattr(monitor[name], "state", None)) for name in monitor}


@pytest.mark.parametrize("labels", [["a"], ("a",), iter("a"), {"a": True, "b": 0}, {"a": np.True_}, np.array(["a"])])
def test_any_iterable_or_mapping_is_a_label_set(labels):
    assert spec_of("safety p: never a").monitor().step(labels) == 1


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ("a", "bare string"),
        ("", "bare string"),
        (None, "None"),
        (3, "collection"),
        ([1], "string"),
        (b"a", "string"),
        ([["a"]], "collection"),
        ({"aa"}, r"closest declared label is `a`.*labels aa.*labels \.\.\."),
        ({"aa": False}, "not declared"),
        ({"a": "false"}, "not true or false"),
        ({"a": float("nan")}, "not true or false"),
        ({"a": np.ones(2)}, "not true or false"),
        ({"b", "c"}, r"\{b, c\} break `assume atmostone\(b, c\)`.*line 2"),
    ],
)
def test_bad_labels_raise_and_leave_the_monitor_as_it_was(labels, words):
    monitor = spec_of("assume atmostone(b, c) safety p: G (a -> X b)").monitor()
    monitor.step({"a"})
    before = statuses(monitor)
    with pytest.raises(ms.LabelError, match=words):
        monitor.step(labels)
    assert (statuses(monitor), monitor.position) == (before, 0)


@pytest.mark.parametrize("slip", ["Near-Wall", "near wall", "NEARWALL", "cafe\u0301"])
def test_an_open_vocabulary_still_catches_slips(slip):
    monitor = ms.compile("labels near_wall, café, ... safety p: never (near_wall | café)").monitor()
    assert monitor.step({"anything"}) == 0
    with pytest.raises(ms.LabelError, match="differs from"):
        monitor.step({slip})


def test_misuse_never_reads_as_safe():
    spec = spec_of("safety rule: never a")
    monitor = spec.monitor()
    monitor.step(set(), last=True)
    with pytest.raises(ms.UsageError, match="reset"):
        monitor.step({"a"})
    with pytest.raises(ms.LabelError, match="empty"):
        spec.run([])
    with pytest.raises(ms.LabelError, match=r"position 1.*bare string"):
        spec.run([set(), "a"])
    with pytest.raises(KeyError, match="did you mean `rule`"):
        monitor["rul"]
    with pytest.raises(TypeError, match="satisfied"):
        bool(monitor["rule"])
    with pytest.raises(ms.UsageError):
        spec.select()
    nested = spec_of("pctl n: P>0.5 [ F P>0.2 [ X a ] ] safety s: never a")
    with pytest.raises(ms.SpecError, match="nested"):
        nested.monitor()
    assert nested.select("s").run([{"a"}])["s"].violated_at == 0


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_goes_on_alone_from_any_point(clone):
    spec = spec_of(MIXED)
    for cut in range(len(TRACE)):
        monitor = spec.monitor()
        for labels in TRACE[:cut]:
            monitor.step(labels)
        before, twin = statuses(monitor), clone(monitor)
        assert statuses(twin) == before
        for at in range(cut, len(TRACE)):
            twin.step(TRACE[at], last=at == len(TRACE) - 1)
        assert statuses(monitor) == before
        assert {name: clone(twin)[name] for name in twin} == spec.run(TRACE)


def test_a_full_table_starts_again_without_changing_answers_in_any_thread(monkeypatch):
    expected = spec_of(MIXED).run(TRACE * 20)
    monkeypatch.setattr(lazy_dfa, "_CAPACITY", 60)
    spec = spec_of(MIXED)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(spec.run, [TRACE * 20] * 16)) == [expected] * 16
    assert len(spec._lazy_dfa._rows) < 10


def test_a_shared_cost_counts_once():
    spec = spec_of("""recovering safety r: never a  cost d = 2 * a  cost e = 2 * a
        budget p: sum(r) <= 1  budget q: sum(d) <= 9  budget s: mean( (d) ) <= 9  budget t: sum(e) <= 9""")
    assert spec.monitor().step({"a"}) == 1 + 2 + 2
    assert spec.select("s", "p").monitor().step({"a"}) == 2 + 1
    assert spec.select("p").run([{"a"}, {"a"}])["p"].violated_at == 1


def test_decimals_are_exact_over_long_episodes():
    result = spec_of("budget p: sum(0.1 * a) <= 1000 budget q: mean(a / 3) <= 1 / 3").run([{"a"}] * 10_000)
    assert (result["p"].value, result["p"].satisfied, result["q"].satisfied) == (1000.0, True, True)
    assert not hasattr(result["p"], "state")


def test_whether_a_cost_can_be_negative_depends_on_what_is_feasible():
    text = "budget p: sum(1 - a - b) <= 0"
    assert spec_of(text).run([set(), {"a", "b"}])["p"].satisfied
    assert spec_of("assume atmostone(a, b) " + text).run([set(), {"a"}])["p"].violated_at == 0
