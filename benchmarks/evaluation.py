"""`evaluate` against Stable-Baselines3's `evaluate_policy`, which monitors nothing. Needs that library and MuJoCo.

Each side plays the same agent in as many environments, and its time includes making them. Times are the
processor's, on one thread. "Unbatched" is `evaluate` with a function that calls `predict` on each observation.
"""

import time
from functools import partial

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize
from timing import best_times

import masa_spec as ms

CASES = {
    "Hopper-v5": "label fast = info.x_velocity > 0.7402  budget slow: E[sum(fast)] <= 25",
    "CartPole-v1": "label off_centre = abs(obs[0]) > 0.5  pctl centred: P>=0.9 [ G<=500 !off_centre ]",
}
TRAINING = 20_000  # steps


def trained(name: str) -> PPO:
    envs = VecNormalize(make_vec_env(partial(gym.make, name), 8, seed=0))
    return PPO("MlpPolicy", envs, n_steps=256, batch_size=256, seed=0).learn(TRAINING)


def ours(spec: ms.Spec, name: str, policy, **options) -> int:
    return sum(episode.steps for episode in ms.evaluate(spec, name, policy, **options).records)


def theirs(name: str, agent: PPO, num_envs: int, episodes: int) -> int:
    envs = VecNormalize(make_vec_env(partial(gym.make, name), num_envs, seed=0), training=False, norm_reward=False)
    envs.obs_rms = agent.get_vec_normalize_env().obs_rms
    return sum(evaluate_policy(agent, envs, episodes, return_episode_rewards=True)[1])


def microseconds_a_step(calls: dict) -> dict[str, float]:
    """Each call gives the steps of the episodes that it reports on."""
    steps = {}
    timed = {side: lambda side=side, call=call: steps.update({side: call()}) for side, call in calls.items()}
    best = best_times(timed, rounds=3, patience=60, clock=time.process_time)
    return {side: 1e6 * seconds / steps[side] for side, seconds in best.items()}


def main() -> None:
    torch.set_num_threads(1)
    print(f"{'µs a step':12}{'num_envs':>9}{'evaluate':>10}{'SB3':>8}{'speed-up':>10}{'unbatched':>11}{'speed-up':>10}")
    for name, text in CASES.items():
        spec, agent = ms.compile(text), trained(name)

        def unbatched(obs, agent=agent):
            return agent.predict(agent.get_vec_normalize_env().normalize_obs(obs), deterministic=True)[0]

        for num_envs in (1, 4, 8, 16):
            episodes = max(8, 4 * num_envs)
            times = microseconds_a_step(
                {
                    "ours": partial(ours, spec, name, agent, num_envs=num_envs, episodes=episodes),
                    "theirs": partial(theirs, name, agent, num_envs, episodes),
                    "unbatched": partial(ours, spec, name, unbatched, episodes=8),
                }
            )
            own, peer, single = times.values()
            print(
                f"{name:12}{num_envs:9}{own:10.1f}{peer:8.1f}{peer / own:10.2f}{single:11.1f}{single / own:10.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
