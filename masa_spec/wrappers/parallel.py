"""`attach` for a PettingZoo `ParallelEnv`: a monitor for each agent, and optionally one for the team."""

from collections.abc import Mapping
from typing import Any

from pettingzoo.utils.wrappers import BaseParallelWrapper

from masa_spec.diagnostics import LabelError, UsageError
from masa_spec.runtime.info import LABELS, TEAM, TEAM_KEYS, Info
from masa_spec.runtime.labelling import NOT_SUPPLIED, LabelFn, LabelFunction, supplied_labels
from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.runtime.vocabulary import label_set
from masa_spec.spec import Spec, as_spec
from masa_spec.util.text import did_you_mean
from masa_spec.wrappers.abandoning import AbandonmentWarning
from masa_spec.wrappers.options import Options
from masa_spec.wrappers.single import MonitoredEnv, NoEpisodeError, StubEnv, fed
from masa_spec.wrappers.stack import check_period, wrapper_chain

ByAgent = dict[Any, Any]


class MonitoredParallelEnv(BaseParallelWrapper):
    """Made by `attach`. `monitor[agent]` and `team_monitor` are the live monitors."""

    def __init__(
        self,
        env: Any,
        spec: Spec | None,
        label_fn: LabelFn | None = None,
        obs_type: str | None = None,
        team_spec: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(env)
        if spec is None and (team_spec is None or obs_type is not None or options):
            raise UsageError("with spec=None, give a team_spec and no other option: those apply to each agent's spec")
        if any(isinstance(layer, MonitoredParallelEnv) for layer in wrapper_chain(env)):
            raise UsageError("this environment has a spec already: give `spec` and `team_spec` in one call")
        self.masa_spec, self._obs_type, self._options = spec, obs_type, options
        self._label_fn = None if label_fn is None else LabelFunction(label_fn)
        self._defined = tuple(f".{name}" for name in (spec.module.definitions if spec else ()))
        self._members: dict[Any, MonitoredEnv] = {}
        self._playing, self._finished = set[Any](), set[Any]()
        self._team, self._team_labels = None, frozenset[str]()
        self._running = self._stopped = False
        self._abandonment = AbandonmentWarning()
        if spec is not None:
            Options(spec, options)  # so that a mistake shows now, even if agents only come later
            check_period(env, spec)
            for agent in getattr(env, "possible_agents", ()):
                self._member(agent)
        if team_spec is not None:
            self._team = MonitoredEnv(StubEnv(None), as_spec(team_spec), self._labels_of_team)
            check_period(env, self._team.masa_spec)
            self._team.abandonment = self._abandonment
            self._check_team_labels(self._team.masa_spec)

    @property
    def agents(self) -> list[Any]:
        return [] if self._stopped else self.env.agents

    @property
    def monitor(self) -> dict[Any, Monitor]:
        return {agent: member.monitor for agent, member in self._members.items()}

    @property
    def team_monitor(self) -> Monitor | None:
        return None if self._team is None else self._team.monitor

    def observation_space(self, agent: Any) -> Any:
        return self.env.observation_space(agent) if self._obs_type is None else self._member(agent).observation_space

    def reset(self, seed: int | None = None, options: Info | None = None) -> tuple[ByAgent, ByAgent]:
        self._running = self._stopped = False
        raw_obs, raw_infos = self.env.reset(seed=seed, options=options)
        obs, infos, agents = dict(raw_obs), dict(raw_infos), list(self.env.agents)
        self._playing, self._finished = set(agents), set()
        for agent in agents:
            obs[agent], infos[agent] = self._begin(agent, obs[agent], infos.get(agent, {}))
        if self._team is not None:
            self._gather(agents, infos, raw_infos)
            _share(fed(self._team, raw_obs, raw_infos).reset()[1], agents, infos)
        self._running = True
        return obs, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        if not self._running:
            raise NoEpisodeError
        self._running = False  # until the monitors have read this position
        raw = self.env.step(actions)
        self._finished -= {agent for agent, over in raw[2].items() if not (over or raw[3][agent])}  # back for more
        # Some environments go on reporting those that have finished.
        obs, rewards, terminated, truncated, infos = (
            {agent: item for agent, item in part.items() if agent not in self._finished} for part in raw
        )
        agents = [agent for agent in obs if agent in terminated]
        if silent := self._playing.difference(agents):
            raise LabelError(f"the environment gave no observation for {min(map(repr, silent))}, which is not finished")
        for agent in agents:
            info = infos.get(agent, {})
            if agent not in self._playing:  # it has just joined, so this is its position 0
                self._playing.add(agent)
                obs[agent], infos[agent] = self._begin(agent, obs[agent], info)
            elif self.masa_spec is None:
                infos[agent] = self._labelled(obs[agent], info, actions.get(agent))
            else:
                member = fed(self._member(agent), obs[agent], rewards[agent], terminated[agent], truncated[agent], info)
                obs[agent], rewards[agent], terminated[agent], _, infos[agent] = member.step(actions.get(agent))
                self._stopped |= bool(terminated[agent] and not (raw[2][agent] or raw[3][agent]))
        for agent in agents:
            # No agent can be taken out of a ParallelEnv, so an option that ends one's episode cuts the others' short.
            truncated[agent] = truncated[agent] or (self._stopped and not terminated[agent])
            if terminated[agent] or truncated[agent]:
                self._playing.remove(agent)
                self._finished.add(agent)
                if self.masa_spec is not None and not (member := self._member(agent)).monitor.ended:
                    rewards[agent], infos[agent] = member.cut_short(rewards[agent], infos[agent], terminated[agent])
        if self._team is not None:
            self._gather(agents, infos, raw[4])
            over, ends = not self._playing, self._stopped or all(terminated[agent] for agent in agents)
            team = fed(self._team, raw[0], raw[1], over and ends, over and any(truncated.values()), raw[4])
            _share(team.step(actions)[4], agents, infos)
        self._running = bool(self._playing)
        return obs, rewards, terminated, truncated, infos

    def _member(self, agent: Any) -> MonitoredEnv:
        if agent not in self._members:
            assert self.masa_spec is not None
            stub = StubEnv(None if self._obs_type is None else self.env.observation_space(agent))
            label_fn = None if self._label_fn is None else self._labels_of_agent
            self._members[agent] = MonitoredEnv(stub, self.masa_spec, label_fn, self._obs_type, **self._options)
            self._members[agent].abandonment = self._abandonment
        return self._members[agent]

    def _begin(self, agent: Any, obs: Any, info: Info) -> tuple[Any, Info]:
        if self.masa_spec is None:
            return obs, self._labelled(obs, info, None)
        return fed(self._member(agent), obs, info).reset()

    def _labelled(self, obs: Any, info: Info, action: Any) -> Info:
        """For an agent with no spec of its own."""
        labels = supplied_labels(self._label_fn, obs, info, action, self.env)
        return dict(info) if labels is NOT_SUPPLIED else info | {LABELS: label_set(labels)}

    def _gather(self, agents: list[Any], infos: ByAgent, raw_infos: ByAgent) -> None:
        assert self._team is not None
        vocabulary = self._team.masa_spec.vocabulary
        unlabelled = self._label_fn is None and any(LABELS not in raw_infos.get(agent, ()) for agent in agents)
        if unlabelled and not all(name.endswith(self._defined) for name in vocabulary.declared):
            raise LabelError('the team spec declares labels, but no `label_fn` or info["labels"] supplies them')
        inline = self.masa_spec.module.inline if self.masa_spec else ()  # which have no name to misspell
        named = ((f"{agent}.{name}", name) for agent in agents for name in infos[agent].get(LABELS, ()))
        wanted = (full for full, name in named if name not in inline or full in vocabulary.declared)
        self._team_labels = frozenset(wanted if vocabulary.declared else ())

    def _labels_of_agent(self, obs: Any, info: Info, action: Any) -> Any:
        """The user's `label_fn`, whose `env` is the whole environment and not a stub."""
        return supplied_labels(self._label_fn, obs, info, action, self.env)

    def _labels_of_team(self, obs: Any) -> frozenset[str]:
        return self._team_labels

    def _check_team_labels(self, team: Spec) -> None:
        """With `labels ...`, a misspelt agent or label would otherwise never hold."""
        if team.vocabulary.declared_signals:
            name = team.vocabulary.declared_signals[0]
            raise UsageError(f"a team spec cannot declare the signal `{name}`: read it, as in `info.agent_0.speed`")
        agents = [str(agent) for agent in getattr(self.env, "possible_agents", ())]
        own = None if self.masa_spec is None or self.masa_spec.module.open else self.masa_spec.labels
        if not agents:
            return
        for name in team.vocabulary.declared:
            suffixes = own or [name.split(".", dots)[-1] for dots in range(1, name.count(".") + 2)]
            possible = [f"{agent}.{suffix}" for agent in agents for suffix in suffixes]
            if name not in possible:
                raise UsageError(f"no agent can emit the team label `{name}`; {did_you_mean(name, possible)}")


def _share(report: Mapping[str, Any], agents: list[Any], infos: ByAgent) -> None:
    for agent in agents:
        infos[agent][TEAM] = {key: report[key] for key in TEAM_KEYS if key in report}
