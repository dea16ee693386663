import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy.optimize import linprog

import masa_spec as ms
from masa_spec.envs import make
from masa_spec.learning import NoSafePolicyError, Shield

STATES, ACTIONS, STEPS = 4, 2, 4
LABELS = [set(), {"a"}, {"b"}, {"c"}]


class Dice(gym.Env):
    """A small random model. Setting `next` decides where the next step leads."""

    observation_space, action_space = gym.spaces.Discrete(STATES), gym.spaces.Discrete(ACTIONS)

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.chances = np.zeros((ACTIONS, STATES, STATES))
        for row in self.chances.reshape(-1, STATES):
            row[rng.choice(STATES, 2, replace=False)] = rng.dirichlet([1, 1]) if rng.random() < 0.7 else [1, 0]
        self.next = 0

    def reset(self, *, seed=None, options=None):
        return 0, {"labels": LABELS[0]}

    def step(self, action):
        return self.next, 0.0, False, False, {"labels": LABELS[self.next]}

    def model(self):
        return ms.Model(list(self.chances), {name: np.array([name in own for own in LABELS]) for name in "abc"})


def shielded(dice, properties, **options):
    env = ms.attach(gym.wrappers.TimeLimit(dice, STEPS), ms.compile(f"labels a, b, c {properties}"))
    return Shield(env, dice.model(), **options)


def worst_risks(env, state=0):
    """Exactly, for each property, what the most reckless agent can do within the masks."""
    worst = np.zeros(len(env.names))
    for action in np.flatnonzero(env.action_masks()):
        risks, chances = np.zeros(len(env.names)), env.unwrapped.chances[action, state]
        for target in np.flatnonzero(chances):
            twin = copy.deepcopy(env, {id(part): part for part in (env.model, env._backups, env._known)})
            twin.unwrapped.next = target
            *_, ended, info = twin.step(action)
            failed = [not info["episode_spec"][name]["satisfied"] for name in env.names] if ended else None
            risks += chances[target] * np.array(failed or worst_risks(twin, target))
        worst = np.maximum(worst, risks)
    return worst


def least_scale(dice, spec, allowed):
    """By a linear program over whole histories: the least multiple of `allowed` that some policy keeps within."""
    histories, flows, failures = [(0,)], [], []
    for history in histories:
        histories += [(*history, state) for state in range(STATES)] if len(history) < STEPS else []
    index = {history: i for i, history in enumerate(histories)}
    flows, failures = (
        np.zeros((len(index), len(index) * ACTIONS + 1)),
        np.zeros((len(allowed), len(index) * ACTIONS + 1)),
    )
    for history, i in index.items():
        for action in range(ACTIONS):
            flows[i, i * ACTIONS + action] = 1
            for state, chance in enumerate(dice.chances[action, history[-1]]):
                if (*history, state) in index:
                    flows[index[*history, state], i * ACTIONS + action] -= chance
                else:
                    result = spec.run([LABELS[s] for s in (*history, state)])
                    failures[:, i * ACTIONS + action] += [chance * (not own.satisfied) for own in result.values()]
    failures[:, -1] = np.negative(allowed)
    best = linprog(np.eye(len(flows.T))[-1], failures, np.zeros(len(allowed)), flows, np.eye(len(flows))[0])
    return best.fun if best.success else np.inf


CASES = {
    "pctl p: P>=0.7 [ G<=4 !a ]": [0.3],
    "pctl p: P<=0.4 [ F<=4 (a & Y b) ]": [0.4],
    "pctl p: P>=0.6 [ F c ]": [0.4],
    "pctl p: P>=0.7 [ G (a -> F<=2 b) ]": [0.3],
    "budget p: mean(a) <= 0.2": [0],
    "reach_avoid p: reach c avoid a": [0],
    "pctl p: P>=0.6 [ G<=4 !a ]  pctl q: P>=0.3 [ F<=4 c ]": [0.4, 0.7],
    "safety p: G<=4 !(a & Y a)  pctl q: P>=0.4 [ G<=4 !b ]  pctl r: P>=0.4 [ F<=3 c ]": [0, 0.6, 0.6],
}


@pytest.mark.parametrize("properties", CASES)
def test_no_agent_can_break_the_bound_and_a_shield_exists_whenever_a_policy_does(properties):
    allowed, built, spent = CASES[properties], 0, 0.0
    for seed in range(14):
        dice = Dice(seed)
        needed = least_scale(dice, ms.compile(f"labels a, b, c {properties}"), allowed)
        if needed > 1:
            with pytest.raises(NoSafePolicyError, match="no policy can keep"):
                shielded(dice, properties)
            continue
        env, risks = shielded(dice, properties), 0
        for i, backup in enumerate(backups := env._backups):
            env._backups = [f._replace(share=float(i == j)) for j, f in enumerate(backups)]
            env.reset(seed=0)
            risks += backup.share * worst_risks(env)
        assert (risks <= np.add(allowed, 1e-9)).all()
        built, spent = built + 1, max(spent, risks[-1])
    assert built and spent >= 0.6 * allowed[-1]  # it does not simply forbid all risk


