"""Send a user's env to joblib's workers."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cloudpickle
import gymnasium as gym

from logic_reward.data.wrappers import COPY_ERRORS, iterate_wrappers


class PortableEnv:
    """Holds an env, and pickles it with its current attributes.

    `EzPickle` alone calls the constructor again, so a worker would run an env without the user's
    later changes. Only what cannot be pickled, such as a Box2D world, keeps its initial value.
    """

    def __init__(self, env: Any) -> None:
        self.env = env

    def limit_jobs(self, n_jobs: int | None) -> int | None:
        """Return `n_jobs`, or 1 for a `VecEnv`, which is stepped itself and never copied."""
        return n_jobs if isinstance(self.env, gym.Env) else 1

    def __getstate__(self) -> tuple[Any, list[dict[str, Any]]]:
        return self.env, [
            {name: value for name, value in vars(layer).items() if _can_pickle(value)}
            for layer in self._ez_layers
        ]

    def __setstate__(self, state: tuple[Any, list[dict[str, Any]]]) -> None:
        self.env, attributes = state
        for layer, values in zip(self._ez_layers, attributes, strict=True):
            vars(layer).update(values)

    @cached_property
    def _ez_layers(self) -> list[Any]:
        layers = iterate_wrappers(self.env)
        return [layer for layer in layers if isinstance(layer, gym.utils.EzPickle)]


def _can_pickle(value: Any) -> bool:
    try:
        cloudpickle.dumps(value)
    except COPY_ERRORS:
        return False
    return True
