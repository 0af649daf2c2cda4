import gymnasium as gym
import numpy as np
import pytest
from imitation.data import rollout
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

from logic_reward import LogicPolicy, Vocabulary

VOCABULARY = Vocabulary("pole", actions=["left", "right"])


@VOCABULARY.predicate()
def leans_right(facts):
    return facts.observations[:, 2] > 0


class CustomPPO(PPO):
    def predict(self, *args, **kwargs):
        return super().predict(*args, **kwargs)


@pytest.fixture
def normalizer():
    return VecNormalize(DummyVecEnv([lambda: gym.make("CartPole-v1")]))


def make_ppo(venv):
    options = {"vocabulary": VOCABULARY}
    return CustomPPO(LogicPolicy, venv, n_steps=4, batch_size=4, policy_kwargs=options)


@pytest.mark.parametrize(
    "run",
    [
        lambda ppo, venv: evaluate_policy(ppo, venv, 1),
        lambda ppo, venv: evaluate_policy(ppo.policy, venv, 1, deterministic=False),
        lambda ppo, venv: rollout.generate_trajectories(
            ppo, venv, rollout.make_min_episodes(1), np.random.default_rng(0)
        ),
    ],
)
def test_library_rollouts_reject_normalized_observations(normalizer, run):
    ppo = make_ppo(normalizer.venv)
    with pytest.raises(ValueError, match="VecNormalize"):
        run(ppo, VecMonitor(normalizer))


def test_normalization_enabled_during_training_is_rejected(normalizer):
    normalizer.norm_obs = False
    ppo = make_ppo(normalizer).learn(4)
    normalizer.norm_obs = True
    with pytest.raises(ValueError, match="VecNormalize"):
        ppo.learn(4)


def test_user_code_may_pass_original_observations(normalizer):
    venv = normalizer
    venv.reset()
    assert make_ppo(venv.venv).predict(venv.get_original_obs())[0].shape == (1,)
