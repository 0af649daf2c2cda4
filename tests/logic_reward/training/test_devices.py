"""Training on each available device. SB3 selects a GPU by default if there is one."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from imitation.algorithms.adversarial.airl import AIRL
from imitation.algorithms.adversarial.gail import GAIL
from imitation.rewards.reward_nets import BasicPotentialMLP, ShapedRewardNet
from imitation.util.logger import configure
from stable_baselines3 import PPO

import logic_envs
import logic_reward
from logic_reward import LogicAIRL, LogicPolicy, LogicRewardNet, LogicVecEnv, as_trajectories

GPU = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
pytestmark = pytest.mark.parametrize("device", ["cpu", GPU])

ENV = gym.make("LogicSorting-v0", size=4)
DEMOS = logic_envs.demonstrate(ENV, 20, seed=0)
OBSERVATIONS, ACTIONS = DEMOS[0].obs[:-1], DEMOS[0].acts


def make_components(net, device):
    venv, options = LogicVecEnv(ENV, 4), {"vocabulary": net.vocabulary}
    ppo = PPO(LogicPolicy, venv, n_steps=16, n_epochs=1, policy_kwargs=options, device=device)
    return {"demonstrations": as_trajectories(DEMOS), "venv": venv, "gen_algo": ppo}


@pytest.mark.parametrize("trainer_class", [AIRL, GAIL])
def test_stock_trainer_gives_net_that_loads_on_cpu(trainer_class, device, tmp_path):
    options = {"max_rules": 3, "max_literals": 2, "shared_weight": True, "bans": "same_rank"}
    net = LogicRewardNet.from_env(ENV, pins="swap(X,Y), same_rank(X,Y)", **options)
    initial_rewards = net.predict(OBSERVATIONS, ACTIONS)
    trainer_class(
        **make_components(net, device),
        reward_net=ShapedRewardNet(net, BasicPotentialMLP(ENV.observation_space, (4,)), 0.9),
        demo_batch_size=16,
        allow_variable_horizon=True,
        custom_logger=configure(tmp_path, []),
    ).train(128)
    net.save(tmp_path / "net")
    rewards = LogicRewardNet.load(tmp_path / "net", ENV).predict(OBSERVATIONS, ACTIONS)
    assert net.device.type == device
    assert net.predict(OBSERVATIONS, ACTIONS) == pytest.approx(rewards, abs=1e-4)
    assert not np.allclose(rewards, initial_rewards)


def test_logic_airl_moves_trained_algorithm_and_resumes_on_cpu(device, tmp_path):
    def make_trainer(target_device):
        net = LogicRewardNet.from_env(ENV)
        components = make_components(net, "cpu")
        components["gen_algo"].learn(64)
        return LogicAIRL(
            **components, reward_net=net, device=target_device, checkpoint_dir=tmp_path
        )

    trainer = make_trainer(device)
    trainer.train(128)
    assert trainer.policy.device.type == trainer.reward_test.device.type == device
    resumed = make_trainer("cpu")
    assert resumed.rules == trainer.rules
    assert np.array_equal(
        resumed.policy.parameters_to_vector(), trainer.policy.parameters_to_vector()
    )


def test_fit_preserves_random_state_and_gives_movable_policy(device):
    torch.manual_seed(5)
    expected = torch.rand(3, device=device)
    torch.manual_seed(5)
    model = logic_reward.fit(DEMOS, ENV, timesteps=2048, device=device)
    assert torch.equal(torch.rand(3, device=device), expected)
    policy = model.policy(ENV).to(device)
    expected_actions, _ = model.policy(ENV, "rules").predict(OBSERVATIONS)
    assert np.array_equal(policy.predict(OBSERVATIONS, deterministic=True)[0], expected_actions)
    facts = model.vocabulary.facts(OBSERVATIONS)
    assert facts.legal[np.arange(len(facts)), policy.predict(OBSERVATIONS)[0]].all()
