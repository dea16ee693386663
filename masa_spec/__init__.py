"""Temporal-logic safety rules, tasks and budgets for reinforcement learning, compiled to fast monitors."""

import lazy_loader

# The names are listed in `__init__.pyi`, and imported on first use, so that compiling never waits for Gymnasium.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
