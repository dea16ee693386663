"""One episode at a time, with no environment."""

from functools import partial

import numpy as np

import masa_spec as ms

from .workloads import EPISODE, Job, case, defining, each, installed, spec, trace


def monitoring(make, labels: int = 20) -> Job:
    """New episodes each time, since a monitor remembers the moves that it has made."""
    monitor, positions = make.monitor(), iter(trace(200 * EPISODE, labels))

    def run() -> None:
        for _ in range(10):
            monitor.reset()
            for _ in range(EPISODE):
                monitor.step(next(positions))

    return Job(run, calls=10 * EPISODE)


def under_way(count: int) -> ms.Monitor:
    monitor = spec(count).monitor()
    for labels in trace(100):
        monitor.step(labels)
    return monitor


def window(length: int) -> ms.Spec:
    return ms.compile(f"labels x0, x1, x2  budget b: sum(x0 + 2 * x1, window={length}) <= {length}")


def checking(length: int) -> Job:
    def wired(module):
        dfa = module.DFA([0, 1, 2], 0, [2])
        dfa.add_edge(0, 1, module.Atom("x0"))
        dfa.add_edge(1, 0, module.Neg(module.And(module.Atom("x1"), module.Atom("x2"))))
        dfa.add_edge(1, 2, module.And(module.Atom("x1"), module.Atom("x2")))
        return partial(dfa.check, trace(length))

    return Job(wired(ms), (masa := installed("masa.common.ltl")) and wired(masa))


def readings(method: str, labels: int) -> Job:
    read = getattr(defining(labels), method)
    return each(lambda obs: read(obs, action=0), list(np.random.default_rng(0).normal(size=(200, labels))))


case("monitor.step", 1, "properties", lambda n: monitoring(spec(n, 3), 3))
case("monitor.step", 20, "properties", lambda n: monitoring(spec(n)))
case("monitor.step, 20 properties", 50, "labels", lambda n: monitoring(spec(20, n), n))
case("monitor.step, a window", 40, "positions", lambda n: monitoring(window(n), 3))
case("monitor[name]", 20, "properties", lambda n: each((monitor := under_way(n)).__getitem__, list(monitor)))
case("monitor.copy", 20, "properties", lambda n: each(ms.Monitor.copy, [under_way(n)] * 100))
case("monitor.reset", 20, "properties", lambda n: each(ms.Monitor.reset, [under_way(n)] * 100))
case("run, 5 properties", 1000, "positions", lambda n: partial(spec(5).run, trace(n)))
case("labels_of", 50, "labels", partial(readings, "labels_of"))
case("signals_of", 50, "labels", partial(readings, "signals_of"))
case("DFA.check", 1000, "positions", checking, "MASA")
