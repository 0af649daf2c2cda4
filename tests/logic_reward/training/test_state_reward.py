"""`LogicAIRL` with a `LogicShapedRewardNet`."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from imitation.algorithms.adversarial.airl import AIRL
from imitation.util.logger import configure
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from logic_reward import (
    LogicAIRL,
    LogicShapedRewardNet,
    PQRRewardNet,
    RuleSettings,
    as_trajectories,
    recover_reward,
)
from tests.logic_reward.examples import run_episodes

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
ROUND_STEPS = 640


class Corridor(gym.Env):
    """A walk on [-1, 1] for 20 steps. If `has_cliff`, it terminates below -0.5."""

    def __init__(self, has_cliff=False):
        self.observation_space = gym.spaces.Box(-1, 1, (1,))
        self.action_space, self.has_cliff = gym.spaces.Discrete(2), has_cliff

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.step_count = self.np_random.uniform(-0.5, 1), 0
        return np.float32([self.position]), {}

    def step(self, action):
        self.position = np.clip(self.position + 0.4 * action - 0.2, -1, 1)
        self.step_count += 1
        terminated = bool(self.has_cliff and self.position < -0.5)
        return np.float32([self.position]), 0.0, terminated, self.step_count == 20, {}


DEMOS = run_episodes(Corridor(), lambda state: int(state[0] < 0.4), 30)
STATES = np.float32([[-0.4], [0.4], [0.95]])


def make_components(has_cliff=False, gamma=0.9, device="cpu"):
    venv = DummyVecEnv([lambda: Corridor(has_cliff)] * 32)
    ppo = PPO("MlpPolicy", venv, 3e-3, 20, 320, 3, gamma, seed=0, device=device)
    net = LogicShapedRewardNet.from_env(venv, DEMOS, feature_names=["x"])
    demos = as_trajectories(DEMOS)
    return {"demonstrations": demos, "venv": venv, "gen_algo": ppo, "reward_net": net}


@pytest.mark.parametrize("device", ["cpu", GPU])
def test_reward_is_highest_at_target_and_survives_storage(device, tmp_path):
    trainer = LogicAIRL(**make_components(device=device), checkpoint_dir=tmp_path / "run")
    trainer.train(5 * ROUND_STEPS)
    transitions = STATES, np.zeros(3, dtype=int), STATES[::-1].copy(), np.array([0, 0, 1], bool)
    left, target, right = rewards = trainer.reward_test.predict(*transitions)
    assert target > 2 > left == right == 0
    trainer.reward_test.save(tmp_path / "reward")
    loaded = PQRRewardNet.load(tmp_path / "reward", Corridor())
    assert np.array_equal(loaded.predict(STATES, np.ones(3, dtype=int)), rewards)
    assert "Identified: " in str(loaded)
    resumed = LogicAIRL(**make_components(), checkpoint_dir=tmp_path / "run")
    expected = trainer.reward_train.predict(*transitions)
    assert resumed.reward_train.predict(*transitions) == pytest.approx(expected, abs=1e-3)
    resumed.train(6 * ROUND_STEPS)


def test_recover_reward_finds_target_and_reports_short_training():
    net = recover_reward(DEMOS, Corridor(), gamma=0.9, timesteps=6400)
    assert net.rewards(STATES, np.zeros(3, dtype=int)).argmax() == 1
    assert "after 6,400 steps" in str(net)
    assert "PPO has not converged" in str(net)


def test_shaping_sums_to_zero_around_a_cycle():
    net = make_components()["reward_net"]
    net.gamma, done = 1.0, np.zeros(3, dtype=bool)
    rewards = net.predict(STATES, None, np.roll(STATES, 1, axis=0), done)
    assert np.abs(rewards).max() > 0.01
    assert rewards.sum() == pytest.approx(0, abs=1e-5)


def test_policy_avoids_termination_that_expert_avoids():
    trainer = LogicAIRL(**make_components(has_cliff=True))
    trainer.train(8 * ROUND_STEPS)
    assert trainer.policy.predict(STATES[0], deterministic=True)[0] == 1
    assert trainer.reward_test.predict(STATES, np.zeros(3, dtype=int))[1] > 0
    assert "after termination" in str(trainer.reward_test)


def test_unsupported_input_is_rejected(tmp_path):
    with pytest.raises(ValueError, match=r"gamma in \(0, 1\), got 0"):
        LogicAIRL(**make_components(gamma=0))
    with pytest.raises(ValueError, match="settings has top_k=2"):
        LogicAIRL(**make_components(), settings=RuleSettings(top_k=2))
    with pytest.raises(TypeError, match="A stock trainer cannot search"):
        AIRL(**make_components(), demo_batch_size=8, custom_logger=configure(tmp_path, []))
    with pytest.raises(ValueError, match="size whose states can be listed"):
        LogicShapedRewardNet.from_env(gym.make("LogicBlocksWorld-v0"))
