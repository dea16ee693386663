"""The deterministic actions of a stock Stable-Baselines3 actor, straight from its network.

`predict` also switches every module's mode, and builds and validates a distribution: four fifths of an MLP's time.
"""

import sys
from typing import Any

import gymnasium as gym
import numpy as np


def is_stock_actor(model: Any) -> bool:
    """Whether `greedy_actions` is what `model.predict` computes. Nothing that a user has changed is."""
    base, policies = (sys.modules.get(f"stable_baselines3.common.{name}") for name in ("base_class", "policies"))
    if base is None or policies is None or getattr(model.predict, "__func__", None) is not base.BaseAlgorithm.predict:
        return False
    policy = model.policy
    kinds = policies.ActorCriticPolicy, policies.ActorCriticCnnPolicy, policies.MultiInputActorCriticPolicy
    is_patched = not vars(policy).keys().isdisjoint(("predict", "_predict", "get_distribution"))
    is_plain = type(policy) in kinds and not is_patched and not policy.use_sde
    return is_plain and isinstance(policy.action_space, gym.spaces.Box | gym.spaces.Discrete)


def greedy_actions(policy: Any, obs: Any) -> np.ndarray | None:
    """For a batch. None if the network gives a NaN, which `predict` then reports."""
    import torch
    from stable_baselines3.common.preprocessing import preprocess_obs

    if policy.training:
        policy.set_training_mode(False)
    with torch.inference_mode():
        inputs = preprocess_obs(policy.obs_to_tensor(obs)[0], policy.observation_space, policy.normalize_images)
        outputs = policy.action_net(policy.mlp_extractor.forward_actor(policy.pi_features_extractor(inputs)))
    outputs, space = outputs.cpu().numpy(), policy.action_space
    if np.isnan(outputs).any():
        return None
    if isinstance(space, gym.spaces.Discrete):
        return outputs.argmax(axis=1)
    return outputs.reshape(-1, *space.shape).clip(space.low, space.high)
