"""What examples/highway.masa adds to a step, beside a numpy `label_fn` for the same rules; and compiling wide specs.

    python benchmarks/highway.py

Overhead is the time per step, resets included, less that of the bare environment, which replays made-up traffic. The
spec is timed as the example has it, with quantifiers, and with `any` and `all` over arrays. A ratio is the label
function's overhead over the spec's, and should be at least 1. Compiling is timed from the text to the first monitor
step, once, after a warm-up on another spec, and should take under a second.
"""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import best_times

import masa_spec as ms

EXAMPLE = Path(__file__).parents[1] / "examples" / "highway.masa"
EPISODE, FRAMES, MEMBERS, BEAMS = 40, 2000, 64, 64
RULES = """
safety no_collision:     never info.crashed
safety regains_distance: always (!spaced -> F<=3 spaced)
safety brakes_for_cause: always (braking -> O<=1 !spaced)
safety no_undertaking:   never undertaking
safety slows_down:       always (speeding -> F<=2 !speeding)
pctl   rarely_close:     P>=0.9 [ sum(!spaced) <= 5 ]
"""
DECLARED = f"labels spaced, speeding, braking, undertaking {RULES}"
ARRAYS = f"""
signal speed = 80 * obs[0, 3]
label spaced = all(obs[1:, 0] > 0 & obs[1:, 1] > 0 & abs(12 * obs[1:, 2]) < 2
                   -> 200 * obs[1:, 1] - 5 >= 0.5 * speed + (speed ** 2 - (speed + 80 * obs[1:, 3]) ** 2) / 10)
label speeding = speed > 28
label braking = speed - prev(speed) < -3
label undertaking = any(obs[1:, 0] > 0 & abs(obs[1:, 1]) < 0.05 & 12 * obs[1:, 2] < -2 & -80 * obs[1:, 3] > 5.5)
{RULES}"""


def traffic(vehicles: int) -> np.ndarray:
    """highway-env's default observations, float32[FRAMES, vehicles, 5], of cars that drift over three lanes."""
    rng = np.random.default_rng(0)

    def waves(cars: int, steps: float) -> np.ndarray:
        return np.sin(np.arange(FRAMES)[:, None] / steps * rng.uniform(0.5, 1, cars) + rng.uniform(0, 7, cars))

    y = 4 + 4 * np.clip(3 * waves(vehicles, 15) ** 3, -1, 1)
    vx = np.hstack([25 + 5 * np.clip(2 * waves(1, 2), -1, 1), 22 + 2 * waves(vehicles - 1, 8)])
    road = max(250, 20 * vehicles)
    x = rng.uniform(0, road, vehicles) + vx.cumsum(axis=0)
    cars = np.stack([np.ones_like(x), x, y, vx, np.gradient(y, axis=0)], axis=2)
    cars[:, 1:, 1:] -= cars[:, :1, 1:]
    others = cars[:, 1:]
    others[..., 1] = (others[..., 1] + 10) % road - 10
    others[:] = np.take_along_axis(others, np.abs(others[..., 1:2]).argsort(axis=1), axis=1)
    others[others[..., 1] > 0.8 * road] = 0  # out of sight
    return np.clip(cars / [1, 200, 12, 80, 80], -1, 1).astype(np.float32)


class Replay(gym.Env):
    action_space = gym.spaces.Discrete(1)

    def __init__(self, frames: np.ndarray):
        self.observation_space = gym.spaces.Box(-1, 1, frames.shape[1:])
        self.frames, self.at = list(frames), 0

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.frames[self.at], {"crashed": False}

    def step(self, action):
        self.at, self.steps = (self.at + 1) % FRAMES, self.steps + 1
        return self.frames[self.at], 0.0, False, self.steps == EPISODE, {"crashed": False}


