"""`ContingentEnv`: what the agent is shown, and what a spec is told."""

import copy
import json
import pickle
import random
import runpy
import warnings
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from planning_problems import WUMPUS, add_action, constrain_at_random, literal, problem_with, worlds_of
from typer.testing import CliRunner
from unified_planning.engines import UPSequentialSimulator
from unified_planning.model import InstantaneousAction, Problem, UPState

import masa_spec as ms
from masa_spec import testing
from masa_spec.cli import app
from masa_spec.planning import (
    ContingentEnv,
    InapplicableActionError,
    InapplicableActionWarning,
    ProblemError,
    SimulatedExecutionEnvironment,
    belief,
    read_pddl,
)


@pytest.fixture(scope="module")
def cave():
    return partial(copy.deepcopy, ContingentEnv(read_pddl(*WUMPUS), on_inapplicable="ignore"))


def random_problem(rng):
    """With a number, an object, conditional effects that may conflict, and an invariant."""
    problem, *facts = problem_with("abcdxy")
    types, em = problem.environment.type_manager, problem.environment.expression_manager
    constrain_at_random(problem, facts[:4], rng, 1)
    room = types.UserType("room")
    rooms = [problem.add_object(name, room) for name in ("hall", "attic")]
    count = problem.add_fluent("count", types.RealType(0, 3), default_initial_value=1)()
    where = problem.add_fluent("where", room, default_initial_value=rooms[0])()
    lit = problem.add_fluent("lit", types.BoolType(), default_initial_value=False, r=room)
    facts += map(lit, rooms)
    problem.add_state_invariant(~facts[4] | literal(rng, facts))

    def condition():
        one, other = literal(rng, facts), literal(rng, facts)
        others = [
            count / 2 < 1,
            em.Equals(where, rooms[1]),
            lit(where),
            one | other,
            one.Iff(other),
            one.Implies(other),
        ]
        return rng.choice([one] * 4 + others)

    for i in range(7):
        sets = [(fact, rng.choice([True, False, condition()]), condition()) for fact in rng.choices(facts, k=2)]
        sets += [(where, rng.choice(rooms), condition()) for _ in range(rng.choice([0, 0, 1, 2]))]
        sets += [(count, rng.choice([2, count / 2, count * 2]), condition()) for _ in range(rng.choice([0, 0, 1, 2]))]
        observes = rng.sample([*facts, count, where], rng.choice([0, 0, 1]))
        action = add_action(problem, f"act{i}", [condition()] * rng.randint(0, 1), sets, observes).action
        if rng.random() < 0.4:
            rng.choice([action.add_increase_effect, action.add_decrease_effect])(count, 1, condition())
    return problem, facts[:4], [*facts, count, where]


class EveryWorld:
    """A second opinion: unified-planning's own simulator, run in each possible world."""

    def __init__(self, problem, hidden):
        self.plain, em = Problem.clone(problem), problem.environment.expression_manager
        self.plain.clear_actions()
        self.plain.trajectory_constraints[:] = map(em.Always, problem.state_invariants)
        for sensing in problem.actions:
            action = InstantaneousAction(sensing.name, _env=problem.environment)
            action.preconditions.extend(sensing.preconditions)
            action.effects.extend(sensing.effects)
            self.plain.add_action(action)
        self.plain.add_action(wait := InstantaneousAction("wait", _env=problem.environment))
        self.simulator = UPSequentialSimulator(self.plain)
        states = {
            world: UPState({fact: em.Bool(str(fact) in world) for fact in hidden}, self.plain)
            for world in worlds_of(problem, hidden)
        }
        self.states = {world: state for world, state in states.items() if self.after(state, wait.name) is not None}

    def after(self, state, name):
        return self.simulator.apply(state, self.plain.action(name))

    def step(self, action, true_world):
        states = {world: self.after(state, action.name) for world, state in self.states.items()}
        if (true := states[true_world]) is not None:
            observed = getattr(action, "observed_fluents", ())
            self.states = {
                world: state
                for world, state in states.items()
                if state is not None and all(plain(state, fact) == plain(true, fact) for fact in observed)
            }
        return true is not None


def plain(state, fact):
    value = state.get_value(fact)
    return str(value) if value.is_object_exp() else value.constant_value()


