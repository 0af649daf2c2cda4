"""Save and load episodes as JSON.

A file stores each episode's instance and actions, and loading replays them. Files are therefore
small, and cannot contain a state or transition that the task does not allow.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from logic_envs.core.demonstrations import Episode
from logic_envs.core.files import MEGABYTE, check_size, read_limited, write_atomically
from logic_envs.core.options import check_actions, check_count, is_integer, whole_numbers
from logic_envs.core.simulator import Setup, Simulator, check_observation, get_setup
from logic_envs.core.task import WAIT
from logic_envs.registration import ENTRY_POINTS, get_env_id

if TYPE_CHECKING:
    import gymnasium as gym

    from logic_envs.core.env import LogicEnv

FORMAT = "logic-envs-episodes"
VERSION = 1
MAX_FILE_BYTES = 1000 * MEGABYTE
MAX_OBSERVATION_VALUES = 10**10
"""The limit on the values in all observations. Each stored action expands to one observation."""


def save_episodes(
    path: str | os.PathLike[str],
    env: gym.Env,
    episodes: Iterable[Episode],
    *,
    overwrite: bool = False,
) -> None:
    """Write `episodes`, with the id and settings of `env`, to one file."""
    get_setup(env)
    if not overwrite and os.path.lexists(path):
        raise FileExistsError(f"{path} already exists. Choose another name, or overwrite it.")
    entries = []
    for index, episode in enumerate(episodes):
        with _add_error_context(f"Episode {index} does not belong to env"):
            entries.append(_encode_episode(env, episode))
    header = {
        "format": FORMAT,
        "version": VERSION,
        "env": get_env_id(env),
        "settings": _get_settings(env),
    }
    data = json.dumps({**header, "episodes": entries}).encode() + b"\n"
    _check_observation_count(env, entries)
    check_size(path, len(data), MAX_FILE_BYTES)
    write_atomically(path, data)


def load_episodes(path: str | os.PathLike[str]) -> tuple[gym.Env, list[Episode]]:
    """Return a new env with the saved settings, and the saved episodes."""
    if not Path(path).exists():
        raise FileNotFoundError(f"There is no file {path}. Pass the path of an episodes file.")
    data = read_limited(path, MAX_FILE_BYTES)
    with _add_error_context(f"Cannot load {path}"):
        document = _parse_document(data)
        env = _make_env(_get_field(document, "env", str), _get_field(document, "settings", dict))
        _check_observation_count(env, entries := _get_field(document, "episodes", list))
        episodes = []
        for index, entry in enumerate(entries):
            with _add_error_context(f"Episode {index}"):
                episodes.append(_replay_episode(get_setup(env), entry))
    return env, episodes


def _check_observation_count(env: gym.Env, entries: list[Any]) -> None:
    observation_count = 0
    for index, entry in enumerate(entries):
        with _add_error_context(f"Episode {index}"):
            observation_count += 1 + len(_get_field(entry, "actions", list))
    width = Simulator(get_setup(env), []).states.shape[1]
    check_count(
        "numbers in the episodes' observations", observation_count * width, MAX_OBSERVATION_VALUES
    )


def _encode_episode(env: gym.Env, episode: Episode) -> dict[str, Any]:
    setup, states = get_setup(env), np.asarray(episode.obs)
    if len(states) != len(episode.acts) + 1:
        raise ValueError("obs must have one more row than acts.")
    entry = {
        "instance": setup.task.to_options(check_observation(env, states[0])),
        "actions": np.asarray(episode.acts).tolist(),
        "slipped": _find_slipped_steps(setup, states, episode.acts) if setup.slip else [],
        "terminal": bool(episode.terminal),
    }
    if not np.array_equal(_replay_episode(setup, entry).obs, states):
        raise ValueError("Replaying acts does not reproduce obs.")
    return entry


def _find_slipped_steps(setup: Setup, states: np.ndarray, actions: np.ndarray) -> list[int]:
    """Return the steps at which a legal move had no effect."""
    masks = setup.task.legal(states[:-1], setup.task.solved(states[:-1]))
    actions = check_actions(actions, *masks.shape)
    moves = masks[np.arange(len(actions)), actions] & (actions != WAIT)
    return np.flatnonzero(moves & (states[1:] == states[:-1]).all(axis=1)).tolist()


def _replay_episode(setup: Setup, entry: Any) -> Episode:
    deterministic_setup = Setup(setup.task, setup.sizes, setup.fixed_horizon)
    simulator = Simulator(deterministic_setup, [np.random.default_rng(0)])
    simulator.set_states(
        np.array([0]), simulator.parse_options(_get_field(entry, "instance", dict))
    )
    actions = whole_numbers("actions", _get_field(entry, "actions", list))
    actions = check_actions(actions, len(actions), simulator.masks.shape[1])
    slipped = whole_numbers("slipped", _get_field(entry, "slipped", list))
    if len(slipped) and not (setup.slip and 0 <= slipped.min() <= slipped.max() < len(actions)):
        raise ValueError(f"slipped lists steps that cannot have slipped: {slipped.tolist()}.")
    effective_actions = actions.copy()
    effective_actions[slipped] = WAIT
    states, is_terminal = [simulator.states[0].copy()], False
    rewards: list[float] = []
    for action in effective_actions[:, None]:
        if is_terminal:
            raise ValueError(f"The goal is reached after {len(rewards)} of {len(actions)} actions.")
        reward, terminated, _ = simulator.step(action)
        states.append(simulator.states[0].copy())
        rewards.append(reward.item())
        is_terminal = terminated.item()
    if _get_field(entry, "terminal", bool) != is_terminal:
        outcome = "end at the goal" if is_terminal else "do not end at the goal"
        raise ValueError(f"terminal is {not is_terminal}, but the actions {outcome}.")
    return Episode(np.array(states), actions, np.array(rewards), is_terminal)


def _parse_document(data: bytes) -> dict[str, Any]:
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"The file is damaged, or not JSON ({error}). "
            "Restore it from a copy, or record it again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("The file is not an episodes file.")
    version = document.get("version")
    if is_integer(version) and cast(int, version) > VERSION:
        raise ValueError(
            f"The file has format version {version}, and this release reads version {VERSION}. "
            "Upgrade logic-reward."
        )
    if version != VERSION:
        raise ValueError(f"The format version must be {VERSION}, got {version!r}.")
    return document


def _make_env(env_id: str, settings: dict[str, Any]) -> gym.Env:
    import gymnasium as gym

    # Validate first: `gym.make` imports any module that an id names, and takes other arguments.
    if env_id not in ENTRY_POINTS:
        raise ValueError(f"env must be one of {', '.join(ENTRY_POINTS)}, got {env_id!r}.")
    defaults = _get_settings(gym.make(env_id))
    if settings.keys() != defaults.keys():
        raise ValueError(f"settings must have the keys {list(defaults)}, got {list(settings)}.")
    return gym.make(env_id, **settings)


def _get_settings(env: gym.Env) -> dict[str, Any]:
    return cast("LogicEnv", env.unwrapped).settings


def _get_field(entry: Any, name: str, expected_type: type) -> Any:
    if not isinstance(entry, dict) or not isinstance(entry.get(name), expected_type):
        raise ValueError(f"{name!r} is missing, or is not a {expected_type.__name__}.")
    return entry[name]


@contextmanager
def _add_error_context(context: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{context}: {error}") from None
