"""`masa-spec eval`."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from masa_spec.automata.context import MAX_STATES
from masa_spec.cli import common
from masa_spec.cli.common import FUNCTION, Consts, Json, MaxStates, SpecFile
from masa_spec.cli.output import print_json, print_table, progress_bar
from masa_spec.diagnostics import UsageError
from masa_spec.spec import Spec
from masa_spec.util.text import counted

Env = Annotated[str | None, typer.Option(metavar="ID", help="A Gymnasium id, or a bundled environment's name.")]
Policy = Annotated[str | None, typer.Option(metavar=FUNCTION, help="Observation to action. Default: random.")]
LabelsOption = Annotated[
    str | None, typer.Option(metavar=FUNCTION, help='Observation to labels. Default: info["labels"].')
]
MaxSteps = Annotated[int | None, typer.Option(min=1, help="The time limit. Default: the environment's, or 1000.")]


def evaluate(
    file: SpecFile,
    env: Env = None,
    domain: Annotated[Path | None, typer.Option(metavar="FILE", help="A PDDL domain, in place of --env.")] = None,
    problem: Annotated[Path | None, typer.Option(metavar="FILE", help="A PDDL problem in that domain.")] = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes to play.")] = 1000,
    policy: Policy = None,
    labels: LabelsOption = None,
    max_steps: MaxSteps = None,
    seed: Annotated[int, typer.Option(min=0, help="The first episode's seed; the others follow from it.")] = 0,
    confidence: Annotated[float, typer.Option(help="Of each interval.")] = 0.99,
    stop_early: Annotated[bool, typer.Option("--stop-early", help="Stop once every property is decided.")] = False,
    jobs: Annotated[int, typer.Option(help="Processes to use; -1 for one a core.")] = 1,
    const: Consts = None,
    max_states: MaxStates = MAX_STATES,
    as_json: Json = False,
) -> bool:
    """Play episodes, and report each property's satisfied share and mean cost."""
    spec = common.load_spec(file, const, max_states)
    from masa_spec.analysis.statistical import evaluation

    with progress_bar("episodes", episodes) as advance:
        report = evaluation.evaluate(
            spec,
            _environment(env, domain, problem, None if labels else spec, at_random=policy is None),
            common.load_function("--policy", policy),
            label_fn=common.load_function("--labels", labels),
            episodes=episodes,
            confidence=confidence,
            seed=seed,
            n_jobs=jobs,
            max_steps=max_steps,
            stop_early=stop_early,
            progress=advance,
        )
    if as_json:
        properties = {name: asdict(found) for name, found in report.items()}
        print_json({"properties": properties, **vars(report), "holds": report.holds, "notes": report.notes})
        return report.holds
    rows = []
    for name, found in report.items():
        kind, interval = f"{found.kind} {found.claim}".strip(), "[{:.4g}, {:.4g}]".format(*found.interval)
        rows.append([name, kind, _estimate(found), f"{found.mean_cost:.4g}", interval, report.answer(name)])
    headers = ["property", "kind", "satisfied", "mean cost", f"{confidence * 100:g}% interval", "holds"]
    size = f"{counted(report.episodes, 'episode')}, with a mean return of {report.mean_return:.4g}."
    print_table(headers, rows, ["", size, *report.notes])
    return report.holds


def _estimate(found: Any) -> str:
    share = found.satisfied_share
    if share is None:
        return f"mean {found.mean_value:.4g}"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _environment(
    env: str | None, domain: Path | None, problem: Path | None, spec: Spec | None, at_random: bool
) -> str | Callable[[], Any]:
    """An id or a factory. `spec` is given if its labels are to be a planning problem's facts."""
    if env is not None and domain is None and problem is None:
        return env
    if env is not None or domain is None or problem is None:
        raise UsageError("give either --env, or both --domain and --problem")
    from masa_spec.planning import ContingentEnv, read_pddl

    contingent = ContingentEnv(read_pddl(domain, problem), on_inapplicable="ignore" if at_random else "warn")
    if spec is not None:
        contingent.execution.check_labels(spec)
    return partial(deepcopy, contingent)
