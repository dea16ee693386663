"""From text to a spec and its automata."""

import pickle
import random
from functools import partial
from itertools import count

import masa_spec as ms

from .workloads import Job, case, installed, names, properties, spec, text

_fresh = count()  # Spot remembers its translations, so each call has new labels


def beside_spot(formula: str, labels: list[str], whole: bool = False) -> Job:
    spot = installed("spot")

    def renamed(source: str) -> str:
        return source.replace("x", f"x{next(_fresh)}_")

    def ours() -> object:
        compiled = ms.compile(renamed(f"labels {', '.join(labels)} safety p: {formula}"))
        return compiled["p"].automaton if whole else compiled.monitor().step(set())

    return Job(ours, spot and (lambda: spot.minimize_mtdswa(spot.obligation_to_mtdswa(spot.formula(renamed(formula))))))


def invariant(labels: int) -> Job:
    rng = random.Random(labels)
    clauses = (" | ".join(f"{rng.choice(['', '!'])}x{i + j}" for j in range(3)) for i in range(labels - 2))
    return beside_spot(f"G (({') & ('.join(clauses)}))", names(labels))


def deadline(steps: int) -> ms.Spec:
    return ms.compile(f"labels a, b, c  safety p: G (a -> F<={steps} (b | c)) & G (c -> X !c)")


def thresholds(labels: int) -> str:
    return "\n".join(f"label x{i} = obs[0] > {i}" for i in range(labels)) + "\n" + properties(5, labels)


def exclusive(labels: int) -> str:
    return f"{text(labels * 2 // 5, labels)}\nassume atmostone({', '.join(names(labels))})"


case("compile", 1, "properties", lambda n: partial(ms.compile, text(n, 3)))
case("compile", 20, "properties", lambda n: partial(ms.compile, text(n)))
case("compile", 50, "labels", lambda n: partial(ms.compile, text(20, n)))
case("compile, exclusive labels and more properties", 50, "labels", lambda n: partial(ms.compile, exclusive(n)))
case("compile, thresholds on one number", 50, "labels", lambda n: partial(ms.compile, thresholds(n)))
case("compile, an invariant", 50, "labels", invariant, "Spot")
case("compile, a deadline", 70, "steps", lambda n: beside_spot(f"G (x0 -> F[2:{n}] x1)", names(2)), "Spot")
case("compile and .automaton", 70, "steps", lambda n: beside_spot(f"G (x0 -> F[2:{n}] x1)", names(2), True), "Spot")
case("to_dot", 70, "steps", lambda n: deadline(n)["p"].automaton.to_dot)
case("to_hoa", 70, "steps", lambda n: deadline(n)["p"].automaton.to_hoa)
case("select", 20, "properties", lambda n: partial((whole := spec(n)).select, *whole.names[::2]))
case("pickle and unpickle", 20, "properties", lambda n: partial(lambda s: pickle.loads(pickle.dumps(s)), spec(n)))
