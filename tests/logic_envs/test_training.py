"""Stock PPO, with and without masks, learns a tiny size of every task."""

import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from logic_envs.wrappers import PredicateObservation


def compute_mean_return(model, env):
    """Return the mean return of the stochastic policy on a fixed set of instances."""
    returns = np.zeros(60)
    for seed in range(len(returns)):
        (observation, info), done = env.reset(seed=seed), False
        while not done:
            masks = {"action_masks": info["action_mask"]} if isinstance(model, MaskablePPO) else {}
            action, _ = model.predict(observation, **masks)
            observation, reward, terminated, truncated, info = env.step(action)
            returns[seed] += reward
            done = terminated or truncated
    return returns.mean()


@pytest.mark.parametrize("algorithm", [MaskablePPO, PPO])
def test_ppo_exceeds_return_threshold(env_id, algorithm):
    def make_env():
        return PredicateObservation(gym.make(env_id, size=3))

    settings = {"n_steps": 32, "batch_size": 256, "learning_rate": 3e-3, "gamma": 0.8}
    model = algorithm("MlpPolicy", make_vec_env(make_env, 16, seed=0), seed=0, **settings)
    untrained = compute_mean_return(model, make_env())
    trained = compute_mean_return(model.learn(5000), make_env())
    assert untrained < 0.8
    assert trained > 0.85


@pytest.mark.parametrize("algorithm", [MaskablePPO, PPO])
def test_ppo_trains_on_the_raw_observation(env_id, algorithm):
    model = algorithm("MlpPolicy", gym.make(env_id, size=(3, 5)), n_steps=64, n_epochs=1, seed=0)
    before = model.policy.parameters_to_vector()
    after = model.learn(64).policy.parameters_to_vector()
    assert np.isfinite(after).all()
    assert not np.array_equal(before, after)
