"""Train an agent, learn rules from it, and export them as a Python function."""

import gymnasium as gym
from stable_baselines3 import PPO

import logic_reward

agent = PPO("MlpPolicy", "CartPole-v1", seed=0).learn(10_000)
env = gym.make("CartPole-v1")
names = {"feature_names": ["x", "speed", "angle", "spin"], "action_names": ["left", "right"]}
model = logic_reward.fit(agent, env, max_rules=1, **names)
print(model)

for score in logic_reward.evaluate(model, env, episodes=20, kinds="rules", expert=agent):
    print(f"{score.policy}: {score.mean_return:.0f} ± {score.standard_error:.0f}")

model.save("runs/cartpole", overwrite=True)
# The exported module defines `select_action(observation)`, and needs only the standard library.
model.export("runs/cartpole/policy.py", overwrite=True)
