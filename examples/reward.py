"""Recover a reward from an expert on one map, and draw it on another."""

from pathlib import Path

import gymnasium as gym

import logic_envs
import logic_reward

env = gym.make("LogicObjectworld-v0", size=16, map_seed=4)
demos = logic_envs.demonstrate(env, episodes=64)
reward = logic_reward.recover_reward(demos, env, gamma=0.9)
print(reward.rules)

print(*reward.notes, sep="\n")

# `reward` is an `imitation` reward net. Its rules read distances, so it applies to any map.
new_world = gym.make("LogicObjectworld-v0", size=32, map_seed=1).unwrapped.world
Path("runs").mkdir(exist_ok=True)
logic_reward.plot_reward_grid(reward, new_world.observations).figure.savefig("runs/reward.png")
