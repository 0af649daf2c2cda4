"""Validation and device placement of the components that are passed to `LogicAIRL`."""

from __future__ import annotations

import gymnasium as gym
import torch
from imitation.rewards.reward_nets import RewardNet, RewardNetWrapper
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import get_device
from stable_baselines3.common.vec_env import VecEnv, VecTransposeImage

from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.envs import check_env
from logic_reward.data.spaces import get_field_shapes, wrap_in_batch
from logic_reward.nets.policy import LogicPolicy
from logic_reward.nets.reward_net import LogicRewardNet
from logic_reward.nets.shaped import LogicShapedRewardNet


def check_venv(venv: VecEnv) -> None:
    check_env(venv)
    if not isinstance(venv, VecEnv):
        raise TypeError("venv must be an SB3 VecEnv, such as gen_algo.get_env(), not a single env.")


def match_env_layout(venv: VecEnv, reward_net: RewardNet) -> VecEnv:
    """Return `venv` with the observation layout that the reward net's predicates read."""
    expected = get_field_shapes(reward_net.observation_space)
    # `gen_algo.get_env()` includes the wrapper that SB3 adds to image envs.
    if isinstance(venv, VecTransposeImage) and get_field_shapes(venv.observation_space) != expected:
        venv = venv.venv
    if (actual := get_field_shapes(venv.observation_space)) != expected:
        raise ValueError(
            f"reward_net reads observations of shape {list(expected.values())}, but those of venv "
            f"have shape {list(actual.values())}. Create it with LogicRewardNet.from_env(venv)."
        )
    return venv


def check_sizes(decisions: DecisionDataset, space: gym.Space, policy: BasePolicy) -> None:
    shape = wrap_in_batch(space, space.sample()).shape[1:]
    mismatched = [
        group for group in decisions.batches if group.facts.observations.shape[1:] != shape
    ]
    if mismatched and not isinstance(policy, LogicPolicy):
        raise ValueError(
            f"Episode {mismatched[0].episode[0]} has a different problem size than venv. Mixed "
            "sizes require a LogicPolicy."
        )


def unwrap_logic_net(reward_net: RewardNet) -> LogicRewardNet | LogicShapedRewardNet:
    if isinstance(reward_net, LogicShapedRewardNet):
        return reward_net
    while isinstance(reward_net, RewardNetWrapper):
        reward_net = reward_net.base
    if not isinstance(reward_net, LogicRewardNet):
        raise TypeError(
            f"LogicAIRL learns rules, so reward_net must be a LogicRewardNet, not a "
            f"{type(reward_net).__name__}. Create one with LogicRewardNet.from_env(venv). A "
            "LogicShapedRewardNet is also accepted, without wrappers."
        )
    return reward_net


def resolve_device(device: str | torch.device) -> torch.device:
    """Return the torch device. Unlike SB3's `get_device`, never replace a GPU by the CPU."""
    resolved = get_device(device)
    if device != "auto" and resolved.type != torch.device(device).type:
        raise ValueError(f"device={device!r} is not available. Use device='cpu' or 'auto'.")
    return resolved


def move_to_device(
    algorithm: OnPolicyAlgorithm, reward_net: RewardNet, device: str | torch.device | None
) -> None:
    """Move the algorithm and the reward net to `device`, which defaults to the algorithm's."""
    if device is not None:
        algorithm.device = algorithm.rollout_buffer.device = resolve_device(device)
        algorithm.policy.to(algorithm.device)
        # Loading moves the moments of an optimiser that has already stepped to the new device.
        algorithm.policy.optimizer.load_state_dict(algorithm.policy.optimizer.state_dict())
    reward_net.to(algorithm.device)
