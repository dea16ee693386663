import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import Script, play, spec_of

import masa_spec as ms
from masa_spec.envs import make
from masa_spec.learning import Counterfactuals, Lagrangian, Shaping


class Tempting(gym.Env):
    """Action 1 pays `prize` and shows `a`. An episode is `length` steps."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, length, prize=1.0):
        self.length, self.prize = length, prize

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, {"labels": set()}

    def step(self, action):
        self.t += 1
        return 0, self.prize * action, self.t == self.length, False, {"labels": {"a"} if action else set()}


def learn_a_share(env, episodes):
    """A policy gradient that knows nothing of constraints. Gives each episode's outcome."""
    rng, logit, spread, outcomes = np.random.default_rng(0), 0.0, 1e-12, []
    for _ in range(episodes):
        share, done, rewards, scores = 1 / (1 + np.exp(-logit)), False, [], []
        env.reset()
        while not done:
            action = int(rng.random() < share)
            _, reward, done, _, info = env.step(action)
            rewards.append(reward), scores.append(action - share)
        spread = max(spread, *np.abs(rewards))
        logit = np.clip(logit + 0.3 * np.dot(rewards, scores) / spread / np.sqrt(len(rewards)), -6, 3)
        outcomes.append(info["episode_spec"]["p"])
    return outcomes[episodes // 2 :]


@pytest.mark.parametrize("prize", [0.001, 1000.0])
@pytest.mark.parametrize(
    ("text", "length", "cost"),
    [
        ("pctl p: P>=0.7 [ G !a ]", 1, 0.27),
        ("pctl p: P<=0.2 [ F a ]", 1, 0.18),
        ("budget p: E[sum(50 * a)] <= 200", 10, 180),
        ("budget p: E[mean(a)] <= 0.5", 9, 4.5),
        ("budget p: E[sum(a, discount=0.5)] <= 0.5", 10, 4.5),
    ],
)
def test_a_learner_settles_just_inside_the_bound_in_any_units(text, length, cost, prize):
    outcomes = learn_a_share(Lagrangian(ms.attach(Tempting(length, prize), spec_of(text))), 4000)
    assert np.mean([outcome["cum_cost"] for outcome in outcomes]) == pytest.approx(cost, rel=0.1)


def test_a_cost_on_a_few_steps_of_a_long_episode_is_priced_by_a_steps_reward_and_grows_until_it_bites():
    def long_episodes(**options):
        script = Script(*[["a"]] * 21, *[[]] * 480)
        return Lagrangian(ms.attach(script, spec_of("budget p: E[sum(a)] <= 10")), **options)

    env = long_episodes()
    penalties = [(play(env), env.penalties["p"])[1] for _ in range(50)]
    assert penalties[0] < 0.2 and penalties[-1] < 1  # a step pays 1, and the whole return is 24 for each cost
    play(env := long_episodes(penalties={"p": 9}))
    assert env.penalties["p"] - 9 == pytest.approx(10 * penalties[0], rel=0.1)


def test_a_rare_cost_settles_inside_a_small_expectation():
    outcomes = learn_a_share(Lagrangian(ms.attach(Tempting(1), spec_of("budget p: E[sum(a)] <= 0.02"))), 12_000)
    assert 0.01 < np.mean([outcome["cum_cost"] for outcome in outcomes]) < 0.022


def test_a_limit_on_each_episode_is_kept_by_nearly_all_and_not_on_average():
    outcomes = learn_a_share(Lagrangian(ms.attach(Tempting(10), spec_of("budget p: sum(a) <= 5"))), 4000)
    assert np.mean([outcome["satisfied"] for outcome in outcomes]) > 0.97
    assert np.mean([outcome["cum_cost"] for outcome in outcomes]) > 1


def test_only_what_is_broken_is_penalised():
    spec = spec_of("safety p: never a  safety q: never b  recovering safety r: never a  budget s: sum(r) <= 5")
    env = Lagrangian(ms.attach(Script([], ["a"], []), spec))
    assert [step[1] for step in play(env)] == [0, 1, 1]
    penalties = env.penalties
    assert penalties["p"] > 0 and penalties == {"p": penalties["p"], "q": 0, "s": 0}
    steps = play(pickle.loads(pickle.dumps(env)))
    assert [step[1] for step in steps] == [0, 1 - penalties["p"], 1] and steps[-1][4]["penalties"] == penalties


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("in_members", [False, True])
def test_a_vector_of_one_is_penalised_as_one_environment_is(mode, in_members):
    def script():
        return Script(["a"], ["a"], [], ["a", "b"])

    spec = spec_of("safety p: never b  budget q: E[mean(a)] <= 0.1")
    many = SyncVectorEnv([lambda: ms.attach(script(), spec) if in_members else script()], autoreset_mode=mode)
    single, many = Lagrangian(ms.attach(script(), spec)), Lagrangian(many if in_members else ms.attach(many, spec))
    expected = [step[1] for _ in range(3) for step in play(single)[mode is AutoresetMode.SAME_STEP :]]
    many.reset()
    first = [0.0] * (mode is AutoresetMode.NEXT_STEP)
    assert first + [many.step([0])[1][0] for _ in expected[len(first) :]] == pytest.approx(expected)
    assert dict(many.penalties) == pytest.approx(dict(single.penalties)) and min(single.penalties.values()) > 0


def test_an_episode_that_is_cut_short_counts_and_penalties_can_be_restored():
    env = Lagrangian(ms.attach(Script([], ["a"], []), spec_of("safety p: never a")))
    rewards = [(env.reset(), env.step(0)[1])[1] for _ in range(3)]
    assert rewards[0] == 1 > rewards[1] > rewards[2]
    frozen = Lagrangian(env.env, penalties=dict(env.penalties), rate=0)
    assert [play(frozen)[1][1] for _ in range(2)] == [rewards[2]] * 2


STAGES = "task t: !c U (a & F b)"


def test_potential_climbs_with_each_stage_and_telescopes():
    env = Shaping(ms.attach(Script([], ["a"], [], ["b"], [], terminates=True), spec_of(STAGES)), gamma=0.9, scale=3)
    env.reset()
    potentials, bonuses = [env.potential], []
    for _ in range(4):
        bonuses.append(env.step(0)[1] - 1)
        potentials.append(env.potential)
    assert potentials == pytest.approx([1, 2, 2, 3, 3])
    assert np.dot(bonuses, 0.9 ** np.arange(4)) == pytest.approx(-1)


@pytest.mark.parametrize("trace", [[[], ["c"], []], [[], [], []], [[], ["a", "b"]], [[], ["a"], [], []]])
def test_shaping_adds_the_same_to_every_episode_that_terminates(trace):
    steps = play(Shaping(ms.attach(Script(*trace, terminates=True), spec_of(STAGES)), gamma=0.5))
    assert sum(0.5**t * (step[1] - 1) for t, step in enumerate(steps[1:])) == pytest.approx(-1 / 3)


def test_a_truncated_episode_keeps_its_potential_and_parts_add_up():
    labels = [f"x{i}" for i in range(30)]
    spec = ms.compile(f"labels {', '.join(labels)} task t: {' & '.join(f'F {name}' for name in labels)}")
    steps = play(Shaping(ms.attach(Script([], ["x3"], ["x3", "x7", "x9"]), spec), gamma=1, scale=31))
    assert [step[1] - 1 for step in steps[1:]] == pytest.approx([1, 2])


@pytest.mark.parametrize("obs_type", ["dict", "box"])
def test_a_counterfactual_is_what_another_past_would_have_given(obs_type):
    spec = spec_of(f"label late = obs > 2  {STAGES}  recovering safety r: G (late & b -> Y c)  budget n: sum(1) <= 9")
    options = {"obs_type": obs_type, "task_reward": 5, "penalty": {"t": 2, "r": 1}, "terminate_on_success": True}

    def last_step(*past, wrapper=lambda env: env):
        steps = play(wrapper(Shaping(ms.attach(Script(*past, ["b"], []), spec, **options), gamma=0.9)))
        return steps[2][0], steps[3]

    replayed = [
        repr((t.obs, round(t.reward, 9), t.next_obs, t.terminated, t.cost))
        for t in last_step([], [], [], wrapper=Counterfactuals)[1][4]["counterfactuals"]
    ]
    assert len(set(replayed)) == len(replayed)
    for past in ([[], [], []], [["a"], [], []], [["a"], [], ["c"]], [[], ["c"], []], [[], [], ["c"]]):
        obs, (next_obs, reward, terminated, _, info) = last_step(*past)
        assert repr((obs, round(reward, 9), next_obs, terminated, info["cost"])) in replayed


def test_counterfactuals_take_many_stages_with_labels_that_may_coincide():
    stages = "".join(f"F (x{i} & X " for i in range(30)) + "true" + ")" * 30
    spec = ms.compile(f"labels {', '.join(f'x{i}' for i in range(30))} task t: {stages}")
    transitions = play(Counterfactuals(ms.attach(Script([], ["x7"], []), spec, obs_type="dict")))[1][4][
        "counterfactuals"
    ]
    moved = [
        (t.obs["automaton"], t.next_obs["automaton"])
        for t in transitions
        if t.obs["automaton"] != t.next_obs["automaton"]
    ]
    assert len(transitions) == 32 and moved == [(7, 8), (30, 31)]


def test_counterfactuals_leave_out_states_in_which_the_episode_is_over_and_include_penalties():
    options = {"obs_type": "discrete", "terminate_on_success": True, "terminate_on_violation": True}
    env = Counterfactuals(Lagrangian(ms.attach(Script([], ["c"]), spec_of(STAGES), **options)))
    play(env)
    _, reward, *_, info = play(env)[-1]
    assert reward < 1 and [(t.obs // 100, t.reward) for t in info["counterfactuals"]] == [(0, reward), (1, reward)]


def test_mistakes_are_named():
    env = ms.attach(Script([], []), spec_of(f"{STAGES} pctl q: P=? [ G !a ]"), obs_type="dict")
    for mistake, message in [
        (lambda: Lagrangian(Script()), r"write Lagrangian\(ms.attach"),
        (lambda: Lagrangian(env, properties=["q"]), "`q` is a query"),
        (lambda: Lagrangian(env, properties=["tt"]), "did you mean `t`"),
        (lambda: Lagrangian(env, rate=-1), "rate=-1"),
        (lambda: play(Lagrangian(gym.wrappers.TimeLimit(ms.attach(Script([], [], []), spec_of(STAGES)), 1))), "inside"),
        (lambda: Lagrangian(SyncVectorEnv([lambda: Counterfactuals(env)])), "put Counterfactuals around it"),
        (lambda: Shaping(env, gamma=99), "gamma=99"),
        (lambda: Shaping(ms.attach(Script(), spec_of("safety p: never a")), 0.9), "needs a `task`"),
        (lambda: Shaping(Counterfactuals(env), 0.9), "put Counterfactuals around it"),
        (lambda: Shaping(SyncVectorEnv([lambda: env]), 0.9), "attach to each member"),
        (lambda: Counterfactuals(gym.wrappers.ClipReward(env, 0, 1)), "ClipReward cannot be replayed"),
        (lambda: Counterfactuals(ms.attach(Script(), spec_of(STAGES))), "without an obs_type"),
        (lambda: Counterfactuals(ms.attach(Script(), spec_of("task t: F<=2000 a"), obs_type="dict")), "too many"),
    ]:
        with pytest.raises(ms.UsageError, match=message):
            mistake()


def test_they_stack_into_a_sound_gymnasium_environment():
    env = ms.attach(make("colour_grid_world"), ms.compile("labels blue, ... task t: F blue"), obs_type="box")
    check_env(Counterfactuals(Shaping(Lagrangian(env), 0.9)), skip_render_check=True)