class VectorReplay(gym.vector.VectorEnv):
    """Each member starts at a frame of its own, and all their episodes end together."""

    def __init__(self, frames: np.ndarray):
        self.num_envs, self.metadata = MEMBERS, {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}
        self.single_observation_space = gym.spaces.Box(-1, 1, frames.shape[1:])
        self.single_action_space = gym.spaces.Discrete(1)
        self.observation_space = gym.vector.utils.batch_space(self.single_observation_space, MEMBERS)
        self.action_space = gym.vector.utils.batch_space(self.single_action_space, MEMBERS)
        self.frames = [frames[(at + 29 * np.arange(MEMBERS)) % FRAMES] for at in range(5 * (EPISODE + 1))]
        self.at, self.rewards, self.no, self.yes = 0, np.zeros(MEMBERS), np.zeros(MEMBERS, bool), np.ones(MEMBERS, bool)

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.frames[self.at], {"crashed": self.no, "_crashed": self.yes}

    def step(self, actions):
        self.at, self.steps = (self.at + 1) % len(self.frames), (self.steps + 1) % (EPISODE + 1)
        truncated = self.yes if self.steps == EPISODE else self.no
        return self.frames[self.at], self.rewards, self.no, truncated, {"crashed": self.no, "_crashed": self.yes}


def make_label_fn() -> Callable:
    before = 0.0

    def label_fn(obs, action):
        nonlocal before
        speed = 80 * float(obs[0, 3])
        present, x, y, vx = obs[1:, :4].T.astype(np.float64)
        present, y, vx = present > 0, 12 * y, 80 * vx
        labels = set()
        leads = present & (x > 0) & (np.abs(y) < 2)
        if not (leads & (200 * x < 5 + 0.5 * speed - vx * (0.2 * speed + 0.1 * vx))).any():
            labels.add("spaced")
        if (present & (np.abs(x) < 0.05) & (y < -2) & (vx < -5.5)).any():
            labels.add("undertaking")
        if speed > 28:
            labels.add("speeding")
        if action is not None and speed - before < -3:
            labels.add("braking")
        before = speed
        return labels

    return label_fn


def make_batch_label_fn(env: VectorReplay) -> Callable:
    before = np.zeros(MEMBERS)

    def batch_label_fn(obs):
        nonlocal before
        speed = 80 * obs[:, 0, 3].astype(np.float64)
        present, x, y, vx = obs[:, 1:, :4].T.astype(np.float64, order="C")
        present, y, vx = present > 0, 12 * y, 80 * vx
        leads = present & (x > 0) & (np.abs(y) < 2)
        braking = speed - before < -3 if env.steps else env.no
        before = speed
        return {
            "spaced": ~(leads & (200 * x < 5 + 0.5 * speed - vx * (0.2 * speed + 0.1 * vx))).any(axis=0),
            "undertaking": (present & (np.abs(x) < 0.05) & (y < -2) & (vx < -5.5)).any(axis=0),
            "speeding": speed > 28,
            "braking": braking,
        }

    return batch_label_fn


def play(env: gym.Env | gym.vector.VectorEnv, episodes: int) -> Iterator[dict]:
    step = env.step
    if isinstance(env, gym.Env):
        for _ in range(episodes):
            yield env.reset()[1]
            for _ in range(EPISODE):
                yield step(0)[4]
    else:
        actions = np.zeros(MEMBERS, int)
        yield env.reset()[1]
        for _ in range(episodes * (EPISODE + 1) - 1):
            yield step(actions)[4]


def stepping(env: gym.Env | gym.vector.VectorEnv, episodes: int) -> Callable[[], None]:
    def run() -> None:
        for _ in play(env, episodes):
            pass

    return run


