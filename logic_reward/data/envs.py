"""Validate and vectorise users' envs."""

from __future__ import annotations

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from logic_envs.core.options import describe_value
from logic_reward.data.env_copies import replicate_env
from logic_reward.data.signature import find_suite_env
from logic_reward.data.spaces import check_spaces
from logic_reward.data.vec_env import LogicVecEnv
from logic_reward.data.wrappers import check_raw_observations, iterate_wrappers

AnyEnv = gym.Env | VecEnv

_PASSIVE_WRAPPERS = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.RecordVideo,
    gym.wrappers.RenderCollection,
    Monitor,
)


def check_env(env: object) -> None:
    """Raise unless `env` is a supported env with supported spaces and raw observations."""
    # In Gymnasium 0.29 a vector env is an `Env`.
    if not isinstance(env, AnyEnv) or isinstance(env, gym.vector.VectorEnv):
        raise TypeError(
            "env must be a single Gymnasium env or an SB3 VecEnv, such as gym.make(id); got "
            f"{describe_value(env)}."
        )
    check_spaces(env.observation_space, env.action_space)
    check_raw_observations(env)


def vectorize_env(env: AnyEnv, count: int) -> VecEnv:
    """Return a `VecEnv` of `count` copies of a single env, or `env` itself if it is a `VecEnv`."""
    if isinstance(env, VecEnv):
        return env
    *wrappers, _ = iterate_wrappers(env)
    is_passive = all(isinstance(wrapper, _PASSIVE_WRAPPERS) for wrapper in wrappers)
    if is_passive and (inner := find_suite_env(env)):
        return LogicVecEnv(inner, count)
    return replicate_env(env, count)
