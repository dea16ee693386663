"""No call changes what the whole process shares, or waits for another thread."""

import csv
import gc
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import z3
from pysmt import environment

import masa_spec as ms

RELATED = "label a = obs[0] > obs[1] label b = obs[1] > obs[2] label c = obs[2] > obs[0]"


def use_everything(delay=3):
    spec = ms.compile(f"{RELATED} safety p: G (a -> X[{delay}] b) & G (c -> Y b) budget q: sum(a) <= 1")
    assert spec["p"].automaton.to_dot() and spec.labels_of([3, 2, 1]) == {"a", "b"}
    spec.step(spec.initial_state(1), np.array([[True, False, False]]))


def test_nothing_shared_changes_even_for_a_moment(tmp_path):
    def shared():
        pysmt_stack = len(environment.ENVIRONMENTS_STACK)
        return sys.getrecursionlimit(), gc.isenabled(), csv.field_size_limit(), pysmt_stack, z3.z3._main_ctx

    (tmp_path / "log.csv").write_text(f"a,{'n' * 200_000}\n0,x\n1,y\n")
    (tmp_path / "log.jsonl").write_text('[]\n["a"]\n')

    def work():
        use_everything()
        for name in ("log.csv", "log.jsonl"):
            assert ms.run_log(ms.compile("labels a safety p: never a"), tmp_path / name)["p"].failed == 1

    seen = {shared()}
    work()  # imports are not watched
    sys.setprofile(lambda *_: seen.add(shared()))
    try:
        work()
    finally:
        sys.setprofile(None)
    assert len(seen) == 1


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_thread_that_is_paused_anywhere_holds_nobody_up():
    use_everything()
    paused, resumed, calls, finished = threading.Semaphore(0), threading.Semaphore(0), itertools.count(1), []

    def pause(*_):
        if next(calls) % 1501 == 0:
            paused.release()
            resumed.acquire()

    def work():
        sys.setprofile(pause)
        try:
            use_everything(4)
        finally:
            sys.setprofile(None)
            finished.append(True)
            paused.release()

    threading.Thread(target=work, daemon=True).start()
    for turn in itertools.count():
        paused.acquire()
        if finished:
            break
        kind = threading.Thread if turn % 4 else multiprocessing.get_context("fork").Process
        other = kind(target=use_everything, daemon=True)
        other.start()
        other.join(20)
        assert not other.is_alive() and not getattr(other, "exitcode", 0)
        resumed.release()
    assert turn > 10


MANY = [f"a{i}" for i in range(1200)]
DEEP = {
    "labels": f"labels {', '.join(MANY)} assume atmostone({', '.join(MANY)}) safety p: never ({' | '.join(MANY[1:])})",
    "macros": "labels a, b def m0 = a "
    + " ".join(f"def m{i + 1} = (m{i} {'&|'[i % 2]} b)" for i in range(600))
    + " safety p: G m600",
    "operators": "labels a, b task p: " + "F (a & " * 199 + "b" + ")" * 199,
    "reductions": "label a = " + "sum(obs * " * 190 + "1" + ")" * 190 + " > 1 safety p: G a",
    "thresholds": "".join(f"label a{i} = obs[0] > {i} " for i in range(1100)) + "safety p: G a7",
}


@pytest.mark.parametrize("name", DEEP)
def test_deep_specs_need_no_more_than_the_usual_stack(name):
    spec = ms.compile(DEEP[name])
    assert spec["p"].automaton.to_hoa().startswith("HOA") and not ms.lint(spec)
    trace = [spec.labels_of(np.zeros(2)), {"a5"} if name == "labels" else set()]
    assert list(ms.explain(spec, trace).causes) == ["p"]
    assert not spec.status(spec.step(spec.initial_state(1), np.zeros((1, len(spec.labels)), bool))[0]).invalid[0]


def test_threads_and_hash_seeds_change_no_result():
    def policy(obs):
        time.sleep(0)
        return np.random.randint(5)

    def costs(_):
        spec = ms.compile("labels blue, ... budget b: sum(blue) <= 1")
        return ms.evaluate(spec, "colour_grid_world", policy, episodes=100, max_steps=40)["b"].seeds

    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(costs, range(3))) == {costs(0)}
    program = """if True:
        import masa_spec as ms
        spec = ms.load("examples/office_world.masa")
        print([spec[name].automaton.to_hoa() for name in spec], list(map(str, ms.lint(spec))))
        try: spec.run([{b"x", b"y", b"z"}])
        except ms.LabelError as error: print(error)
    """
    runs = [
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": s}) for s in "12"
    ]
    assert runs[0] == runs[1]
