"""Construct envs from command-line arguments or a saved model."""

from __future__ import annotations

import json
import re
from typing import TYPE_CHECKING, Any

from logic_reward.cli.logs import reject_options

if TYPE_CHECKING:
    import gymnasium as gym

    from logic_reward.api.model import Model

NOT_FOR_REGISTERED_ENVS = "applies to an env of the suite, without --env or --env-kwargs"


def find_suite_id(text: str) -> str | None:
    """Return the env id that `text` names, ignoring letter case and an omitted version."""
    from logic_envs.registration import ENTRY_POINTS

    for env_id in ENTRY_POINTS:
        if text.lower() in (env_id.lower(), env_id.lower().rsplit("-", 1)[0]):
            return env_id
    return None


def make_env(text: str, **settings: Any) -> gym.Env:
    """Return a suite env. Other ids are rejected, since `gym.make` imports an id's module."""
    import gymnasium as gym

    from logic_envs.registration import ENTRY_POINTS

    if (env_id := find_suite_id(text)) is None:
        raise ValueError(f"{text!r} is none of the envs {', '.join(ENTRY_POINTS)}.")
    overrides = {name: value for name, value in settings.items() if value is not None}
    if unknown := sorted(set(overrides) - set(gym.make(env_id).get_wrapper_attr("settings"))):
        raise ValueError(f"{env_id} has no setting --{unknown[0]}.")
    return gym.make(env_id, **overrides)


def make_model_env(model: Model, **settings: Any) -> gym.Env:
    """Return the env that `model` was fitted on, constructed with `settings`."""
    if model.layout:
        raise ValueError("This model was fitted on a log, so it needs one: pass the log's path.")
    if not model.about.get("env"):
        raise ValueError(
            "This model was fitted on an env outside the suite, so this subcommand cannot record "
            "episodes for it. Give it a saved dataset of demonstrations."
        )
    return make_env(str(model.about["env"]), **settings)


def select_env(
    model: Model,
    env_id: str | None,
    kwargs_json: str | None,
    settings: dict[str, Any],
    **kwargs: Any,
) -> tuple[str, int | None, gym.Env]:
    """Return the id, the size and an instance of the env of `--env`, or else of the model's.

    `settings` and the size apply only to an env of the suite, and `kwargs` only to any other.
    """
    import gymnasium as gym

    if model.layout or (model.about.get("env") and env_id is None and kwargs_json is None):
        size = 8 if settings["size"] is None else settings["size"]
        return model.about.get("env", ""), size, make_model_env(model, **settings | {"size": size})
    reject_options(settings, NOT_FOR_REGISTERED_ENVS)
    if not env_id and not model.about.get("env_id"):
        raise ValueError(
            "This model stores no env id, since gym.make(id) alone does not rebuild its env. Give "
            "--env ID, with --env-kwargs if it needs any, or use the model from Python."
        )
    # An id in a file must not make `gym.make` import code.
    if not env_id and str(model.about["env_id"]) not in gym.registry:
        raise ValueError(
            f"The model's env {model.about['env_id']!r} is not registered. Give --env MODULE:ID, "
            "with the module that registers it."
        )
    env_id = env_id or str(model.about["env_id"])
    return env_id, None, make_registered_env(env_id, kwargs_json, **kwargs)


def make_registered_env(env_id: str, kwargs_json: str | None, **settings: Any) -> gym.Env:
    """Return the env of `--env` and `--env-kwargs`. An id `module:Name-v0` imports its module."""
    import gymnasium as gym

    import logic_envs  # noqa: F401 (registers its envs)

    try:
        kwargs = json.loads(kwargs_json or "{}")
    except json.JSONDecodeError:
        kwargs = None
    if not isinstance(kwargs, dict):
        raise ValueError(
            f"""--env-kwargs must be a JSON object, such as '{{"g": 9.8}}'; got {kwargs_json!r}."""
        )
    try:
        return gym.make(env_id, **kwargs | settings)
    except (gym.error.Error, ImportError, TypeError, AssertionError) as error:
        raise ValueError(f"Cannot make the env {env_id!r}: {error}") from error


def parse_sizes(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"\s*(\d+)\s*(?:-\s*(\d+)\s*)?", text)):
        raise ValueError(f"--sizes takes one size or a range, such as 8 or 4-12; got {text!r}.")
    return int(match[1]), int(match[2] or match[1])
