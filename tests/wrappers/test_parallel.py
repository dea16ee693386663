import copy

import gymnasium as gym
import pytest
from helpers import spec_of
from pettingzoo import ParallelEnv
from pettingzoo.test import parallel_api_test

import masa_spec as ms

SPEC = spec_of("safety s: never a task t: F b")
TEAM = ms.compile('labels "early.c", "late.c", ... safety apart: never ("early.c" & "late.c") task met: F "late.c"')


class Shifts(ParallelEnv):
    """`early` plays positions 0 to 3, and `late` joins at 2 and is truncated at 5. The observation is the time."""

    metadata, possible_agents = {}, ["early", "late"]
    spaces = gym.spaces.Discrete(6), gym.spaces.Discrete(2)

    def __init__(self, early="....", late="...."):
        self.labels = {"early": early, "late": ".." + late}

    def observation_space(self, agent):
        return self.spaces[0]

    def action_space(self, agent):
        return self.spaces[1]

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, ["early"]
        return {"early": 0, "common": "not an agent"}, self.infos(self.agents)

    def step(self, actions):
        self.t += 1
        seen = self.agents + ["late"] * (self.t == 2)
        terminated, truncated = {a: a == "early" and self.t == 3 for a in seen}, dict.fromkeys(seen, self.t == 5)
        self.agents = [agent for agent in seen if not terminated[agent] and not truncated[agent]]
        return dict.fromkeys(seen, self.t), dict.fromkeys(seen, 1.0), terminated, truncated, self.infos(seen)

    def infos(self, agents):
        return {agent: {"labels": set(self.labels[agent][self.t]) - {"."}} for agent in agents}


def play(env):
    env.reset()
    return [env.step(dict.fromkeys(env.agents, 0)) for _ in iter(lambda: bool(env.agents), False)]


def test_an_agent_that_is_still_reported_after_its_end_keeps_its_violation():
    class Lingering(Shifts):
        def step(self, actions):
            result = super().step(actions)
            for part, item in zip(result, (0, 0.0, True, False, {"labels": set()}), strict=True):
                part.setdefault("early", item)
            return result

    env = ms.attach(Lingering(".a.."), SPEC)
    assert "early" not in play(env)[-1][4] and env.monitor["early"]["s"].violated_at == 1


def test_a_team_label_needs_a_source():
    class Silent(Shifts):
        def infos(self, agents):
            return {agent: {} for agent in agents}

    with pytest.raises(ms.LabelError, match="no `label_fn`"):
        ms.attach(Silent(), ms.compile("labels ... label x = obs > 9 safety p: never x"), team_spec=TEAM).reset()


def test_each_agent_has_its_own_episode():
    env = ms.attach(Shifts("b..a", "a..."), SPEC, obs_type="dict", penalty=2)
    steps = play(env)
    assert steps[2][4]["early"]["episode_spec"]["s"] == {"satisfied": False, "cum_cost": 1, "violated_at": 3}
    assert [fields["violated_at"] for fields in steps[4][4]["late"]["episode_spec"].values()] == [0, 3]
    assert [step[1].get("late") for step in steps] == [None, 1, -1, 1, -1]
    assert steps[1][0]["late"] in env.observation_space("late") and list(steps[1][0]["late"]["automaton"]) == [1, 0]
    assert copy.deepcopy(env).monitor["early"]["t"].satisfied
    with pytest.raises(gym.error.ResetNeeded):
        env.step({})


@pytest.mark.parametrize("spec", [SPEC, None])
def test_a_team_spec_sees_everyones_labels(spec):
    steps = play(ms.attach(Shifts("c..c", ".c.."), spec, team_spec=TEAM))
    assert [step[4]["late"]["team"]["violated"] for step in steps[1:]] == [False, True, True, True]
    assert (
        steps[2][4]["early"]["team"]["labels"] == {"early.c", "late.c"}
        and "episode_spec" not in steps[2][4]["early"]["team"]
    )
    assert [fields["violated_at"] for fields in steps[4][4]["late"]["team"]["episode_spec"].values()] == [3, -1]


def test_an_option_that_ends_one_episode_cuts_the_others_short():
    env = ms.attach(Shifts("b...", "ca.."), SPEC, terminate_on_violation=True)
    assert [step[2:4] for step in play(env)][-1] == ({"early": True, "late": True}, {"early": False, "late": False})
    env = ms.attach(Shifts("..a.", "...."), SPEC, terminate_on_violation=["s"], penalty=1)
    *_, (_, rewards, terminated, truncated, infos) = play(env)
    assert (terminated, truncated) == ({"early": True, "late": False}, {"early": False, "late": True})
    assert (rewards, infos["late"]["cost"], "env_cost" in infos["late"]) == ({"early": -1, "late": 0}, 1, False)


def test_a_second_spec_is_refused():
    with pytest.raises(ms.UsageError, match="already"):
        ms.attach(ms.attach(Shifts(), SPEC), SPEC)


def test_label_fn_gets_the_whole_environment():
    steps = play(ms.attach(Shifts(), SPEC, lambda obs, env: {"a"} if env.t == 4 else set()))
    assert steps[-1][4]["late"]["episode_spec"]["s"]["violated_at"] == 2


@pytest.mark.parametrize("label", ["erly.c", "early.cc", "c"])
def test_a_team_label_that_nobody_can_emit(label):
    with pytest.raises(ms.UsageError, match="no agent can emit"):
        ms.attach(Shifts(), SPEC, team_spec=ms.compile(f'labels "{label}", ... safety p: never "{label}"'))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"obs_type": "box", "terminate_on_violation": True, "team_spec": TEAM}])
def test_pettingzoo_accepts_the_wrapper(options):
    parallel_api_test(ms.attach(Shifts("...a", "...."), SPEC, **options), num_cycles=10)


def test_the_agents_inline_comparisons_need_no_place_in_a_team_spec():
    team = ms.compile('labels "early.c", "late.c" safety t: never ("early.c" & "late.c")')
    own = ms.compile("labels c safety p: G obs < 100")
    steps = play(ms.attach(Shifts("c..c", ".c.."), own, team_spec=team))
    assert steps[2][4]["early"]["team"]["labels"] == {"early.c", "late.c"}


def test_a_team_spec_with_a_declared_signal_is_refused():
    with pytest.raises(ms.UsageError, match=r"cannot declare the signal `late.v`"):
        ms.attach(Shifts(), None, team_spec=ms.compile('signals "late.v" safety t: G "late.v" < 3'))


@pytest.mark.parametrize("crashes", [True, False])
def test_an_agent_that_terminates_as_it_joins_owes_its_deadlines(crashes):
    class Visit(Shifts):
        def step(self, actions):
            both = ("early", "late")
            ends = ({"early": False, "late": own} for own in (crashes, not crashes))
            infos = {"early": {"labels": set()}, "late": {"labels": {"a"}}}
            return dict.fromkeys(both, 0), dict.fromkeys(both, 0.0), *ends, infos

    env = ms.attach(Visit("....", "...."), ms.compile("labels a, b safety p: G (a -> F<=3 b)"), penalty=2)
    env.reset()
    _, rewards, _, _, infos = env.step({"early": 0})
    assert infos["late"]["episode_spec"]["p"]["violated_at"] == (0 if crashes else -1)
    assert (infos["late"]["cost"], rewards["late"]) == ((1, -2) if crashes else (0, 0))
