"""`attach`, for every kind of environment."""

import sys
from typing import Any

import gymnasium as gym

import masa_spec.envs  # noqa: F401  (so that a worker process that attaches also knows the bundled environments)
from masa_spec.diagnostics import OptionError, UsageError
from masa_spec.runtime.labelling import LabelFn
from masa_spec.spec import SpecLike, as_spec
from masa_spec.tasks import Tasks
from masa_spec.util.text import shorten
from masa_spec.wrappers.single import MonitoredEnv
from masa_spec.wrappers.task_env import TaskEnv


def attach(
    env: Any,
    spec: SpecLike | Tasks | None,
    label_fn: LabelFn | None = None,
    obs_type: str | None = None,
    **options: Any,
) -> Any:
    """Wraps `env` so that `spec`, a `Spec` or a path, watches every episode and reports in `info`.

    Labels come from `label_fn(obs)`, else from the inner `info["labels"]`, plus the spec's defined labels.
    `obs_type` is None, "dict", "box", "compact" or "discrete". The options are `cost`, `penalty`, `task_reward`,
    `terminate_on_violation`, `terminate_on_success` and `robustness`, a vector environment's `batch_label_fn` and a
    PettingZoo environment's `team_spec`; docs/environments.md has them all.

    Where rewards are negative, `terminate_on_violation` teaches violation: add a `penalty` above all that an episode
    could still lose.

    With `Tasks`, each episode follows one of them. `obs_type` is then None or "goal", and the option is `sample`.
    """
    if hasattr(env, "step_env"):
        return _for_gymnax(env, spec, label_fn, obs_type, options)
    if "batch_label_fn" in options and not isinstance(env, gym.vector.VectorEnv):
        raise OptionError("batch_label_fn is for vector environments: give this one a label_fn")
    if isinstance(spec, Tasks):
        return _with_tasks(env, spec, label_fn, obs_type, options)
    if (pettingzoo := sys.modules.get("pettingzoo")) and isinstance(env, pettingzoo.ParallelEnv):
        from masa_spec.wrappers.parallel import MonitoredParallelEnv

        return MonitoredParallelEnv(env, None if spec is None else as_spec(spec), label_fn, obs_type, **options)
    if "team_spec" in options:
        raise OptionError("team_spec is for a PettingZoo ParallelEnv")
    if isinstance(env, gym.Env):
        return MonitoredEnv(env, as_spec(spec), label_fn, obs_type, **options)
    if isinstance(env, gym.vector.VectorEnv):
        from masa_spec.wrappers.vector import MonitoredVectorEnv  # which loads numba

        return MonitoredVectorEnv(env, as_spec(spec), label_fn, obs_type, **options)
    kinds = "a Gymnasium Env or VectorEnv or a PettingZoo ParallelEnv"
    raise UsageError(f"attach takes {kinds}, not {shorten(repr(env))}{_way_forward(env)}")


def _with_tasks(env: Any, tasks: Tasks, label_fn: LabelFn | None, obs_type: str | None, options: dict[str, Any]) -> Any:
    _only(options, "a set of tasks", "sample", "batch_label_fn")
    if isinstance(env, gym.Env):
        return TaskEnv(env, tasks, label_fn, obs_type, **options)
    if isinstance(env, gym.vector.VectorEnv):
        from masa_spec.wrappers.task_vector import TaskVectorEnv  # which loads numba

        return TaskVectorEnv(env, tasks, label_fn, obs_type, **options)
    raise UsageError(f"tasks go on a Gymnasium Env or VectorEnv, not {shorten(repr(env))}{_way_forward(env)}")


def _for_gymnax(env: Any, spec: Any, label_fn: LabelFn | None, obs_type: str | None, options: dict[str, Any]) -> Any:
    from masa_spec.wrappers.gymnax_env import MonitoredGymnax, TaskGymnax  # which loads gymnax

    if isinstance(spec, Tasks):
        _only(options, "gymnax", "sample")
        return TaskGymnax(env, spec, label_fn, obs_type, **options)
    _only(options, "gymnax")
    return MonitoredGymnax(env, as_spec(spec), label_fn, obs_type)


def _only(options: dict[str, Any], subject: str, *known: str) -> None:
    if others := options.keys() - known:
        raise OptionError(f"with {subject}, attach has no option `{min(others)}`")


def _way_forward(env: Any) -> str:
    kinds = {kind.__name__ for kind in type(env).__mro__}
    if isinstance(env, str):
        return "; make it first, with gymnasium.make"
    if "VecEnv" in kinds:
        return "; attach to each member instead: make_vec_env(lambda: ms.attach(gym.make(id), spec), n_envs)"
    if "VecWrapper" in kinds:
        return "; attach to each member, and then put them in the VecWrapper"
    if "AECEnv" in kinds:
        return "; make it with `parallel_env()`, or convert it with pettingzoo.utils.aec_to_parallel"
    if "Env" in kinds and hasattr(env, "step"):
        return "; an environment of the older Gym needs Shimmy's GymV21CompatibilityV0 or GymV26CompatibilityV0"
    return ""