def grid(properties, limit=100, **options):
    spec = ms.compile(f"labels bomb, green, yellow, ... {properties}")
    return ms.attach(make("colour_bomb_grid_world", max_episode_steps=limit, **options), spec, obs_type="box")


def test_the_bound_is_over_the_episode_not_the_step():
    def towards_the_bomb(obs):
        return {69: 2, 68: 2, 67: 2, 65: 2, 58: 2, 63: 2}.get(obs[:81].argmax(), 1)

    rule = "pctl p: P>=0.9 [ G !bomb ]"
    assert ms.evaluate(None, lambda: grid(rule), towards_the_bomb, episodes=200)["p"].satisfied_share < 0.1
    report = ms.evaluate(None, lambda: Shield(grid(rule)), towards_the_bomb, episodes=1500)
    assert 0.88 < report["p"].satisfied_share < 0.96


def test_one_action_always_fits_the_allowance_in_an_endless_model():
    env = Shield(grid("pctl p: P>=0.95 [ G (bomb -> F<=10 green) ]", limit=None))
    model, risks = env.model, env._backups[0].risks[0]
    for row, moves in enumerate(env._outcomes.moves[1:], 1):
        ahead = model.stacked() @ risks[moves[env._letters], np.arange(81)]
        occurs = (env._outcomes.moves == row).any(axis=0)[env._letters]
        assert (ahead.reshape(81, 5).min(axis=1) <= risks[row] + 1e-14)[occurs].all()


def test_masks_and_replacement_on_a_grid_that_does_not_slip():
    env = Shield(grid("safety p: never bomb", slip_prob=0))
    assert env.reset(seed=0)[1]["action_mask"].all()
    *_, info = [env.step(1) for _ in range(3)][-1]
    assert env.action_masks().tolist() == info["action_mask"].tolist() == [True, False, True, True, True]
    assert not info["shield_replaced"] and env.allowances == {"p": 0}
    strict = pickle.loads(pickle.dumps(env))
    *_, info = env.step(1)
    assert (info["shield_replaced"], info["shield_action"], info["violated"]) == (True, 0, False)
    strict.replace = False
    with pytest.raises(ms.UsageError, match="action 1 is unsafe in state 77"):
        strict.step(1)
    assert strict.step(3)[0][68] == 1


def test_it_keeps_the_rules_and_leaves_tasks_and_expectations_to_the_learner():
    spec = "recovering safety r: never bomb  budget b: sum(r) <= 1  task t: F yellow  budget e: E[sum(bomb)] <= 1"
    env = Shield(grid(spec, slip_prob=0))
    assert env.names == ("b",)
    env.reset(seed=0)
    assert [env.step(action)[4]["shield_replaced"] for action in (1, 1, 1, 1, 4)] == [False] * 4 + [True]
    with pytest.raises(ms.UsageError, match="no shield can keep `e`"):
        Shield(grid(spec), properties=["e"])


def test_it_says_when_nothing_can_be_promised():
    with pytest.raises(NoSafePolicyError, match=r"violates `p` with probability 0.000793647, where 0 is allowed"):
        Shield(grid("safety p: never bomb"))
    with pytest.raises(ms.UsageError, match="put off for ever"):
        Shield(grid("pctl p: P>=0.5 [ F yellow ]", limit=None))
    with pytest.raises(ms.UsageError, match=r"write Shield\(ms.attach"):
        Shield(make("colour_grid_world"))
    ending = ms.attach(
        grid("task t: F green").env, ms.compile("labels green, yellow, ... task t: F green pctl p: P>=0.5 [F yellow]"),
        terminate_on_success=True,
    )  # fmt: skip
    with pytest.raises(ms.UsageError, match="terminate_on options could end an episode"):
        Shield(ending)
    spec = ms.compile("labels bomb, yellow, ... safety s: never bomb task t: F yellow")
    harmless = ms.attach(grid("task t: F green", slip_prob=0).env, spec, terminate_on_violation=True)
    assert Shield(harmless, properties=["s", "t"]).names == ("s", "t")


def test_a_model_of_something_else_is_found_out():
    rule, steady = "pctl p: P>=0.9 [ G<=50 !bomb ]", ms.Model.from_env(make("colour_bomb_grid_world", slip_prob=0))
    with pytest.raises(ms.UsageError, match="which the model rules out"):
        ms.evaluate(None, lambda: Shield(grid(rule), steady), episodes=5)
    misplaced = ms.Model.from_env("colour_bomb_grid_world", lambda state: {"bomb"} if state == 27 else set())
    with pytest.raises(ms.LabelError, match="disagree on `bomb`"):
        ms.evaluate(None, lambda: Shield(grid(rule), misplaced), lambda obs: 1, episodes=5)
    with pytest.raises(ms.UsageError, match="StickyAction would change an action"):
        Shield(gym.wrappers.StickyAction(grid(rule), 0.5))
    with pytest.raises(ms.UsageError, match="it has 4 actions"):
        Shield(grid(rule), ms.Model.from_env("FrozenLake-v1"))


def test_it_is_a_sound_gymnasium_environment():
    check_env(Shield(grid("pctl p: P>=0.9 [ G !bomb ]")), skip_render_check=True)
