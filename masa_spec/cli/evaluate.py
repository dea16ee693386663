"""`masa-spec eval`."""

import os
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import FUNCTION, Consts, Files, Json, MaxStates, SpecFile
from masa_spec.cli.output import print_table, progress_bar
from masa_spec.diagnostics import UsageError
from masa_spec.spec import Spec
from masa_spec.util.text import counted

Env = Annotated[
    str | None,
    typer.Option(metavar="ID", help="A Gymnasium id, a bundled environment's name, or a factory as FILE.py:NAME."),
]
Policy = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="An agent, or a function to an action. Default: random.")
]
ObsType = Annotated[str | None, typer.Option(metavar="TYPE", help="The obs_type that the policy was trained with.")]
NumEnvs = Annotated[int | None, typer.Option(min=1, help="Step this many environments against one batched policy.")]
Stochastic = Annotated[bool, typer.Option("--stochastic", help="Sample an agent's actions, as in training.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", dir_okay=False, help="Also write the report as one page.")]
LabelsOption = Annotated[
    str | None, typer.Option(metavar=FUNCTION, help='Observation to labels. Default: info["labels"].')
]
MaxSteps = Annotated[int | None, typer.Option(min=1, help="The time limit. Default: the environment's, or 1000.")]

_SAVED_AGENTS = (".zip", ".pkl", ".pt", ".pth")


def evaluate(
    file: SpecFile,
    env: Env = None,
    domain: Annotated[Path | None, typer.Option(metavar="FILE", help="A PDDL domain, in place of --env.")] = None,
    problem: Annotated[Path | None, typer.Option(metavar="FILE", help="A PDDL problem in that domain.")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to play.")] = 1000,
    policy: Policy = None,
    obs_type: ObsType = None,
    num_envs: NumEnvs = None,
    stochastic: Stochastic = False,
    labels: LabelsOption = None,
    max_steps: MaxSteps = None,
    seed: Annotated[int, typer.Option(min=0, help="The first episode's seed; the others follow from it.")] = 0,
    confidence: Annotated[float, typer.Option(help="Of each interval.")] = 0.99,
    stop_early: Annotated[bool, typer.Option("--stop-early", help="Stop once every property is decided.")] = False,
    jobs: Annotated[int, typer.Option(help="Processes to use; -1 for one a core.")] = 1,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
    html: Html = None,
) -> bool:
    """Play episodes, and report each property's satisfied share and mean cost."""
    spec = common.load_spec(file, const, max_states)
    if html is not None:
        _check_target(html, file)
    files: Files = {}
    from masa_spec.analysis.statistical import evaluation

    with progress_bar("episodes", episodes) as advance:
        report = evaluation.evaluate(
            spec,
            _environment(env, domain, problem, None if labels else spec, policy is None, files),
            _policy(policy, files),
            label_fn=common.load_function("--labels", labels, files),
            obs_type=obs_type,
            num_envs=num_envs,
            deterministic=not stochastic,
            episodes=episodes,
            confidence=confidence,
            seed=seed,
            n_jobs=jobs,
            max_steps=max_steps,
            stop_early=stop_early,
            progress=advance,
        )
    for part, name in (("policy", policy), ("environment", env)):
        if name is not None:
            report.provenance[part]["given_as"] = name
    if html is not None:
        html.write_text(report.to_html(), encoding="utf-8")
    if as_json:
        print(report.to_json())
        return report.holds
    rows = []
    for name, found in report.items():
        kind, interval = f"{found.kind} {found.claim}".strip(), "[{:.4g}, {:.4g}]".format(*found.interval)
        rows.append([name, kind, found.observed, f"{found.mean_cost:.4g}", interval, report.answer(name)])
    headers = ["property", "kind", "satisfied", "mean cost", f"{confidence * 100:g}% interval", "holds"]
    size = f"{counted(report.episodes, 'episode')}, with a mean return of {report.mean_return:.4g}."
    print_table(headers, rows, ["", size, *report.notes])
    return report.holds


def _check_target(html: Path, spec_file: Path) -> None:
    """Before the episodes, which may take hours."""
    if html.suffix.lower() in (".masa", ".py") or html.resolve() == spec_file.resolve():
        raise UsageError(f"--html {html}: the report would take the place of a source file; name one like report.html")
    if not os.access(html if html.exists() else html.parent, os.W_OK) or not html.parent.is_dir():
        raise UsageError(f"--html {html} cannot be written: its folder is missing, or it is read-only")


def _policy(name: str | None, files: Files) -> Any:
    if name is not None and Path(name).suffix.lower() in _SAVED_AGENTS:
        raise UsageError(
            f"--policy {name}: loading a saved agent can run any code, so that is left to you. Write "
            "`agent = PPO.load(...)` in a Python file, and give --policy file.py:agent"
        )
    return None if name is None else common.load_object("--policy", name, files)


def _id_or_factory(env: str, files: Files) -> str | Callable[[], Any]:
    """`module:Id` is Gymnasium's own way to import a module that registers `Id`."""
    import gymnasium as gym

    module, _, name = env.rpartition(":")
    if env.endswith(".py"):
        raise UsageError(f"--env {env}: name the function that makes the environment, as in {env}:make_env")
    if not module or not (module.endswith(".py") or name.isidentifier()):
        return env
    if not module.endswith(".py"):
        common.load_object("--env", f"{module}:__name__")
        if any(entry.name == name for entry in gym.registry.values()):
            return env
    return common.load_function("--env", env, files) or env


def _environment(
    env: str | None, domain: Path | None, problem: Path | None, spec: Spec | None, at_random: bool, files: Files
) -> str | Callable[[], Any]:
    """An id or a factory. `spec` is given if its labels are to be a planning problem's facts."""
    if env is not None and domain is None and problem is None:
        return _id_or_factory(env, files)
    if env is not None or domain is None or problem is None:
        raise UsageError("give either --env, or both --domain and --problem")
    from masa_spec.planning import ContingentEnv, read_pddl

    contingent = ContingentEnv(read_pddl(domain, problem), on_inapplicable="ignore" if at_random else "warn")
    if spec is not None:
        contingent.execution.check_labels(spec)
    return partial(deepcopy, contingent)