def compare_steps(vehicles: int, vector: bool) -> None:
    frames = traffic(vehicles)
    make, episodes = (VectorReplay, 5) if vector else (Replay, FRAMES // EPISODE)
    inner = make(frames)
    labelling = {"batch_label_fn": make_batch_label_fn(inner)} if vector else {"label_fn": make_label_fn()}
    envs = {
        "numpy": ms.attach(inner, ms.compile(DECLARED), **labelling),
        "example": ms.attach(make(frames), ms.load(EXAMPLE, consts={"OTHERS": vehicles - 1})),
        "arrays": ms.attach(make(frames), ms.compile(ARRAYS)),
    }
    names = [line.split()[1].rstrip(":") for line in RULES.strip().splitlines()]
    costs = [
        np.array([[info["costs"][name] for name in names] for info in play(env, episodes)]) for env in envs.values()
    ]
    assert all(np.array_equal(costs[0], other) for other in costs[1:])
    assert all(costs[0][:, column].any() for column in range(1, len(names))), "the traffic should break the rules"
    times = best_times({name: stepping(env, episodes) for name, env in {"bare": make(frames), **envs}.items()}, 9, 3.0)
    theirs, example, arrays = ((times[name] - times["bare"]) / (episodes * (EPISODE + 1)) * 1e6 for name in envs)
    name = f"{vehicles} vehicles, {f'{MEMBERS} members' if vector else 'single'}"
    print(f"{name:26}{theirs:10.1f}{example:12.1f}{theirs / example:8.2f}{arrays:10.1f}{theirs / arrays:8.2f}")


def wide_specs() -> Iterator[tuple[str, str, np.ndarray]]:
    cars = """
        period 1s
        signal speed = 80 * obs[0, 3]
        def leads(i) = obs[i, 0] > 0 & obs[i, 1] > 0 & abs(12 * obs[i, 2]) < 2
        def close(i) = leads(i) & 200 * obs[i, 1] < 2 * speed
    """
    rules = {
        "clear": "never (leads(i) & obs[i, 1] < 0.03)",
        "spaced": "always (close(i) -> F<=3s !close(i))",
        "gentle": "always (close(i) & Y close(i) -> obs[i, 3] > -0.05)",
    }
    together = "".join(f"safety {name}: forall i in 1..50: {rule}\n" for name, rule in rules.items())
    apart = "".join(
        f"safety {name}{i}: forall i in {i}..{i}: {rule}\n" for name, rule in rules.items() for i in range(1, 51)
    )
    obs = traffic(51)[0]
    yield "50 vehicles, 3 rules with forall", cars + together, obs
    yield "50 vehicles, 150 properties", cars + apart, obs

    def lidar(near: Callable[[float], str]) -> str:
        return f"safety clear: never {near(0.2)} safety backs_off: always ({near(0.5)} -> F<=10 !{near(0.5)})"

    def exists(limit: float) -> str:
        return f"(exists i in 0..{BEAMS - 1}: obs[i] < {limit})"

    def listed(limit: float) -> str:
        return f"({' | '.join(f'{names[limit]}{i}' for i in range(BEAMS))})"

    names, obs = {0.2: "touching", 0.5: "near"}, np.ones(BEAMS, np.float32)
    each = f"forall i in 0..{BEAMS - 1}:"
    per_beam = (
        f"safety clear: {each} never obs[i] < 0.2 safety backs_off: {each} G (obs[i] < 0.5 -> F<=10 obs[i] >= 0.5)"
    )
    two = "".join(f"label {name} = {exists(limit)}\n" for limit, name in names.items())
    many = "".join(f"label {name}{i} = obs[{i}] < {limit}\n" for limit, name in names.items() for i in range(BEAMS))
    yield "64 beams, exists in the rules", lidar(exists), obs
    yield "64 beams, forall around the rules", per_beam, obs
    yield "64 beams, 2 labels with exists", two + lidar(names.__getitem__), obs
    yield "64 beams, 128 named labels", many + lidar(listed), obs
    yield "64 beams, any", lidar(lambda limit: f"any(obs < {limit})"), obs


def seconds_to_first_step(text: str, obs: np.ndarray) -> float:
    start = time.perf_counter()
    ms.compile(text).monitor().observe(obs)
    return time.perf_counter() - start


def main() -> None:
    seconds_to_first_step("safety p: always (obs[0] > 1 -> F<=2 obs[0] < 0)", np.zeros(1))
    print(f"{'':36}{'seconds':>8}")
    for name, text, obs in wide_specs():
        print(f"{name:36}{seconds_to_first_step(text, obs):8.3f}")
    print(f"\n{'':26}{'numpy us':>10}{'example us':>12}{'ratio':>8}{'arrays us':>10}{'ratio':>8}")
    for vector in (False, True):
        for vehicles in (5, 15, 50):
            compare_steps(vehicles, vector)


if __name__ == "__main__":
    main()
