"""Roll out an actor in an env, and record its trajectories."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from logic_reward.data.envs import AnyEnv, vectorize_env
from logic_reward.data.spaces import convert_to_dict, restore_batch, wrap_in_batch
from logic_reward.data.trajectories.reader import TRUNCATED_KEY, Steps, Trajectory
from logic_reward.data.trajectories.termination import Horizon

Actor = Callable[[Any], np.ndarray]
"""Maps a batch of observations to one action per observation."""

_ROLLOUT_ENV_COUNT = 16


class RecurrentActor:
    """An actor that passes SB3's recurrent `state` from each call of `predict` to the next."""

    def __init__(self, predict: Callable[[Any, Any, np.ndarray], tuple[np.ndarray, Any]]) -> None:
        self._predict, self._state = predict, None
        self.episode_start = np.ones(0, bool)
        """The mask of the envs that were just reset, which the rollout sets before each call."""

    def __call__(self, observations: Any) -> np.ndarray:
        actions, self._state = self._predict(observations, self._state, self.episode_start)
        return actions


def get_next_observations(
    venv: VecEnv, observations: Any, dones: np.ndarray, infos: list[dict[str, Any]]
) -> np.ndarray:
    """Return the successor states of one step, which a `VecEnv` overwrites when it resets."""
    successors = restore_batch(venv.observation_space, observations).copy()
    # `dones` is checked because the key persists in the info of an env that reuses its dict.
    for row in np.flatnonzero(dones).tolist():
        if (final_state := infos[row].get("terminal_observation")) is not None:
            successors[row] = wrap_in_batch(venv.observation_space, final_state)[0]
    return successors


def collect_rollouts(env: AnyEnv, act: Actor, steps: int, seed: int) -> list[Trajectory]:
    """Roll out `act` for about `steps` steps in total. Unfinished episodes are included."""
    venv = _make_rollout_env(env)
    batches = islice(_generate_steps(venv, act, seed), max(1, steps // venv.num_envs))
    return [episode for episodes in _split_by_env(batches) for episode in episodes]


def collect_first_episodes(
    venv: VecEnv, act: Actor, max_length: int, seed: int
) -> list[Trajectory]:
    """Roll out one episode of at most `max_length` steps in each env of `venv`."""
    if type(venv) is DummyVecEnv:
        return _collect_from_envs(venv.envs, act, max_length, seed)
    batches, finished = [], np.zeros(venv.num_envs, dtype=bool)
    for steps in islice(_generate_steps(venv, act, seed), max_length):
        batches.append(steps)
        finished |= steps.ended
        if finished.all():
            break
    return [next(episodes) for episodes in _split_by_env(batches)]


def measure_horizon(env: AnyEnv, act: Actor, max_length: int, seed: int) -> Horizon:
    """Roll out episodes of at most `max_length` steps, and record how they end."""
    venv = _make_rollout_env(env)
    episodes: list[Trajectory] = []
    while len(episodes) < _ROLLOUT_ENV_COUNT:
        episodes += collect_first_episodes(venv, act, max_length, seed + len(episodes))
    return Horizon.from_rollouts(episodes)


def _collect_from_envs(
    envs: list[gym.Env], act: Actor, max_length: int, seed: int
) -> list[Trajectory]:
    """Step only the unfinished envs. A `VecEnv` would restart the others until the last ends."""
    space, running = envs[0].observation_space, list(range(len(envs)))
    first = (wrap_in_batch(space, env.reset(seed=seed + row)[0]) for row, env in enumerate(envs))
    observations, terminated = np.concatenate(list(first)), [False] * len(envs)
    states, actions, lengths = (
        [observations.copy()],
        list[np.ndarray](),
        np.zeros(len(envs), dtype=int),
    )
    while running and len(actions) < max_length:
        actions.append(act(convert_to_dict(observations)))
        lengths[running] += 1
        for row in running.copy():
            observation, _, terminated[row], truncated, _ = envs[row].step(actions[-1][row])
            observations[row] = wrap_in_batch(space, observation)[0]
            if terminated[row] or truncated:
                running.remove(row)
        states.append(observations.copy())
    episodes = zip(np.stack(states, axis=1), np.stack(actions, axis=1), lengths, strict=True)
    return [
        Trajectory(visited[: length + 1], taken[:length], bool(terminated[row]), row not in running)
        for row, (visited, taken, length) in enumerate(episodes)
    ]


def can_step(env: AnyEnv) -> bool:
    """Return False for an env that only declares its spaces."""
    return not isinstance(env, gym.Env) or type(env.unwrapped).step is not gym.Env.step


def _make_rollout_env(env: AnyEnv) -> VecEnv:
    if not can_step(env):
        raise NotImplementedError(f"{env} does not implement step, so it cannot be rolled out.")
    return vectorize_env(env, _ROLLOUT_ENV_COUNT)


def _generate_steps(venv: VecEnv, act: Actor, seed: int) -> Iterator[Steps]:
    """Yield one transition of every env of `venv` at a time, indefinitely."""
    venv.seed(seed)
    observations, dones = venv.reset(), np.ones(venv.num_envs, bool)
    while True:
        if isinstance(act, RecurrentActor):
            act.episode_start = dones
        states, actions = restore_batch(venv.observation_space, observations), act(observations)
        observations, _, dones, infos = venv.step(actions)
        truncated = np.array([info.get(TRUNCATED_KEY, False) for info in infos])
        next_states = get_next_observations(venv, observations, dones, infos)
        yield Steps(states, actions, next_states, dones & ~truncated, dones)


def _split_by_env(batches: Iterable[Steps]) -> Iterator[Iterator[Trajectory]]:
    fields = (np.stack(arrays, axis=1) for arrays in zip(*batches, strict=True))
    for steps in map(Steps._make, zip(*fields, strict=True)):
        yield steps.split_episodes(steps.ended)
