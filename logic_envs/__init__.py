"""Relational Gymnasium tasks of any size, with predicates and experts."""

import importlib
from types import ModuleType

from logic_envs.core.atoms import true_atoms
from logic_envs.core.demonstrations import Episode, demonstrate
from logic_envs.core.episode_files import load_episodes, save_episodes
from logic_envs.core.soft import soft_expert
from logic_envs.core.task import vocabulary
from logic_envs.core.vocabulary import Facts, Vocabulary
from logic_envs.registration import register_envs

__all__ = [
    "Episode",
    "Facts",
    "Vocabulary",
    "demonstrate",
    "load_episodes",
    "save_episodes",
    "soft_expert",
    "true_atoms",
    "vocabulary",
]


def __getattr__(name: str) -> ModuleType:
    # The wrappers need gymnasium, which may be only half imported when this module loads.
    if name == "wrappers":
        return importlib.import_module("logic_envs.wrappers")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


register_envs()
