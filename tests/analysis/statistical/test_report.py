"""A report stands alone, as JSON and as a page."""

import json
import pickle
from html.parser import HTMLParser

import gymnasium as gym
import numpy as np
import pytest
from helpers import Script

import masa_spec as ms
from masa_spec.analysis.statistical.charts import curve, histogram, stretches
from masa_spec.envs.colour_grid_world import cost_fn, label_fn


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(report.to_html().encode().decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(attrs)

    def handle_data(self, data):
        self.text += data


def test_the_json_is_enough_to_do_it_again(tmp_path):
    (tmp_path / "base.masa").write_text("labels blue, ...\nperiod 500ms\nconst WAIT = 2s\n")
    text = """import "base.masa"  const MOST = 1  const SURE = 0.5
        budget b: sum(blue) <= MOST  pctl p: P>=SURE [ G<=WAIT !blue ]"""
    (tmp_path / "top.masa").write_text(text)
    spec = ms.load(tmp_path / "top.masa", consts={"MOST": 2, "WAIT": "7.5s"})
    report = ms.evaluate(spec, "colour_grid_world", episodes=np.int64(50), max_steps=np.int64(40), seed=np.int64(3))
    data = json.loads(report.to_json())
    assert data["spec"]["text"] == text and "period 500ms" in data["spec"]["imports"][str(tmp_path / "base.masa")]
    assert data["constants"] == {"WAIT": "7.5s", "MOST": 2, "SURE": 0.5}
    assert data["versions"]["gymnasium"] == gym.__version__ and {"masa-spec", "python"} < data["versions"].keys()
    failed = [record["seed"] for record in data["records"] if not record["outcomes"]["b"]["satisfied"]]
    assert failed == data["properties"]["b"]["seeds"] != [] and {r["length"] for r in data["records"]} == {40}
    again = ms.evaluate(
        ms.load(data["spec"]["name"], consts=data["constants"]),
        data["environment"]["id"],
        **{key: data[key] for key in ("episodes", "max_steps", "seed", "confidence", "num_envs")},
    )
    assert again.to_json() == report.to_json() == pickle.loads(pickle.dumps(report)).to_json()


def test_the_page_has_a_timeline_for_each_failing_property():
    spec = ms.compile("""labels a, b
        safety answered: G (a -> F<=5 b)  task done: F b  budget few: sum(a) <= 1  budget rare: E[sum(a)] <= 1
        safety kept: never b""")
    report = ms.evaluate(spec, lambda: Script("", "a", "a", "", terminates=True), episodes=3)
    assert report.failures.keys() == {"answered", "done", "few", "rare"}
    text = Page(report).text
    assert text.count("The worst episode") == 4 and "no failure in 3 episodes" in text
    assert "Violated at position 3: the episode terminated while a deadline" in text
    assert "Violated at position 2: its value is 2, and its limit 1" in text and "Its value is 2." in text


def test_users_text_stays_text():
    name, comment = "<img src=x onerror=alert(1)>", "</pre><script>alert(2)</script> {{ 7 * 7 }} &amp; \u202e"
    spec = ms.compile(f'# {comment[:-2]}\nlabels "{name}", ...\nsafety "{name}!": never "{name}"')

    def factory():
        env = Script("", "", terminates=True)
        env.info = lambda: {"labels": {name}}
        return env

    factory.__qualname__ = comment + "\udc80"
    page = Page(ms.evaluate(spec, factory, episodes=2))
    assert page.tags.isdisjoint({"img", "script", "link"}) and f"{name}!" in page.text
    assert page.text.count(comment[:-2]) == 2 and "\u202e" not in page.text
    assert all(value.startswith("#") for key, value in page.attributes if key in ("href", "src"))


def test_a_page_for_queries_unbounded_costs_large_rules_and_masas_constraints():
    spec = ms.compile("""signal c = reward  label up = reward > 0  pctl ask: P=? [ F<=3 up ]  budget b: E[sum(c)] <= 1
        safety slow: G (up -> F[300:1000] !up)""")
    text = Page(ms.evaluate(spec, "CartPole-v1", episodes=3)).text
    assert "-∞ to ∞" in text and "query" in text and "Violated at position" in text
    options = {"label_fn": label_fn, "cost_fn": cost_fn, "alpha": 0.1}
    report = ms.evaluate(None, lambda: ms.make_env("colour_grid_world", "pctl", 40, **options), episodes=30)
    assert "There is no timeline" in Page(report).text and json.loads(report.to_json())["spec"] is None


def test_frames_that_a_wrapper_skips_give_no_false_timeline():
    spec = ms.compile("label tilted = abs(obs[2]) > 0.05  safety p: never tilted")
    report = ms.evaluate(
        None, lambda: gym.wrappers.MaxAndSkipObservation(ms.attach(gym.make("CartPole-v1"), spec), 2), episodes=3
    )
    assert report["p"].holds is False and not report.failures


@pytest.mark.parametrize("values", [[0, 1, 1], list(range(100)), [0.5, np.inf, -1e308, 1e308], [1e-9, 2e-9]])
def test_a_histogram_counts_every_episode(values):
    bars = histogram("", values).bars
    assert sum(bar.episodes for bar in bars) == len(values) and all(0 <= bar.left < 100 for bar in bars)


def test_one_position_of_a_long_episode_shows():
    flags = [at == 70_001 for at in range(100_000)]
    assert stretches(flags) == [(70.0, 0.2)] and "70.00,0.00" in curve(flags, 0.5).points
