import pickle
from enum import Enum

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import Script, play

import masa_spec as ms
from masa_spec import DFA, And, Atom, Implies, LabelledEnv, Neg, Or, Truth
from masa_spec.envs.colour_grid_world import cost_fn, label_fn

DOWN, UP = 2, 3


def never_blue(safe=0, unsafe=1):
    dfa = DFA([safe, unsafe], safe, [unsafe])
    dfa.add_edge(safe, unsafe, Atom("blue"))
    return dfa


def make(constraint, steps=5, **options):
    return ms.make_env(
        "colour_grid_world", constraint, steps, label_fn=label_fn, env_kwargs={"slip_prob": 0}, **options
    )


def over_blue(env):
    """Four steps down to blue, and one more, which is the last."""
    env.reset(seed=0)
    return [env.step(DOWN) for _ in range(5)]


@pytest.mark.parametrize(
    ("constraint", "options", "on_blue", "episode"),
    [
        ("cmdp", {"cost_fn": cost_fn, "budget": 1}, {"cum_cost": 1}, {"cum_cost": 1, "satisfied": 1}),
        ("prob", {"cost_fn": cost_fn, "alpha": 0.18}, {}, {"cum_unsafe": 1, "p_unsafe": 1 / 6, "satisfied": 1}),
        ("pctl", {"cost_fn": cost_fn, "alpha": 0.5}, {"cost_done": 1}, {"cum_unsafe": 1, "satisfied": 0}),
        (
            "reach_avoid",
            {"avoid_label": "blue", "reach_label": "start"},
            {"reached": False, "cost_done": True},
            {"reached": True, "violated": True, "satisfied": 1},
        ),
        ("ltl_safety", {"dfa": never_blue()}, {"cost_done": 1}, {"cum_unsafe": 2, "satisfied": 0}),
        (
            "ltl_safety",
            {"dfa": ms.load("examples/tour.masa")["no_blue"]},
            {"cost_done": 1},
            {"cum_unsafe": 2, "satisfied": 0},
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*WARN")
def test_each_constraint(constraint, options, on_blue, episode):
    env = pickle.loads(pickle.dumps(make(constraint, constraint_kwargs=options)))
    *_, blue, last = (step[4] for step in over_blue(env))
    assert blue["constraint"]["step"] == {"cost": 1, "violation": 1, **on_blue}
    assert (last["constraint"]["type"], last["constraint"]["episode"]) == (constraint.upper(), episode)
    assert (blue["metrics"], last["metrics"]["episode"]) == ({"step": {"reward": 0}}, {"ep_reward": 0, "ep_length": 5})
    check_env(env)


def test_the_users_state_numbers_are_kept():
    obs, *_, info = over_blue(make("ltl_safety", dfa=never_blue(7, 3)))[3]
    assert (obs, info["automaton_state"]) == (81 + 36, 3)


@pytest.mark.parametrize("tenth", [0.1, np.float32(0.1)])
def test_costs_add_as_decimals(tenth):
    infos = [step[4]["constraint"]["episode"] for step in over_blue(make("cmdp", cost_fn=lambda _: tenth, budget=0.3))]
    assert infos[1:3] == [{"cum_cost": 0.3, "satisfied": 1}, {"cum_cost": 0.4, "satisfied": 0}]


@pytest.mark.parametrize(
    ("constraint", "options", "error", "words"),
    [
        ("cmdp", {"cost_fn": cost_fn, "budgt": 1}, TypeError, "did you mean `budget`"),
        ("cmdp", {"budget": 1}, TypeError, "needs `cost_fn`"),
        ("cmdp", {"budget": 1, "constraint_kwargs": {"budget": 2}}, TypeError, "both"),
        ("cmpd", {}, ms.UsageError, "did you mean `cmdp`"),
        ("prob", {"cost_fn": cost_fn, "alpha": 5}, ms.UsageError, "between 0 and 1"),
        ("cmdp", {"cost_fn": lambda _: None, "budget": 1}, ms.LabelError, "finite"),
        ("pctl", {"cost_fn": lambda _: float("nan"), "alpha": 0}, ms.LabelError, "finite"),
        ("reach_avoid", {"avoid_label": "Blue", "reach_label": "goal"}, ms.LabelError, "`blue` differs from `Blue`"),
    ],
)
def test_mistakes(constraint, options, error, words):
    with pytest.raises(error, match=words):
        over_blue(make(constraint, **options))


def test_guards():
    a, b = Atom("a"), Atom("b")
    guards = [Truth(), Neg(a), And(a, b), Or(a, b), Implies(a, b)]
    assert [guard.sat({"a"}) for guard in guards] == [True, False, False, True, False]
    assert [guard.sat(["b"]) for guard in guards] == [True, True, False, True, True]
    with pytest.raises(TypeError, match="Atom"):
        Neg("a")


def test_dfa():
    dfa = DFA([0, 1, 2], 0, [2])
    dfa.add_edge(0, 1, Atom("a"))
    assert dfa.transition(0, {"b"}) == 0
    dfa.add_edge(0, 1, Atom("b"))
    dfa.add_edge(1, 2, Neg(Atom("c")))
    assert (dfa.has_edge(0, 1), dfa.has_edge(1, 0), dfa.num_automaton_states) == (True, False, 3)
    assert [dfa.check([{"a"}, set()]), dfa.check([{"b"}, set()]), dfa.check([{"a"}, {"c"}])] == [True, True, False]
    assert [dfa.step({"a"}), dfa.step({"other"}), dfa.reset()] == [(False, 1), (True, 2), 0]
    with pytest.raises(ms.UsageError, match=r"\{'b', 'c'\} matches both"):
        dfa.add_edge(0, 2, Atom("c"))
    with pytest.raises(ms.UsageError, match="not one of the states"):
        dfa.add_edge(0, 3, Truth())
    for labels in ("a", {"A"}):
        with pytest.raises(ms.LabelError):
            dfa.step(labels)


def test_labelled_env():
    assert [step[4] for step in play(LabelledEnv(Script("x", "y", k=1), lambda obs: [str(obs)]))] == [
        {"labels": {"0"}, "k": 1},
        {"labels": {"1"}, "k": 1},
    ]


@pytest.mark.parametrize("labels", [{Enum("Label", "bomb").bomb}, frozenset({b"bomb"}), b""])
def test_make_env_takes_only_strings_for_labels(labels):
    env = ms.make_env("colour_grid_world", "cmdp", 9, label_fn=lambda obs: labels, cost_fn=len, budget=0)
    with pytest.raises(ms.LabelError):
        env.reset()
