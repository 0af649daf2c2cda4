"""Dispatch `fit` to the env or table learner, importing only the one that is needed."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logic_reward.api.model import Model
    from logic_reward.data.envs import AnyEnv

_KEY_COLUMNS = ("episode", "time", "action")


def fit(demonstrations: Any, env: AnyEnv | None = None, **options: Any) -> Model:
    """Learn a tree of rules that explains demonstrated or logged decisions.

    `fit(demonstrations, env)` also trains a policy; see `fit_env` for its options.
    `fit(log, action=..., episode=..., time=...)` reads a table; see `fit_log` for its options.
    `fit(directory)` reads PDDL problems; see `fit_problems` for its options.
    """
    if env is None and options.get("action") is not None:
        from logic_reward.api.fit_log import fit_log

        return fit_log(demonstrations, **options)
    if env is None and isinstance(demonstrations, str | PathLike) and Path(demonstrations).is_dir():
        from logic_reward.api.fit_problems import fit_problems

        return fit_problems(demonstrations, **options)
    if env is None:
        raise ValueError(
            "fit needs the demonstrations' env or, for a table, the name of its action "
            "column. Missing: action."
        )
    if any(options.get(name) is not None for name in _KEY_COLUMNS):
        raise ValueError("episode, time and action name the columns of a table, which has no env.")
    from logic_reward.api.fit_env import fit_env

    return fit_env(demonstrations, env, **options)
