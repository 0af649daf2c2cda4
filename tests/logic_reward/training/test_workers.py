"""Training on envs in spawned subprocesses, the default start method on macOS and Windows."""

import threading
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from imitation.algorithms.adversarial.airl import AIRL
from imitation.util.logger import configure
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import SubprocVecEnv

import logic_envs
from logic_reward import LogicAIRL, LogicPolicy, LogicRewardNet, LogicVecEnv, as_trajectories

ENV_ID, ROUND_STEPS = "LogicSorting-v0", 64
VOCABULARY = logic_envs.vocabulary(gym.make(ENV_ID))


@pytest.fixture(scope="module")
def workers():
    def make_env():
        env = gym.make(f"logic_envs:{ENV_ID}", size=4)
        # A user's own task may hold lambdas, which plain pickle refuses.
        env.unwrapped.task = replace(env.unwrapped.task, to_options=lambda state: {})
        return env

    venv = SubprocVecEnv([make_env], start_method="spawn")
    yield venv
    venv.close()


def run_training(trainer, venv, **options):
    settings = {"n_steps": ROUND_STEPS, "gamma": 0, "seed": 0}
    ppo = PPO(LogicPolicy, venv, policy_kwargs={"vocabulary": VOCABULARY}, **settings)
    net = LogicRewardNet.from_env(venv)
    demos = as_trajectories(logic_envs.demonstrate(gym.make(ENV_ID, size=4), 40, seed=0))
    components = {"demonstrations": demos, "venv": venv, "gen_algo": ppo, "reward_net": net}
    trainer(**components, demo_batch_size=32, allow_variable_horizon=True, **options).train(
        2 * ROUND_STEPS
    )
    return net, ppo.policy.parameters_to_vector()


def test_logic_airl_in_subprocess_matches_single_process(workers):
    net, weights = run_training(LogicAIRL, workers)
    expected_net, expected = run_training(LogicAIRL, LogicVecEnv(ENV_ID, 1, size=4))
    assert len(net.rules) > 0
    assert net.rules == expected_net.rules
    assert np.array_equal(weights, expected)


def test_stock_airl_in_subprocess_matches_single_process(workers, tmp_path):
    logger = configure(tmp_path, [])
    weights, expected = (
        run_training(AIRL, venv, custom_logger=logger)[1]
        for venv in (workers, LogicVecEnv(ENV_ID, 1, size=4))
    )
    assert np.array_equal(weights, expected)


def test_from_env_accepts_unpicklable_env():
    def make_env():
        env = gym.make("CartPole-v1")
        env.unwrapped.lock = threading.Lock()
        return env

    venv = SubprocVecEnv([make_env], start_method="fork")
    assert LogicRewardNet.from_env(venv).vocabulary.name == "observations"
    venv.close()
