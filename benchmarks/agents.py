"""Control agents to explain, and the functions that record and score batched policies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.envs.registration import find_highest_version
from imitation.data.types import TrajectoryWithRew
from safetensors.numpy import load_file

from benchmarks.drop_in import train_cartpole_agent
from logic_reward.data.trajectories.binning import BinnedActions, find_nearest_bins

BatchFunction = Callable[[np.ndarray], np.ndarray]

# Episode `i` of seed `s` is reset with `s * _SEED_STRIDE + i`, plus the offset when it is scored.
_SEED_STRIDE, _EVALUATION_OFFSET = 100_000, 50_000

_LANDER_FEATURES = ("x", "y", "vx", "vy", "angle", "angular_velocity", "left_leg", "right_leg")
_FEATURE_AND_ACTION_NAMES = {
    "LunarLander": (_LANDER_FEATURES, ("noop", "left_engine", "main_engine", "right_engine")),
    "LunarLanderContinuous": (_LANDER_FEATURES, ("main_engine", "side_engine")),
    "Pendulum": (("cos_angle", "sin_angle", "angular_velocity"), ("torque",)),
    "Acrobot": (
        ("cos_1", "sin_1", "cos_2", "sin_2", "angular_velocity_1", "angular_velocity_2"),
        ("negative_torque", "no_torque", "positive_torque"),
    ),
    "MountainCar": (("position", "velocity"), ("left", "coast", "right")),
    "CartPole": (("position", "velocity", "angle", "angular_velocity"), ("left", "right")),
}
SAVED_AGENTS = (
    "ppo-LunarLander",
    "ppo-LunarLanderContinuous",
    "ppo-Pendulum",
    "dqn-Acrobot",
    "dqn-MountainCar",
)
BINNED_AGENT = "ppo-Pendulum, 5 bins"
AGENT_NAMES = (*SAVED_AGENTS, BINNED_AGENT, "heuristic-LunarLander", "ppo-CartPole")


@dataclass(frozen=True)
class Agent:
    """A deterministic expert and its env."""

    name: str
    make_env: Callable[[], gym.Env]
    predict: BatchFunction
    """Maps observations `[batch, features]` to actions `[batch]`, or `[batch, dims]` for a Box."""
    feature_names: Sequence[str]
    action_names: Sequence[str]
    """The name of each discrete action, or of each dimension of a Box."""
    score_actions: BatchFunction | None = None
    """Maps observations to logits or Q-values `[batch, actions]`, if the agent has them."""


def load_agent(name: str, data: Path | None = None, *, seed: int = 0, quick: bool = False) -> Agent:
    """Return the agent `name`, one of `AGENT_NAMES`.

    Those in `SAVED_AGENTS` are read from `data/agents`. `ppo-CartPole` is trained with `seed`, and
    only briefly if `quick` is set.
    """
    if name not in AGENT_NAMES:
        raise ValueError(f"name must be one of {', '.join(AGENT_NAMES)}, got {name!r}.")
    if name == BINNED_AGENT:
        return _bin_agent(load_agent("ppo-Pendulum", data))
    algorithm, env_name = name.split("-")
    make_env = partial(gym.make, f"{env_name}-v{find_highest_version(None, env_name)}")
    build_agent = partial(Agent, name, make_env)
    names = _FEATURE_AND_ACTION_NAMES[env_name]
    if algorithm == "heuristic":
        return build_agent(_make_lander_heuristic(make_env()), *names)
    if name not in SAVED_AGENTS:
        policy: Any = train_cartpole_agent(seed, quick).policy
        layers = torch.nn.Sequential(*policy.mlp_extractor.policy_net[::2], policy.action_net)
        weights = {key: tensor.numpy() for key, tensor in layers.state_dict().items()}
    elif data is None:
        raise ValueError(f"{name} needs the data directory that contains agents/.")
    else:
        weights = load_file(data / "agents" / f"{name}.safetensors")
    network = partial(_run_mlp, weights, np.tanh if algorithm == "ppo" else partial(np.maximum, 0))
    space = make_env().action_space
    if isinstance(space, gym.spaces.Box):
        return build_agent(lambda batch: network(batch).clip(space.low, space.high), *names)
    return build_agent(lambda batch: network(batch).argmax(axis=1), *names, network)


def record_trajectories(
    make_env: Callable[[], gym.Env], predict: BatchFunction, count: int, seed: int
) -> list[TrajectoryWithRew]:
    """Return `count` episodes of `predict`. Different seeds share no initial state."""
    return run_episodes([make_env() for _ in range(count)], predict, seed)


def compute_mean_return(
    make_env: Callable[[], gym.Env], predict: BatchFunction, seed: int = 0, count: int = 100
) -> float:
    """Return the mean return on `count` episodes that `record_trajectories` never starts from."""
    episodes = run_episodes([make_env() for _ in range(count)], predict, seed, _EVALUATION_OFFSET)
    return float(np.mean([episode.rews.sum() for episode in episodes]))


def make_random_policy(env: gym.Env, seed: int = 0) -> BatchFunction:
    """Return a policy that samples the action space uniformly."""
    env.action_space.seed(seed)
    return lambda batch: np.array([env.action_space.sample() for _ in batch])


def _bin_agent(agent: Agent) -> Agent:
    def make_env() -> BinnedActions:
        return BinnedActions(agent.make_env(), 5)

    values = make_env().values
    return Agent(
        BINNED_AGENT,
        make_env,
        lambda batch: find_nearest_bins(values, agent.predict(batch)),
        agent.feature_names,
        [f"torque {value:g}" for value in values.ravel()],
    )


def _run_mlp(
    weights: dict[str, np.ndarray], activation: BatchFunction, batch: np.ndarray
) -> np.ndarray:
    for index in range(len(weights) // 2):
        inputs = activation(batch) if index else np.asarray(batch, np.float32)
        batch = inputs @ weights[f"{index}.weight"].T + weights[f"{index}.bias"]
    return batch


def _make_lander_heuristic(env: gym.Env) -> BatchFunction:
    from gymnasium.envs.box2d.lunar_lander import heuristic

    return lambda batch: np.array([heuristic(env.unwrapped, row) for row in batch])


def run_episodes(
    envs: Sequence[gym.Env], predict: BatchFunction, seed: int, first_episode: int = 0
) -> list[TrajectoryWithRew]:
    """Run one episode in each env, in lockstep, so that `predict` is called once per time step."""
    count, first_seed = len(envs), seed * _SEED_STRIDE + first_episode
    observations = [[env.reset(seed=first_seed + index)[0]] for index, env in enumerate(envs)]
    steps: list[list[tuple[Any, float]]] = [[] for _ in envs]
    is_terminal, running = [False] * count, list(range(count))
    while running:
        actions = predict(np.array([observations[index][-1] for index in running]))
        for index, action in zip(running.copy(), actions, strict=True):
            observation, reward, is_terminal[index], truncated, _ = envs[index].step(action)
            observations[index].append(observation)
            steps[index].append((action, float(reward)))
            if is_terminal[index] or truncated:
                running.remove(index)
    return [
        TrajectoryWithRew(
            obs=np.array(observations[index]),
            acts=np.array([action for action, _ in steps[index]]),
            rews=np.array([reward for _, reward in steps[index]]),
            infos=None,
            terminal=bool(is_terminal[index]),
        )
        for index in range(count)
    ]