@pytest.mark.parametrize("seed", range(40))
def test_the_agent_knows_exactly_what_holds_in_every_possible_world(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(belief.Belief, "is_cluttered", True)
    rng = random.Random(seed)
    problem, hidden, facts = random_problem(rng)
    env = ContingentEnv(problem, on_inapplicable="ignore")
    for episode in range(2):
        reference, (obs, info), over = EveryWorld(problem, hidden), env.reset(seed=episode), False
        true_world = info["labels"]
        for _ in range(10):
            states, known = reference.states.values(), env.decode(obs)
            for fact in (fact for fact in facts if fact.fluent() not in env.execution.ground.fixed):
                values = {plain(state, fact) for state in states}
                assert known.get(str(fact)) == (values.pop() if len(values) == 1 else None)
            allowed = [all(reference.after(s, name) is not None for s in states) for name in env.action_names]
            assert info["action_mask"].tolist() == allowed and obs in env.observation_space
            assert info["labels"] == {str(f) for f in facts if plain(reference.states[true_world], f) is True}
            if over:
                break
            index = rng.randrange(env.action_space.n)
            obs, _, over, _, info = env.step(index)
            assert info["inapplicable"] != reference.step(env.actions[index].action, true_world)


def test_nothing_hidden_shows_before_it_is_sensed(cave):
    env, problem = cave(), read_pddl(*WUMPUS)
    starts = [env.reset(seed=seed) for seed in range(40)]
    assert len({info["labels"] for _, info in starts}) == 6
    assert len({(obs.tobytes(), info["action_mask"].tobytes()) for obs, info in starts}) == 1
    assert "wumpus(b2)" not in env.decode(starts[0][0]) and len(env.action_names) == 34 + 12 + 1
    assert starts[7][1]["labels"] == SimulatedExecutionEnvironment(problem, 7).labels
    env.step(env.action_index("walk(a1, a2)"))
    obs, *_, info = env.step(env.action_index("probe(a2)"))
    assert env.decode(obs)["wumpus(c1)"] == ("wumpus(c1)" in info["labels"]) and "pit(c2)" not in env.decode(obs)


def test_what_was_sensed_is_not_forgotten_when_a_fact_it_freed_is_sensed():
    problem, a, b, c, other, done = problem_with(["a", "b", "c", "other", "done"])
    problem.add_or_initial_constraint([a, b, c])
    problem.add_unknown_initial_constraint(other)
    add_action(problem, "bet", [a], [(done, a | other)], observes=[b])
    env, tested = ContingentEnv(problem), 0
    for seed in range(20):
        if {"a", "b"} & env.reset(seed=seed)[1]["labels"] == {"a"}:
            assert env.decode(env.step(0)[0]) == {"a": True, "b": False, "done": True}
            tested += 1
    assert tested


def gamble(**options):
    problem, lucky, won = problem_with(["lucky", "won"])
    problem.add_unknown_initial_constraint(lucky)
    problem.add_goal(won)
    add_action(problem, "bet", [lucky], [(won, True)])
    add_action(problem, "wait")
    env = ContingentEnv(problem, **options)
    return env, {"lucky" in env.reset(seed=seed)[1]["labels"]: seed for seed in range(9)}


def test_a_masked_action_happens_if_it_can_and_is_flagged_if_not():
    env, seeds = gamble()
    assert env.reset(seed=seeds[True])[1]["action_mask"].tolist() == env.action_masks().tolist() == [0, 1]
    assert env.step(0)[1:4] == (1.0, True, False)
    with pytest.raises(gym.error.ResetNeeded):
        env.step(1)
    env = ms.attach(env, ms.compile("label refused = info.inapplicable  safety p: never refused"))
    before, _ = env.reset(seed=seeds[False])
    with pytest.warns(InapplicableActionWarning, match="`bet` is not applicable") as caught:
        steps = [env.step(0), env.step(0)]
    assert len(caught) == 1 and env.monitor["p"].violated_at == 1
    assert all((obs == before).all() and rest[:3] == [0, False, False] for obs, *rest in steps)


def test_bad_actions_and_options_raise():
    env, seeds = gamble(on_inapplicable="raise")
    env.reset(seed=seeds[False])
    with pytest.raises(InapplicableActionError):
        env.step(0)
    for action in (-1, 2, 0.5, "bet", None):
        with pytest.raises(ms.UsageError, match="from 0 to 1"):
            env.step(action)
    assert not env.step(np.int64(1))[-1]["inapplicable"]
    with pytest.raises(ms.UsageError, match="did you mean `raise`"):
        gamble(on_inapplicable="rise")
    with pytest.raises(ProblemError, match="no action"):
        ContingentEnv(problem_with("a")[0])


def test_only_a_dead_end_ends_a_problem_without_goals():
    problem, a, b = problem_with("ab")
    add_action(problem, "first", [~a], [(a, True)])
    add_action(problem, "second", [a, ~b], [(b, True)])
    env = ContingentEnv(problem)
    env.reset(seed=0)
    assert [env.step(action)[1:3] for action in (0, 1)] == [(0, False), (0, True)]


def test_gymnasium_accepts_it(cave):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(cave(), skip_render_check=True)
    envs = ms.attach(gym.vector.SyncVectorEnv([cave] * 2), "examples/wumpus.masa", obs_type="box")
    envs.reset(seed=0)
    assert envs.step(np.array([0, 5]))[-1]["inapplicable"].tolist() == [False, True]


def test_copies_made_mid_episode_go_on_alike(cave):
    env = ms.attach(cave(), "examples/wumpus.masa", obs_type="dict")
    moves = [env.unwrapped.action_index(name) for name in ("walk(a1, b1)", "probe(b1)", "walk(b1, b2)")]
    env.reset(seed=3)
    env.step(moves[0])
    runs = [
        [twin.step(moves[1]), twin.step(moves[2]), twin.reset()]
        for twin in [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), env]
    ]
    assert all(data_equivalence(tuple(run), tuple(runs[2])) for run in runs[:2])


