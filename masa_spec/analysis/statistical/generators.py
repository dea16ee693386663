"""Finds the random generators, and other state, that a policy or an environment keeps."""

import gc
import hashlib
import io
import pickle
import random
import sys
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from masa_spec.runtime.scalar.monitor import Monitor
from masa_spec.spec import Spec


class _ByValue(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        torch = sys.modules.get("torch")
        if torch is not None and isinstance(item, torch.Tensor):  # whose own pickle holds its address
            return bytes, (item.detach().to_dense().cpu().flatten().contiguous().view(torch.uint8).numpy().tobytes(),)
        return super().reducer_override(item)


def digest(item: Any) -> bytes:
    """A hash of all that a worker's copy of `item` would hold."""
    _ByValue(stream := io.BytesIO()).dump(item)
    return hashlib.sha256(stream.getbuffer()).digest()


def generator_states(roots: Iterable[Any], shared: bool) -> list[bytes]:
    """The state of each generator that `roots` refer to, directly or not, in no particular order.

    Those of classes and modules, which objects in one process have in common, count only if `shared`.
    """
    skipped = (ModuleType, Spec, Monitor) if shared else (ModuleType, Spec, Monitor, type)
    kinds: tuple[type, ...] = random.Random, np.random.Generator, np.random.RandomState
    if (torch := sys.modules.get("torch")) is not None:
        kinds += (torch.Generator,)
    states, stack, seen = [], list(roots), set()
    while stack:
        item = stack.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        # By `type`, since `isinstance` would ask a proxy object for its class.
        if issubclass(type(item), kinds):
            states.append(_state(item))
        elif type(item) is FunctionType:
            stack += _used_by(item) if shared else [item.__closure__]
        elif not issubclass(type(item), skipped):
            stack += gc.get_referents(item)
    return states


def _used_by(function: FunctionType) -> list[Any]:
    """Not all its globals: those lead to every object in the process."""
    names = function.__code__.co_names
    used = [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [item for item in used if type(item) is ModuleType]
    used += [vars(module)[name] for module in modules for name in names if name in vars(module)]
    return [function.__closure__, function.__defaults__, function.__kwdefaults__, *used]


def _state(generator: Any) -> bytes:
    if isinstance(generator, random.SystemRandom):
        return b""
    if isinstance(generator, random.Random):
        return pickle.dumps(generator.getstate())
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    state = generator.get_state()
    return pickle.dumps(state) if isinstance(generator, np.random.RandomState) else state.numpy().tobytes()
