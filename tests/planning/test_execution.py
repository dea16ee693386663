"""Applying actions, the closed loop, and reading PDDL."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import pytest
from planning_problems import WUMPUS, add_action, problem_with
from unified_planning.model import DurativeAction, InstantaneousAction, Object, SimulatedEffect
from unified_planning.plans import ActionInstance

import masa_spec as ms
from masa_spec.planning import (
    ContingentEnv,
    ExecutionEnvironment,
    InapplicableActionError,
    ProblemError,
    SimulatedExecutionEnvironment,
    read_pddl,
    run_closed_loop,
)


class Script:
    def __init__(self, *actions):
        self.actions, self.heard = iter(actions), []

    def get_action(self):
        return next(self.actions, None)

    def update(self, observation):
        self.heard.append(observation)


def test_sensing_keeps_its_effects_and_observes_after_them():
    problem, hidden, lit, copied = problem_with(["hidden", "lit", "copied"], lit=True)
    problem.add_or_initial_constraint([hidden])
    look = add_action(problem, "look", [lit], [(copied, hidden)], [copied, lit])
    switch = add_action(problem, "switch", sets=[(lit, False)])
    problem.add_goal(copied & ~lit)
    sim, true = SimulatedExecutionEnvironment(problem), problem.environment.expression_manager.TRUE()
    assert sim.labels == {"hidden", "lit"}
    assert sim.apply(look) == {copied: true, lit: true} and not sim.is_goal_reached()
    assert sim.apply(switch) == {} and sim.is_goal_reached() and sim.labels == {"hidden", "copied"}
    sim.reset()
    assert sim.labels == {"hidden", "lit"} and not problem.explicit_initial_values


def test_an_inapplicable_action_says_why_and_changes_nothing():
    problem, a, b = problem_with("ab")
    fuel = problem.add_fluent("fuel", problem.environment.type_manager.IntType(0, 3), default_initial_value=0)()
    problem.add_state_invariant(~(a & b))
    refused = {
        "precondition `a`": add_action(problem, "early", [a], [(b, True)]),
        r"invariant `\(not \(a and b": add_action(problem, "both", sets=[(a, True), (b, True)]),
        r"invariant `\(0 <= fuel": add_action(problem, "burn", sets=[(a, True), (fuel, fuel - 1)]),
        "2 different": add_action(problem, "clash", sets=[(a, True), (fuel, 1, ~a), (fuel, 2, ~b)]),
    }
    sim = SimulatedExecutionEnvironment(problem)
    for reason, action in refused.items():
        with pytest.raises(InapplicableActionError, match=reason):
            sim.apply(action)
        assert sim.labels == set() and not sim.is_applicable(action)


def test_a_precondition_reads_the_drawn_value_of_a_fact_that_never_changes():
    problem, done = problem_with(["done"])
    private = problem.environment
    door = private.type_manager.UserType("door")
    unlocked = problem.add_fluent("unlocked", private.type_manager.BoolType(), default_initial_value=False, d=door)
    doors = [problem.add_object(name, door) for name in ("left", "right")]
    problem.add_oneof_initial_constraint(map(unlocked, doors))
    enter = InstantaneousAction("enter", _env=private, d=door)
    enter.add_precondition(unlocked(enter.parameter("d")))
    enter.add_effect(done, True)
    problem.add_action(enter)
    for seed in range(6):
        sim = SimulatedExecutionEnvironment(problem, seed)
        assert {f"unlocked({d})" for d in doors if sim.is_applicable(ActionInstance(enter, [d]))} == sim.labels
    assert ContingentEnv(problem).action_names == ("enter(left)", "enter(right)")
    with pytest.raises(ms.UsageError, match="not an object"):
        sim.apply(ActionInstance(enter, [Object("back", door, private)]))


def test_simulated_effects_run_but_cannot_be_reasoned_about():
    problem, a, b = problem_with("ab", a=True)
    mirror = add_action(problem, "mirror")
    mirror.action.set_simulated_effect(SimulatedEffect([b], lambda _, state, __: [state.get_value(a)]))
    sim = SimulatedExecutionEnvironment(problem)
    sim.apply(mirror)
    assert sim.labels == {"a", "b"}
    with pytest.raises(ProblemError, match="simulated effect"):
        ContingentEnv(problem)


def test_a_division_by_zero_is_an_error_that_leaves_the_simulation_usable():
    problem, a = problem_with("a")
    x = problem.add_fluent("x", problem.environment.type_manager.RealType(), default_initial_value=0)()
    invert, test = add_action(problem, "invert", sets=[(x, 1 / x)]), add_action(problem, "test", [1 / x > 0])
    raise_x = add_action(problem, "raise_x", sets=[(x, 2), (a, True)])
    sim = SimulatedExecutionEnvironment(problem)
    for action in (invert, test, invert):
        with pytest.raises(ProblemError, match="divides by zero"):
            sim.apply(action)
    sim.apply(raise_x)
    assert sim.labels == {"a"} and sim.is_applicable(test)


def test_bad_problems_and_arguments():
    problem, a = problem_with("a")
    act = add_action(problem, "act", sets=[(a, True)])
    sim, (other, z) = SimulatedExecutionEnvironment(problem), problem_with("z")
    for call, words in [
        (lambda: SimulatedExecutionEnvironment("domain.pddl"), "not a ContingentProblem"),
        (lambda: sim.reset(-1), "seed=-1"),
        (lambda: SimulatedExecutionEnvironment(problem, max_constraints="all"), "max_constraints"),
        (lambda: sim.apply(act.action), "not an ActionInstance"),
        (lambda: sim.apply(add_action(other, "akt")), "did you mean `act`"),
        (lambda: sim.apply(add_action(other, "act", sets=[(z, False)])), "not the action of that name"),
    ]:
        with pytest.raises(ms.UsageError, match=words):
            call()
    for spoil, words in [
        (lambda p: p.add_fluent("fuel", p.environment.type_manager.IntType()), "`fuel` has no initial value"),
        (lambda p: p.add_action(DurativeAction("slow", _env=p.environment)), "CONTINUOUS_TIME"),
        (lambda p: p.add_trajectory_constraint(p.environment.expression_manager.Sometime(p.fluent("a"))), "TRAJECTORY"),
        (lambda p: p.add_or_initial_constraint([p.add_fluent("n", p.environment.type_manager.IntType())]), "Boolean"),
        (lambda p: p.add_oneof_initial_constraint([]), r"oneof\(\)"),
    ]:
        problem, _ = problem_with("a")
        spoil(problem)
        with pytest.raises(ProblemError, match=words):
            SimulatedExecutionEnvironment(problem)


def test_copies_go_their_own_way():
    problem, a = problem_with("a")
    act = add_action(problem, "act", sets=[(a, True)])
    sim = SimulatedExecutionEnvironment(problem)
    twin, loaded = copy.deepcopy(sim), pickle.loads(pickle.dumps(sim))
    twin.apply(act)
    loaded.apply(ActionInstance(loaded.problem.action("act")))
    assert twin.labels == loaded.labels == {"a"} and not sim.labels


@pytest.fixture
def errand():
    problem, trap, hurt, done = problem_with(["trap", "hurt", "done"])
    problem.add_or_initial_constraint([trap])
    problem.add_goal(done)
    look, go = (
        add_action(problem, "look", observes=[trap]),
        add_action(problem, "go", sets=[(done, True), (hurt, trap)]),
    )
    rest = add_action(problem, "rest", [done])
    return SimulatedExecutionEnvironment(problem), look, go, rest


def test_the_closed_loop_reports_the_goal_and_each_property(errand):
    sim, look, go, _ = errand
    spec = ms.compile("labels trap, hurt, done  safety whole: never hurt  task ends: F done  budget b: sum(trap) <= 9")
    selector = Script(look, go, look)
    run = run_closed_loop(sim, selector, spec)
    assert (run.goal_reached, run.ended_by, run.actions) == (True, "goal", (look, go))
    assert list(run.observations) == selector.heard and [len(heard) for heard in selector.heard] == [1, 0]
    assert (run["whole"].violated_at, run["ends"].satisfied, run["b"].value) == (2, True, 3)
    for steps, reason in ((1, "max_steps"), (5, "selector")):
        sim.reset()
        run = run_closed_loop(sim, Script(look, look), spec, max_steps=steps)
        assert (run.goal_reached, run.ended_by, run["ends"].verdict) == (False, reason, ms.Verdict.VIOLATED)
    with pytest.raises(TypeError):
        bool(run)


def test_the_closed_loop_refuses_what_would_read_as_safe(errand):
    sim, look, _, rest = errand
    for text, words in [
        ("labels hrut, ... safety p: never hrut", "did you mean `hurt`"),
        ("label near = obs[0] > 1  safety p: never near", "only facts"),
        ("labels hurt  safety p: never hurt", "`trap` is not declared"),
    ]:
        with pytest.raises(ms.MasaError, match=words):
            run_closed_loop(sim, Script(), ms.compile(text))
    with pytest.raises(InapplicableActionError, match="at step 2: `rest`"):
        run_closed_loop(sim, Script(look, rest))


def test_an_environment_of_ones_own_needs_labels_only_for_a_spec():
    class Robot(ExecutionEnvironment):
        moves = 0

        def apply(self, action):
            self.moves += 1
            return {}

        def is_goal_reached(self):
            return self.moves == 2

    assert run_closed_loop(Robot(), Script(*"abc")).actions == ("a", "b")
    with pytest.raises(ms.UsageError, match="Robot has no `labels`"):
        run_closed_loop(Robot(), Script(), ms.compile("labels a  safety p: never a"))


@pytest.mark.parametrize(
    ("which", "old", "new", "words"),
    [
        (0, ":effect (rich)", ":effect (ritch)", "domain.pddl.*ritch"),
        (0, "(:types cell)", "(:types cell", r"domain.pddl, line \d+: a `\(` is not closed"),
        (1, "(gold d3)", "(gold z9)", "problem.pddl.*z9"),
    ],
)
def test_bad_pddl_names_the_file(tmp_path, which, old, new, words):
    paths = list(WUMPUS)
    paths[which] = tmp_path / Path(WUMPUS[which]).name
    paths[which].write_text(Path(WUMPUS[which]).read_text().replace(old, new))
    with pytest.raises(ProblemError, match=words):
        read_pddl(*paths)


@pytest.mark.parametrize(
    "rules",
    [
        "(and (always (not (wumpus b2))) (always (not (and (at b3) (pit b3)))))",
        "(forall (?c - cell) (always (not (or (wumpus b2) (and (at ?c) (pit ?c))))))",
    ],
)
def test_pddl_invariants_hold_however_they_are_grouped(tmp_path, rules):
    text = Path(WUMPUS[1]).read_text().replace("(:goal (rich))", f"(:goal (rich)) (:constraints {rules})")
    (tmp_path / "problem.pddl").write_text(text.replace("at a1", "at a3"))
    env, refusals = ContingentEnv(read_pddl(WUMPUS[0], tmp_path / "problem.pddl"), on_inapplicable="ignore"), 0
    risky = env.action_index("walk(a3, b3)")
    for seed in range(12):
        _, start = env.reset(seed=seed)
        assert "wumpus(c1)" in start["labels"] and not start["action_mask"][risky]
        assert env.step(risky)[-1]["inapplicable"] == ("pit(b3)" in start["labels"])
        refusals += "pit(b3)" in start["labels"]
    assert 0 < refusals < 12


def test_quantifiers_and_subtypes_are_ground_over_fixed_facts(tmp_path):
    (tmp_path / "d.pddl").write_text("""
        (define (domain wiring) (:requirements :adl :contingent) (:types switch lamp - part)
          (:predicates (wire ?a ?b - part) (on ?p - part) (blown ?l - lamp))
          (:action flip :parameters (?s - switch)
            :precondition (and (wire ?s ?s) (forall (?l - lamp) (imply (wire ?s ?l) (not (on ?l)))))
            :effect (forall (?l - lamp) (when (and (wire ?s ?l) (not (blown ?l))) (on ?l)))))""")
    (tmp_path / "p.pddl").write_text("""
        (define (problem flat) (:domain wiring) (:objects s1 s2 s3 - switch l1 l2 l3 - lamp)
          (:init (wire s1 s1) (wire s2 s2) (wire l1 l1) (wire s3 l1) (wire s1 l1) (wire s1 l2) (wire s2 l3)
                 (oneof (blown l1) (blown l2)))
          (:goal (on l3)))""")
    env = ContingentEnv(read_pddl(tmp_path / "d.pddl", tmp_path / "p.pddl"))
    assert env.action_names == ("flip(s1)", "flip(s2)")
    _, start = env.reset(seed=0)
    *_, info = env.step(0)
    assert info["labels"] - start["labels"] == {"on(l2)" if "blown(l1)" in start["labels"] else "on(l1)"}
    assert (start["action_mask"].tolist(), info["action_mask"].tolist()) == ([1, 1], [0, 1])


def test_pddl_can_state_a_hidden_fact_either_way(tmp_path):
    text = Path(WUMPUS[1]).read_text().replace("(at a1)", "(at a1) (NOT (wumpus b2)) (pit d2) ; (not (pit d2))\n")
    (tmp_path / "problem.pddl").write_text(text)
    problem = read_pddl(WUMPUS[0], tmp_path / "problem.pddl")
    assert all({"wumpus(c1)", "pit(d2)"} < SimulatedExecutionEnvironment(problem, seed).labels for seed in range(12))


def test_without_the_extra_the_import_says_how_to_install_it():
    code = "import sys; sys.modules['unified_planning'] = None; import masa_spec.planning"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'masa-spec[planning]'" in result.stderr.splitlines()[-1]
