"""Hidden facts are drawn uniformly, and never against a constraint."""

import random
from collections import Counter

import pytest
from planning_problems import allows, constrain_at_random, problem_with, worlds_of
from scipy.stats import chisquare

import masa_spec as ms
from masa_spec.planning import ProblemError, SimulatedExecutionEnvironment, worlds


def draws(sim, count):
    found = Counter()
    for _ in range(count):
        sim.reset()
        found[sim.labels] += 1
    return found


@pytest.fixture(params=["diagrams", "solver"])
def method(request, monkeypatch):
    if request.param == "solver":

        def too_large(*_):
            raise worlds.TooLarge

        monkeypatch.setattr(worlds.Worlds, "_diagram", too_large)
    return request.param


def test_random_problems_are_drawn_uniformly():
    tested = 0
    for seed in range(60):
        problem, *facts = problem_with("abcdefg")
        constrain_at_random(problem, facts, random.Random(seed), 3)
        if len(expected := worlds_of(problem, facts)) > 1:
            found = draws(SimulatedExecutionEnvironment(problem, seed), 40 * len(expected))
            assert set(found) == set(expected)
            assert chisquare(list(found.values())).pvalue > 1e-4
            tested += 1
    assert tested > 40


def test_no_constraint_is_broken_and_only_contradictions_are_refused(method):
    refused = 0
    for seed in range(60):
        problem, *facts = problem_with("abcdefgh")
        constrain_at_random(problem, facts, random.Random(seed), 6)
        if expected := worlds_of(problem, facts):
            sim = SimulatedExecutionEnvironment(problem, seed, max_constraints=1)
            assert set(draws(sim, 3)) <= set(expected)
            assert sim.is_uniform == (method == "diagrams")
        else:
            refused += 1
            with pytest.raises(ProblemError, match="contradictory"):
                SimulatedExecutionEnvironment(problem)
    assert 5 < refused < 50


def test_a_seed_gives_one_world_whatever_came_before(method):
    problem, a, b, c = problem_with("abc")
    problem.add_or_initial_constraint([a, ~b, c])
    used, seen, before = SimulatedExecutionEnvironment(problem), set(), random.getstate()
    for seed in range(50):
        used.reset(seed)
        assert used.labels == SimulatedExecutionEnvironment(problem, seed).labels
        seen.add(used.labels)
    assert len(seen) == 7 and random.getstate() == before


def test_a_tangled_group_goes_to_the_solver(monkeypatch):
    monkeypatch.setattr(worlds, "MAX_WORK", 0)
    problem, *facts = problem_with([f"f{i}" for i in range(80)])
    rng = random.Random(0)
    for _ in range(160):
        problem.add_or_initial_constraint([f if rng.random() < 0.5 else ~f for f in rng.sample(facts, 3)])
    sim = SimulatedExecutionEnvironment(problem, 0)
    found = draws(sim, 5)
    assert not sim.is_uniform and len(found) == 5 and all(allows(problem, world) for world in found)


def test_one_oneof_over_500_facts_is_uniform():
    problem, *facts = problem_with([f"f{i}" for i in range(500)])
    problem.add_oneof_initial_constraint(facts)
    found = draws(SimulatedExecutionEnvironment(problem, 0), 3000)
    assert {len(world) for world in found} == {1}
    assert chisquare([found[frozenset({str(fact)})] for fact in facts]).pvalue > 1e-3


def test_a_contradiction_names_its_constraints_and_no_others():
    problem, a, b, c, d = problem_with("abcd")
    problem.add_or_initial_constraint([a, c, d])
    problem.add_oneof_initial_constraint([a, b])
    problem.add_or_initial_constraint([~a])
    problem.add_unknown_initial_constraint(b)
    problem.add_state_invariant(~b)
    with pytest.raises(ms.MasaError) as error:
        SimulatedExecutionEnvironment(problem)
    assert str(error.value).split("\n  ")[1:] == ["oneof(a, b)", "or((not a))", "always((not b))"]


def test_invariants_and_stated_values_narrow_the_draw(method):
    problem, a, b, c, d, on = problem_with(["a", "b", "c", "d", "on"], on=True)
    problem.add_oneof_initial_constraint([a, b, c])
    problem.add_unknown_initial_constraint(d)
    problem.set_initial_value(c, False)
    problem.add_state_invariant(on.Implies(a.Iff(d)))
    assert set(draws(SimulatedExecutionEnvironment(problem, 0), 30)) == {
        frozenset({"a", "d", "on"}),
        frozenset({"b", "on"}),
    }


def test_defaults_do_not_pin_a_hidden_fact_even_once_written_in():
    problem, a, b, c = problem_with("abc", c=True)
    problem.add_oneof_initial_constraint([a, b])
    problem.add_unknown_initial_constraint(c)
    assert len(problem.initial_values) == len(problem.explicit_initial_values) == 3
    assert len(draws(SimulatedExecutionEnvironment(problem, 0), 60)) == 4


def test_an_invariant_that_is_false_from_the_start_is_named():
    problem, a = problem_with("a")
    problem.add_state_invariant(a)
    with pytest.raises(ProblemError, match=r"always\(a\)"):
        SimulatedExecutionEnvironment(problem)