def test_a_spec_tells_the_careful_from_the_reckless(cave):
    policies = runpy.run_path("examples/wumpus.py")
    careful, reckless, at_random = (
        ms.evaluate("examples/wumpus.masa", cave, policies.get(name), episodes=20, max_steps=200)
        for name in ("careful", "reckless", None)
    )
    assert careful.holds and reckless["not_eaten"].holds is False and reckless["no_blunder"].holds
    assert at_random["alive"].holds is False and at_random["no_blunder"].holds is False


def test_eval_takes_pddl(tmp_path):
    def run(spec, *options):
        return CliRunner().invoke(app, ["eval", str(spec), "--episodes", "10", "--json", *options])

    files = "--domain", WUMPUS[0], "--problem", WUMPUS[1]
    result = run("examples/wumpus.masa", *files, "--policy", "examples/wumpus.py:careful")
    assert result.exit_code == 0 and json.loads(result.stdout)["holds"]
    (typo := tmp_path / "typo.masa").write_text('labels "at(b9)", ...  safety p: never "at(b9)"')
    for options, words in [
        (files, "`at(b9)` is not a Boolean fact"),
        (files[:2], "both --domain and --problem"),
        ((*files, "--env", "CartPole-v1"), "either --env"),
        ((*files[:3], "nowhere.pddl"), "no PDDL file nowhere.pddl"),
    ]:
        result = run(typo, *options)
        assert (result.exit_code, result.stdout) == (2, "") and words in result.stderr


def test_falsify_finds_a_violation_that_the_agent_cannot_see(cave):
    spec = ms.compile('labels "at(b2)", "wumpus(b2)", ... safety p: never ("at(b2)" & "wumpus(b2)")')
    found = testing.falsify(cave, spec, max_steps=30)
    replay = ms.attach(cave(), spec)
    _, info = replay.reset(seed=found.seed)
    for action in found.actions:
        assert not info["violated"]
        *_, info = replay.step(action)
    assert info["violated"]


def test_a_misspelt_fact_is_caught_in_a_rule_that_only_a_selected_budget_counts(cave):
    spec = ms.compile("labels daed, ... recovering safety r: never daed budget few: sum(r) <= 0").select("few")
    with pytest.raises(ms.UsageError, match="did you mean `dead`"):
        cave().execution.check_labels(spec)
