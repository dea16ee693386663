"""Generated specs and episodes through every way of running: each gives what one monitor gives, to the bit."""

import json
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import gymnasium as gym
import jax
import numpy as np
import pytest
from formulas import EVERY_LETTER
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from helpers import on_gates
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from pettingzoo import ParallelEnv

import masa_spec as ms
from masa_spec import testing
from masa_spec.analysis.explaining import explain_recording
from masa_spec.runtime.scalar.episodes import Recording
from masa_spec.runtime.status import ARRAY_FIELDS, SUMMARY_FIELDS

NUMBERS = st.sampled_from([0.1, 0.7, -0.3, 1 / 3, 1.1, 0.0, -2.2])  # no two of them add exactly


class Position(NamedTuple):
    obs: np.ndarray
    info: dict
    action: int | None
    reward: float | None
    terminated: bool
    truncated: bool

    @property
    def step(self):
        return {name: value for name, value in self._asdict().items() if name != "obs"}


@st.composite
def cases(draw):
    text = draw(testing.specs(signal_budgets=True, max_bound=draw(st.sampled_from([4, 12]))))
    spec = draw(st.sampled_from([None, 1, 5]).map(lambda max_states: max_states and on_gates(text, max_states)))
    spec = spec or ms.compile(text)
    assumed = ms.compile("\n".join(spec.module.source.text.splitlines()[:2]) + " task t: F a")
    letters = [x for x in EVERY_LETTER if not assumed.vocabulary.infeasibility(bits(assumed, x))]
    # A few label sets, each held for a while, so that deadlines and windows run out.
    runs = draw(st.lists(st.tuples(st.sampled_from(letters), st.sampled_from([1, 1, 2, 5])), min_size=2, max_size=8))
    trace, terminates, episode = [x for x, count in runs for _ in range(count)], draw(st.booleans()), []
    for at, labels in enumerate(trace):
        info, last = {"labels": dict.fromkeys(labels, True)}, at == len(trace) - 1
        if at or draw(st.booleans()):
            info["load"] = draw(NUMBERS)
        if "level" in spec.signals and (at or draw(st.booleans())):
            info["labels"]["level"] = draw(NUMBERS)
        step = (draw(st.integers(0, 2)), draw(NUMBERS)) if at else (None, None)
        obs = np.array([draw(NUMBERS), draw(NUMBERS)])
        episode.append(Position(obs, info, *step, last and terminates, last and not terminates))
    return spec, episode


def bits(spec, labels):
    return sum(1 << spec.labels.index(name) for name in labels)


def observed(spec, episode):
    monitor = spec.monitor()
    for position in episode:
        monitor.observe(position.obs, **position.step)
        yield monitor


def monitored(spec, episode):
    """Each position's statuses."""
    return [{name: monitor[name] for name in spec.names} for monitor in observed(spec, episode)]


def labelled(spec, episode):
    """With the hidden labels, which say what is missing."""
    read = [(monitor.labels, monitor.signals or {}) for monitor in observed(spec, episode)]
    return [labels for labels, _ in read], [{name: own[name] for name in spec.signals_read} for _, own in read]


def cut(episode, length):
    return episode if length == len(episode) else [*episode[: length - 1], episode[length - 1]._replace(truncated=True)]


def fields(status, names=ARRAY_FIELDS):
    found = {name: getattr(status, name) for name in names if hasattr(status, name)}
    return {name: -1 if value is None else value for name, value in found.items()}


def assert_row(arrays, row, expected):
    for name, status in expected.items():
        for field, value in fields(status).items():
            found = np.asarray(getattr(arrays[name], field))
            assert found[row] == found.dtype.type(value), (name, field)


def obs_type(spec):
    return "box" if all(rule.context.max_states > 5 and rule.has_automaton for rule in spec.rules) else None


def features(spec, statuses):
    if not obs_type(spec):
        return np.zeros(0)
    rules = [rule.name for rule in spec.rules]
    states = [np.eye(spec[name].automaton.num_states)[statuses[name].state] for name in rules]
    budgets = [(spec[name].limit, status.value) for name, status in statuses.items() if name not in rules]
    return np.float32(np.concatenate([*states, [(limit - value) / (abs(limit) or 1) for limit, value in budgets]]))


