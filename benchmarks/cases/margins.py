"""Raw readings, and the margins that they give."""

from functools import partial

import numpy as np

import masa_spec as ms
from masa_spec.learning import RobustnessReward

from . import workloads
from .environments import vectors
from .workloads import EPISODE, Job, case, each, properties, stepping

LARGE = "safety p: G (x0 -> F[{0}:{1}] x1)  safety q: G (x2 -> x3 S[{0}:{1}] x4)"


def measured(rules: str) -> ms.Spec:
    return ms.compile("\n".join([*(f"label x{i} = obs[{i}] > 1.2" for i in range(20)), rules]))


def many(count: int) -> ms.Spec:
    return measured(properties(count, 20))


def large(bound: int) -> ms.Spec:
    return measured(LARGE.format(bound // 2, bound))


def readings(*shape: int) -> np.ndarray:
    return np.random.default_rng(workloads.SEED).normal(size=(*shape, 20))


def observing(spec: ms.Spec, **options) -> Job:
    monitor, rows = spec.monitor(**options), list(readings(EPISODE))
    return Job(lambda: (monitor.reset(), each(monitor.observe, rows).ours()), calls=EPISODE)


def attached(spec: ms.Spec, wrap=lambda env: env, **options) -> Job:
    return stepping(wrap(ms.attach(vectors(20), spec, **options)), vectors(20))


case("monitor.observe", 20, "properties", lambda n: observing(many(n)))
case("monitor.observe, with margins", 20, "properties", lambda n: observing(many(n), robustness=True))
case("monitor.observe, large rules with margins", 60, "steps", lambda n: observing(large(n), robustness=True))
case("observe_batch", 20, "properties", lambda n: partial(many(n).observe_batch, readings(64, EPISODE)))
case("observe_batch, large rules", 60, "steps", lambda n: partial(large(n).observe_batch, readings(16, 2000)))
case("robustness", 20, "properties", lambda n: partial(many(n).robustness, readings(64, EPISODE)))
case("robustness, 9 properties", 5000, "positions", lambda n: partial(many(9).robustness, readings(1, n)))
case("robustness, smooth", 60, "steps", lambda n: partial(large(n).robustness, readings(16, 2000), smooth=10))
case("explain, with margins", 1000, "positions", lambda n: partial(ms.explain, many(5), obs=readings(n)))
case("attach, compact", 5, "properties", lambda n: attached(many(n), obs_type="compact"))
case("attach, compact, large rules", 60, "steps", lambda n: attached(large(n), obs_type="compact"))
case("RobustnessReward step", 5, "properties", lambda n: attached(many(n), RobustnessReward, robustness=True))
