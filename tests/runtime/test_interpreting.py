"""With an empty cache, small jobs are interpreted, and give what the compiled loops give."""

import os
import subprocess
import sys

import numpy as np
import pytest

from masa_spec.runtime.interpreting import Interpreter, OutOfTime

JOBS = """
import gymnasium as gym, numpy as np, masa_spec as ms
from masa_spec.runtime import jit
jit.INTERPRETER.seconds = 60
spec = ms.compile('''
    signal x = obs[0]   recovering safety r: G (x > 1 -> F<=2 x < 0)   budget b: sum(r + x, window=5) <= 6
    recovering safety large: G (x > 1 -> F[30:70] G<=3 x < 0) & G (x > 2 -> x < 1.5 S[33:40] x > 0)
''')
obs = np.random.default_rng(0).normal(size=(2, 150, 4))
print(spec.observe_batch(obs), spec.robustness(obs))
envs = ms.attach(gym.make_vec("CartPole-v1", 3), spec, robustness=True)
envs.reset(seed=0)
print([envs.step(np.ones(3, int))[4] for _ in range(15)])
goal = ms.compile("label goal = obs == 15  pctl p: Pmax=? [ F goal ]  pctl q: Pmax=? [ F<=20 goal ]")
print([round(own.probability, 5) for own in ms.verify(goal, ms.Model.from_env(gym.make("FrozenLake-v1"))).values()])
"""


def run(jobs, **variables):
    return subprocess.run([sys.executable, "-c", jobs], env=os.environ | variables, capture_output=True, check=True)


def test_small_jobs_compile_nothing_and_give_the_same(tmp_path):
    interpreted, compiled = run(JOBS, NUMBA_CACHE_DIR=str(tmp_path)), run(JOBS.replace("seconds = 60", "seconds = 0"))
    assert interpreted.stdout == compiled.stdout
    assert b"compiling" not in interpreted.stderr and not list(tmp_path.rglob("*.nbc"))


def test_a_large_job_says_that_it_is_compiling_and_the_next_process_need_not(tmp_path):
    job = "import masa_spec as ms, numpy as np; ms.compile('task p: F obs > 0').robustness(np.zeros((1, 400_000)))"
    assert b"is compiling" in run(job, NUMBA_CACHE_DIR=str(tmp_path)).stderr
    assert not run(job, NUMBA_CACHE_DIR=str(tmp_path)).stderr


def test_a_job_that_runs_out_of_time_is_taken_back():
    def endless(counts):
        while True:
            for i in range(2):
                counts[i] += 1

    counts = np.zeros(2)
    with pytest.raises(OutOfTime):
        Interpreter(seconds=0.01).run(endless, (counts,))
    assert counts.tolist() == [0, 0]