def as_arrays(spec, episode):
    """The arguments of `observe`, with a row for each position."""
    labels = {name: np.array([name in p.info["labels"] for p in episode]) for name in "abc"}
    if "level" in spec.signals:
        labels["level"] = np.array([p.info["labels"].get("level", np.nan) for p in episode])
    return {
        "obs": np.array([p.obs for p in episode]),
        "info": {"load": np.array([p.info.get("load", np.nan) for p in episode])},
        "action": np.array([7 if p.action is None else p.action for p in episode]),
        "reward": np.array([np.nan if p.reward is None else p.reward for p in episode]),
        "labels": labels,
    }


class Replay(gym.Env):
    observation_space, action_space = gym.spaces.Box(-9, 9, (2,), np.float64), gym.spaces.Discrete(3)

    def __init__(self, episode):
        self.episode = episode

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return self.episode[0].obs, dict(self.episode[0].info)

    def step(self, action):
        self.at += 1
        p = self.episode[self.at]
        return p.obs, p.reward, p.terminated, p.truncated, dict(p.info)


class Solo(ParallelEnv):
    metadata, possible_agents = {}, ["me"]

    def __init__(self, episode):
        self.inner = Replay(episode)

    def observation_space(self, agent):
        return Replay.observation_space

    def reset(self, seed=None, options=None):
        self.agents = ["me"]
        return tuple({"me": item} for item in self.inner.reset())

    def step(self, actions):
        return tuple({"me": item} for item in self.inner.step(actions["me"]))


@given(cases())
def test_a_monitor_agrees_with_the_reference_and_with_explain(case):
    spec, episode = case
    (trace, signals), final, terminated = labelled(spec, episode), monitored(spec, episode)[-1], episode[-1].terminated
    satisfied = {name: status.satisfied for name, status in final.items()}
    assert satisfied == testing.reference(spec, trace, signals, terminated)
    timeline = explain_recording(spec, Recording(trace, signals, terminated))
    assert {name: column[-1] for name, column in timeline.verdicts.items()} == {n: s.verdict for n, s in final.items()}


@given(cases())
def test_observe_batch(case):
    spec, episode = case
    lengths = np.arange(1, len(episode) + 1)
    tiled = jax.tree.map(lambda x: np.repeat(x[None], len(episode), 0), as_arrays(spec, episode))
    result = spec.observe_batch(**tiled, lengths=lengths, terminated=(lengths == len(episode)) & episode[-1].terminated)
    for row, length in enumerate(lengths):
        assert_row(result, row, monitored(spec, cut(episode, length))[-1])


@given(cases())
def test_label_sets(case):
    """They cannot say what is missing, so they agree with each other, and with readings where nothing is."""
    spec, episode = case
    assume(not spec.vocabulary.predicates.has_prev)
    readings, terminated = [p.step | {"labels": p.info["labels"]} for p in episode], episode[-1].terminated
    defined = [spec.labels_of(p.obs, **step) for p, step in zip(episode, readings, strict=True)]
    trace = [own.union(p.info["labels"]) - {"level"} for p, own in zip(episode, defined, strict=True)]
    signals = [spec.signals_of(p.obs, **step) for p, step in zip(episode, readings, strict=True)]
    step = as_arrays(spec, episode) | {"terminated": np.array([p.terminated for p in episode])}
    step["info"]["_load"], first = ~np.isnan(step["info"]["load"]), np.arange(len(episode)) == 0
    labels, columns = spec.label_array(**step, first=first), spec.signal_arrays(**step, first=first)
    assert labels.tolist() == [[name in own for name in spec.labels] for own in trace]
    assume(spec.vocabulary.predicates.sources != {"labels"})  # which `run` would observe
    if spec.vocabulary.declared_signals and not spec.signals_read:
        signals, columns = None, {}
    expected = spec.run(trace, signals, terminated)
    assert spec.module.missing or expected == monitored(spec, episode)[-1]
    assert_row(spec.run_batch(labels[None], None, {n: x[None] for n, x in columns.items()}, terminated), 0, expected)
    state = spec.initial_state(1)
    for at, p in enumerate(episode):
        own = {name: column[[at]] for name, column in columns.items()}
        state, _ = spec.step(state, labels[[at]], p.truncated, own, terminated=p.terminated)
    assert_row(spec.status(state), 0, expected)


