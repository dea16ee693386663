"""These fail if a release of Gymnasium moves a private part that the package uses."""

import gymnasium as gym

from masa_spec.wrappers import gymnasium_internals


def test_the_time_limit():
    assert gymnasium_internals.max_episode_steps(gym.wrappers.TimeLimit(gym.make("CartPole-v1"), 7)) == 7


def test_the_wrappers_of_members_in_other_processes():
    envs = gym.make_vec("CartPole-v1", 1, "async", wrappers=[gym.wrappers.NormalizeObservation])
    assert {"NormalizeObservation", "TimeLimit"} <= set(gymnasium_internals.member_class_names(envs))
    envs.close()


def test_each_member_info_passes_the_hook():
    envs, seen = gym.make_vec("FrozenLake-v1", 2, "sync"), []
    gymnasium_internals.before_batching_info(envs, lambda batched, info: seen.append(info))
    assert envs.reset(seed=0)[1]["prob"].tolist() == [info["prob"] for info in seen] == [1, 1]
