"""Run a policy for whole episodes in any env, and record their returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from logic_envs.core.demonstrations import generate_simulators
from logic_envs.core.simulator import Simulator
from logic_envs.core.task import WAIT
from logic_reward.data.signature import find_suite_env
from logic_reward.data.spaces import restore_batch, split_batch, wrap_in_batch
from logic_reward.data.wrappers import iterate_wrappers

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv

    from logic_reward.data.envs import AnyEnv

Predictor = Callable[[Any, Any, np.ndarray], tuple[Any, Any]]
"""Maps (observations, state, episode_start) to (actions, state), as SB3's `predict` does."""

_MAX_ENV_COPIES = 50
_TRANSFORMING_WRAPPERS = (gym.ActionWrapper, gym.ObservationWrapper, gym.RewardWrapper)


@dataclass(frozen=True)
class Outcomes:
    """The results of some episodes, as arrays with one entry per episode."""

    returns: np.ndarray
    lengths: np.ndarray
    goal_steps: np.ndarray
    """The steps to the first success: infinity for none, and NaN if the env reports neither."""
    unfinished: np.ndarray
    """Whether the episode was stopped at `max_steps` before the env ended it."""


class EpisodeRunner:
    """Runs policies on the same initial states, for at most `max_steps` steps each.

    A Gymnasium env is copied, unless that is impossible. A `VecEnv` is stepped itself.
    """

    def __init__(self, env: AnyEnv, seed: int, max_steps: int) -> None:
        self._env, self._seed, self._max_steps = env, seed, max_steps
        self._copies: list[gym.Env] = []

    def run(self, predict: Predictor, episodes: int, first_episode: int = 0) -> Outcomes:
        """Run `predict`. Another `first_episode` gives other initial states."""
        batches = self._generate_batches(episodes, self._seed + first_episode)
        results = [self._run_batch(batch, predict) for batch in batches]
        return Outcomes(*(np.concatenate(field)[:episodes] for field in zip(*results, strict=True)))

    def _generate_batches(self, episodes: int, seed: int) -> Iterator[_Batch]:
        env = self._env
        if not isinstance(env, gym.Env):
            for first in range(0, episodes, env.num_envs):
                yield _VecEnvBatch(env, seed + first)
        elif has_simulator(env):
            yield from map(_SimulatorBatch, generate_simulators(env, episodes, seed))
        else:
            copies = self._copy_env(env, min(episodes, _MAX_ENV_COPIES))
            for first in range(0, episodes, len(copies)):
                yield _EnvBatch(copies[: episodes - first], seed + first)

    def _copy_env(self, env: gym.Env, copy_count: int) -> list[gym.Env]:
        # This module imports torch, which the suite's envs do not need.
        from logic_reward.data.env_copies import EnvCopyError, copy_env

        try:
            self._copies += [copy_env(env) for _ in range(copy_count - len(self._copies))]
        except EnvCopyError:
            return [env]
        return self._copies[:copy_count]

    def _run_batch(self, batch: _Batch, predict: Predictor) -> tuple[np.ndarray, ...]:
        size, state = len(batch.observations), None
        returns, lengths, goal_steps = np.zeros(size), np.zeros(size), np.full(size, np.nan)
        running, episode_start = np.ones(size, bool), np.ones(size, bool)
        for step in count(1):
            # A recurrent state has a row for every env, so its policy gets the whole batch.
            queried = batch.get_acting_mask(running) | (state is not None) | (step == 1)
            actions: Any = ()
            if queried.any():
                observations = split_batch(self._env.observation_space, batch.observations[queried])
                actions, state = predict(observations, state, episode_start[queried])
            rewards, episode_start, successes = batch.step(
                np.flatnonzero(queried), actions, running
            )
            returns[running] += rewards[running]
            lengths += running
            reported = running & ~np.isnan(successes)
            goal_steps[reported] = np.fmin(goal_steps, np.where(successes, step, np.inf))[reported]
            running = running & ~episode_start
            if not running.any() or step >= self._max_steps:
                break
        return returns, lengths, goal_steps, running


def has_simulator(env: AnyEnv) -> bool:
    """Return whether `env` is a single env of the suite, whose wrappers at most limit its time."""
    if not isinstance(env, gym.Env) or find_suite_env(env) is None:
        return False
    *wrappers, _ = iterate_wrappers(env)
    return all(
        type(wrapper).step.__module__.startswith(("gymnasium.", "stable_baselines3."))
        and not isinstance(wrapper, _TRANSFORMING_WRAPPERS)
        for wrapper in wrappers
    )


class _Batch:
    """Envs that have been reset, and that are stepped in lockstep."""

    observations: np.ndarray

    def get_acting_mask(self, running: np.ndarray) -> np.ndarray:
        """Return the mask of the envs that need an action."""
        return running

    def step(self, rows: np.ndarray, actions: Any, running: np.ndarray) -> tuple[np.ndarray, ...]:
        """Apply the actions of `rows`, and return every env's reward, done flag and success.

        The success is 1 or 0, or NaN if the env does not report it.
        """
        raise NotImplementedError


class _SimulatorBatch(_Batch):
    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self.observations = simulator, simulator.states

    def get_acting_mask(self, running: np.ndarray) -> np.ndarray:
        return running & ~self._simulator.solved

    def step(self, rows: np.ndarray, actions: Any, running: np.ndarray) -> tuple[np.ndarray, ...]:
        all_actions = np.full(len(running), WAIT)
        all_actions[rows] = actions
        rewards, terminated, truncated = self._simulator.step(all_actions)
        return rewards, running & (terminated | truncated), self._simulator.solved


class _EnvBatch(_Batch):
    def __init__(self, envs: list[gym.Env], seed: int) -> None:
        self._envs, self._space = envs, envs[0].observation_space
        self.observations = np.concatenate(
            [
                wrap_in_batch(self._space, env.reset(seed=seed + row)[0])
                for row, env in enumerate(envs)
            ]
        )

    def step(self, rows: np.ndarray, actions: Any, running: np.ndarray) -> tuple[np.ndarray, ...]:
        rewards, dones, successes = np.zeros((3, len(running)))
        for row, action in zip(rows.tolist(), actions, strict=True):
            if running[row]:
                observation, reward, terminated, truncated, info = self._envs[row].step(action)
                rewards[row], dones[row] = np.sum(reward), terminated or truncated
                successes[row] = info.get("is_success", np.nan)
                # A final observation may lie outside the space, so no policy gets it.
                if not dones[row]:
                    self.observations[row] = wrap_in_batch(self._space, observation)[0]
        return rewards, dones.astype(bool), successes


class _VecEnvBatch(_Batch):
    def __init__(self, venv: VecEnv, seed: int) -> None:
        venv.seed(seed)
        self._venv, self.observations = venv, restore_batch(venv.observation_space, venv.reset())
        normalizers = [layer for layer in iterate_wrappers(venv) if vars(layer).get("norm_reward")]
        self._normalizer = normalizers[-1] if normalizers else None

    def get_acting_mask(self, running: np.ndarray) -> np.ndarray:
        return np.ones_like(running)

    def step(self, rows: np.ndarray, actions: Any, running: np.ndarray) -> tuple[np.ndarray, ...]:
        observations, rewards, dones, infos = self._venv.step(np.asarray(actions))
        self.observations = restore_batch(self._venv.observation_space, observations)
        if self._normalizer is not None:
            rewards = self._normalizer.get_original_reward()
        return rewards, dones, np.array([info.get("is_success", np.nan) for info in infos], float)
