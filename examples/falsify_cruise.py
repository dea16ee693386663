"""Finds how a lead car can drive so that a hand-written cruise controller follows too closely.

Writes cruise.png in the working directory.
"""

import gymnasium as gym
import numpy as np

import masa_spec as ms
from masa_spec import testing

EPISODES, STEPS = 200, 120
SPEC = ms.compile("""
period 250ms
signal gap = obs[0]
safety apart: always (gap >= 5)
""")


def cruise_control(gap, speed, lead_speed):
    """Aims at 10 m and a second of headway."""
    return min(max(0.3 * (gap - 10 - speed) + 0.25 * (lead_speed - speed), -3.5), 2.0)


class Following(gym.Env):
    """The action is the lead car's acceleration. The follower's takes effect with a lag."""

    dt = 0.25
    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64), gym.spaces.Box(-2.0, 2.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.acceleration = (30.0, 20.0, 20.0), 0.0
        return np.array(self.state), {}

    def step(self, action):
        gap, speed, lead_speed = self.state
        self.acceleration += 0.3 * (cruise_control(*self.state) - self.acceleration)
        speed = max(speed + self.dt * self.acceleration, 0.0)
        lead_speed = min(max(lead_speed + self.dt * float(action[0]), 10.0), 30.0)
        self.state = gap + self.dt * (lead_speed - speed), speed, lead_speed
        return np.array(self.state), 0.0, False, False, {}


at_random = ms.evaluate(SPEC, Following, episodes=EPISODES, max_steps=STEPS)["apart"]
print(f"{len(at_random.seeds)} of {EPISODES} random episodes fail: {at_random.robustness.described('seed')}.")
found = testing.falsify(Following, SPEC, max_steps=STEPS, effort=EPISODES * STEPS)
assert found is not None and not at_random.seeds
timeline = found.explain()
print(f"In as many steps, falsify finds a failure, with a margin of {timeline.margins['apart'][-1]:.2f}.")
ms.draw(timeline).savefig("cruise.png", dpi=90, bbox_inches="tight")