def check_pure_steps(case, xp):
    spec, episode = case
    arrays, state = as_arrays(spec, episode), spec.initial_state(1, xp=xp)
    observe = jax.jit(spec.observe) if xp is jax.numpy else spec.observe
    for at, (p, expected) in enumerate(zip(episode, monitored(spec, episode), strict=True)):
        ends = {"terminated": np.array([p.terminated]), "truncated": np.array([p.truncated])}
        with jax.enable_x64(True):  # or the readings would be rounded on their way in
            own = jax.tree.map(lambda x, at=at: x[[at]], arrays) | ends
            state, costs = observe(state, **jax.tree.map(xp.asarray, own))
            assert_row(spec.status(state), 0, expected)
            costs, shown = np.asarray(costs)[0], np.asarray(spec.features(state) if obs_type(spec) else [[]])[0]
        assert costs.tolist() == costs.dtype.type([status.cost for status in expected.values()]).tolist()
        assert shown.tolist() == features(spec, expected).tolist()


@given(cases())
def test_numpy_steps(case):
    check_pure_steps(case, np)


@settings(max_examples=settings().max_examples // 3)
@given(cases())
def test_torch_steps(case):
    check_pure_steps(case, pytest.importorskip("torch"))


@settings(max_examples=settings().max_examples // 10)
@given(cases())
def test_jax_steps(case):
    with jax.enable_x64(True):
        check_pure_steps(case, jax.numpy)


@given(cases())
def test_single_and_multi_agent_environments(case):
    spec, episode = case
    single, team = (
        ms.attach(Replay(episode), spec, obs_type=obs_type(spec)),
        ms.attach(Solo(episode), spec, obs_type=obs_type(spec)),
    )
    for at, (position, expected) in enumerate(zip(episode, monitored(spec, episode), strict=True)):
        obs, *_, info = single.step(position.action) if at else single.reset()
        seen, *_, infos = team.step({"me": position.action}) if at else team.reset()
        assert {name: single.monitor[name] for name in spec.names} == expected
        assert info["costs"] == {name: status.cost for name, status in expected.items()}
        assert info["violated"] == any(status.verdict is ms.Verdict.VIOLATED for status in expected.values())
        assert obs[2:].tolist() == features(spec, expected).tolist()
        assert (seen["me"].tolist(), infos["me"]) == (obs.tolist(), info)
    assert info["episode_spec"] == {name: fields(status, SUMMARY_FIELDS) for name, status in expected.items()}


@given(cases(), st.sampled_from(AutoresetMode))
def test_vector_environments(case, mode):
    spec, episode = case
    envs = ms.attach(SyncVectorEnv([lambda: Replay(episode)] * 2, autoreset_mode=mode), spec, obs_type=obs_type(spec))
    for at, (position, expected) in enumerate(zip(episode, monitored(spec, episode), strict=True)):
        obs, *_, infos = envs.step([position.action] * 2) if at else envs.reset()
        if "final_info" in infos:
            obs, infos = infos["final_obs"], infos["final_info"]
        else:
            assert_row(envs.monitor, 1, expected)
        assert [infos["costs"][name][1] for name in expected] == [status.cost for status in expected.values()]
        assert obs[1][2:].tolist() == features(spec, expected).tolist()
    for name, status in expected.items():
        summary = infos["episode_spec"][name]
        assert {field: summary[field][1] for field in SUMMARY_FIELDS} == fields(status, SUMMARY_FIELDS)


def write_jsonl(path, episode):
    records = [p._asdict() | {"obs": p.obs.tolist(), "labels": p.info["labels"]} for p in episode]
    records = [r | {"info": {key: r["info"][key] for key in r["info"].keys() - {"labels"}}} for r in records]
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def write_csv(path, episode):
    rows = [["a", "b", "c", "obs[0]", "obs[1]", "load", "level", "action", "reward", "terminated"]]
    for p in episode:
        truths = [name in p.info["labels"] for name in "abc"]
        rows.append(
            [
                *truths,
                *p.obs.tolist(),
                p.info.get("load"),
                p.info["labels"].get("level"),
                p.action,
                p.reward,
                p.terminated,
            ]
        )
    path.write_text("\n".join(",".join("" if cell is None else str(cell) for cell in row) for row in rows))
    return path


def as_dataset(episode):
    infos = {name: np.array([name in p.info["labels"] for p in episode]) for name in "abc"}
    infos |= {"load": np.array([p.info.get("load", 0) for p in episode])}
    infos |= {"level": np.array([p.info["labels"].get("level", np.nan) for p in episode])}
    infos |= {"_load": np.array(["load" in p.info for p in episode])}
    obs, _, *steps = map(np.array, zip(*episode, strict=True))
    names = "actions", "rewards", "terminations", "truncations"
    columns = {name: np.array(column[1:].tolist()) for name, column in zip(names, steps, strict=True)}
    return [SimpleNamespace(observations=obs, infos=infos, **columns)]


@given(cases())
def test_logs(case):
    spec, episode = case
    with tempfile.TemporaryDirectory() as folder:
        logs = [write_jsonl(Path(folder, "log.jsonl"), episode), write_csv(Path(folder, "log.csv"), episode)]
        logs.append(as_dataset(episode))
        found = []
        for log in logs:
            ms.run_log(spec, log, on_episodes=lambda _, properties: found.append(properties))
    assert len(found) == len(logs)
    for properties in found:
        assert_row(properties, 0, monitored(spec, episode)[-1])


@settings(max_examples=settings().max_examples // 3)
@given(cases())
def test_evaluate(case):
    spec, episode = case
    actions = iter(p.action for p in episode[1:])
    report = ms.evaluate(spec, lambda: Replay(episode), lambda obs: next(actions), episodes=1)
    for name, status in monitored(spec, episode)[-1].items():
        assert report[name].mean_cost == status.cum_cost
        if spec[name].is_expectation:
            assert report[name].mean_value == status.value
        else:
            assert report[name].satisfied_share == status.satisfied


def margins(spec, episode):
    monitor = spec.monitor(robustness=True)
    for position in episode:
        monitor.observe(position.obs, **position.step)
        yield {name: monitor[name].robustness for name in spec.names}


@given(cases())
def test_a_margin_has_the_sign_of_the_verdict(case):
    spec, episode = case
    for margin, statuses in zip(margins(spec, episode), monitored(spec, episode), strict=True):
        for name, status in statuses.items():
            if margin[name] < 0 and spec[name].bound is None:
                assert not status.satisfied
            if margin[name] > 0 and (spec[name].is_task or spec[name].kind == "budget"):
                assert status.satisfied


@given(cases(), st.sampled_from(AutoresetMode))
def test_every_way_gives_the_same_margins(case, mode):
    spec, episode = case
    expected, lengths = list(margins(spec, episode)), np.arange(1, len(episode) + 1)
    tiled = jax.tree.map(lambda x: np.repeat(x[None], len(episode), 0), as_arrays(spec, episode))
    whole = spec.robustness(**tiled, lengths=lengths, terminated=(lengths == len(episode)) & episode[-1].terminated)
    single, team = ms.attach(Replay(episode), spec, robustness=True), ms.attach(Solo(episode), spec, robustness=True)
    envs = ms.attach(SyncVectorEnv([lambda: Replay(episode)] * 2, autoreset_mode=mode), spec, robustness=True)
    for at, position in enumerate(episode):
        info = (single.step(position.action) if at else single.reset())[-1]
        infos = (envs.step([position.action] * 2) if at else envs.reset())[-1]
        mine = (team.step({"me": position.action}) if at else team.reset())[-1]["me"]
        assert info["robustness"] == mine["robustness"] == expected[at]
        assert {name: infos.get("final_info", infos)["robustness"][name][1] for name in spec.names} == expected[at]
        assert {name: whole[name][at] for name in spec.names} == pytest.approx(expected[at])
