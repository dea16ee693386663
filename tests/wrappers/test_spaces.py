"""Each member of a vector environment is read from its own observation and action, whatever the space."""

from functools import partial
from pprint import pformat

import gymnasium as gym
import gymnasium.utils.env_checker
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import masa_spec as ms

DIGIT, NUMBER = spaces.Discrete(9), spaces.Box(0, 9, (1,))
SEQUENCE = spaces.Sequence(spaces.Box(0, 9, ()), stack=True)


class Sampled(gym.Env):
    """Observations drawn from a space, none of them empty."""

    def __init__(self, space, actions=DIGIT):
        self.observation_space, self.action_space = space, actions

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        return self.draw(), 0.0, self.np_random.random() < 0.2, False, {}

    def draw(self):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample()


CASES = {
    "tuple": (spaces.Tuple([DIGIT] * 3), "sum(obs) > 12", None),
    "tuple slice": (spaces.Tuple([DIGIT] * 3), "max(obs[1:]) > 6", None),
    "nested tuple": (spaces.Dict(x=spaces.Tuple([spaces.Tuple([DIGIT] * 3)] * 3)), "sum(obs.x) > 36", None),
    "sequence": (SEQUENCE, "max(obs) > 7", None),
    "sequence item": (spaces.Tuple([SEQUENCE, DIGIT]), "obs[0][-1] > obs[1]", None),
    "one of": (spaces.OneOf([DIGIT, DIGIT]), "obs[1] > 4", None),
    "text": (spaces.Dict(word=spaces.Text(4), n=DIGIT), "obs.n > 4", lambda obs: len(obs["word"]) > 2),
    "graph": (spaces.Graph(NUMBER, None), "true", lambda obs: obs.nodes.mean() > 4.5),
}


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_members_are_labelled_as_if_each_were_attached(name, copy, mode):
    space, definition, test = CASES[name]
    spec = ms.compile(f"labels given label read = {definition} safety p: never (read & given)")

    def label_fn(obs):
        return {"given": test is None or test(obs)}

    attach = partial(ms.attach, spec=spec, label_fn=label_fn, terminate_on_violation=True)
    whole = attach(SyncVectorEnv([partial(Sampled, space)] * 3, copy=copy, autoreset_mode=mode))
    each = SyncVectorEnv([lambda: attach(Sampled(space))] * 3, autoreset_mode=mode)
    whole.reset(seed=0)
    each.reset(seed=0)
    costs = []
    for _ in range(30):
        (obs, *_, infos), (own_obs, *_, own_infos) = whole.step([0] * 3), each.step([0] * 3)
        assert gym.utils.env_checker.data_equivalence(obs, own_obs)
        for row in np.flatnonzero(own_infos.get("_final_obs", ())):
            assert pformat(infos["final_obs"][row]) == pformat(own_infos["final_obs"][row])
        costs += (cost := infos.get("final_info", infos)["cost"].tolist())
        assert cost == own_infos.get("final_info", own_infos)["cost"].tolist()
    assert set(costs) == {0, 1}


@pytest.mark.parametrize("form", [tuple, list, np.array])
def test_a_tuple_action_is_split_by_component(form):
    spec = ms.compile("label hard = sum(action) > 5 label left = action[0] > 2 safety p: never (hard & left)")
    envs = ms.attach(SyncVectorEnv([partial(Sampled, DIGIT, spaces.Tuple([DIGIT] * 2))] * 2), spec)
    envs.reset(seed=0)
    assert envs.step(form([[3, 1], [4, 0]]))[4]["labels"].tolist() == [[True, True], [False, False]]


def test_a_space_that_cannot_be_flattened_is_refused_with_the_reason():
    class Opaque(spaces.Space):
        pass

    with pytest.raises(ms.UsageError, match=r'cannot flatten.*obs_type="dict"'):
        ms.attach(Sampled(Opaque()), ms.compile("budget p: sum(1) <= 3"), obs_type="box")
