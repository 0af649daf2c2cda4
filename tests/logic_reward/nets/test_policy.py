import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

import logic_envs
from logic_reward import LogicPolicy, LogicVecEnv
from tests.logic_reward.examples import GN1, compute_success_rate


def make_policy(env):
    torch.manual_seed(0)
    vocabulary = logic_envs.vocabulary(env)
    policy = LogicPolicy(
        env.observation_space, env.action_space, lambda _: 0, vocabulary=vocabulary
    )
    torch.nn.init.normal_(policy.heads.weight)
    return policy


def compute_probabilities(policy, observation):
    return policy.get_distribution(torch.tensor(observation[None])).distribution.probs[0].detach()


def test_illegal_actions_have_zero_probability():
    env = gym.make("LogicBlocksWorld-v0", size=60)
    observation, info = env.reset(seed=0)
    assert np.array_equal(
        compute_probabilities(make_policy(env), observation) > 0, info["action_mask"]
    )


def test_policy_is_equivariant_to_object_permutation():
    env = gym.make("LogicBlocksWorld-v0", size=3)
    policy = make_policy(env)
    original = compute_probabilities(
        policy, env.reset(options={"start": [0, 0, 1], "goal": [2, 0, 0]})[0]
    )
    permuted = compute_probabilities(
        policy, env.reset(options={"start": [3, 0, 0], "goal": [0, 0, 2]})[0]
    )
    swapped = [0, 3, 2, 1]
    assert torch.allclose(original.view(4, 4), permuted.view(4, 4)[swapped][:, swapped], atol=1e-6)
    assert len(set(original.tolist())) == 5


def test_attend_hides_other_atoms():
    env = gym.make("LogicBlocksWorld-v0", size=30)
    policy, observation = make_policy(env), env.reset(seed=0)[0]
    assert len(set(compute_probabilities(policy, observation).tolist())) > 12
    policy.attend(GN1.atoms[:1])
    # The four values are for illegal actions, wait, and moves with the atom true or false.
    assert len(set(compute_probabilities(policy, observation).tolist())) <= 4


def test_ppo_weights_transfer_to_larger_size(tmp_path):
    env, large_env = (gym.make("LogicShortestPath-v0", size=size) for size in (8, 40))
    settings = {"vocabulary": logic_envs.vocabulary(env)}
    ppo = PPO(LogicPolicy, LogicVecEnv(env, 32), 3e-3, 32, 256, 4, policy_kwargs=settings, seed=0)
    ppo.learn(8192).save(tmp_path / "ppo")
    large_policy = make_policy(large_env)
    large_policy.load_state_dict(PPO.load(tmp_path / "ppo").policy.state_dict())
    assert compute_success_rate(large_policy, large_env) == 1


def test_missing_vocabulary_is_rejected():
    with pytest.raises(TypeError, match="policy_kwargs"):
        PPO(LogicPolicy, gym.make("LogicSorting-v0"))


def test_entropy_bonus_does_not_update_unchosen_schema():
    env = gym.make("LogicBlocksWorld-v0", size=4, fixed_horizon=True)
    episodes = logic_envs.demonstrate(env, 8)
    # The expert waits only at the goal, where it has no choice.
    states = torch.tensor(np.concatenate([episode.obs[:-1] for episode in episodes]))
    actions = torch.tensor(np.concatenate([episode.acts for episode in episodes]))
    policy = make_policy(env)
    with torch.no_grad():
        policy.heads.weight.zero_()
        policy.heads.bias[0] = -6
    optimiser = torch.optim.Adam(policy.parameters(), 3e-3, eps=1e-5)
    for _ in range(16):
        optimiser.zero_grad()
        (-0.01 * policy.evaluate_actions(states, actions)[2].mean()).backward()
        optimiser.step()
    assert policy.logits(policy.vocabulary.facts(states.numpy()))[:, 0].max() == -6
    actions[0] = 0
    policy.evaluate_actions(states, actions)[2].sum().backward()
    assert policy.heads.bias.grad[0] > 0


def test_forward_matches_distribution():
    env = gym.make("LogicBlocksWorld-v0", size=5)
    policy, states = make_policy(env), torch.tensor(LogicVecEnv(env, 16, seed=0).reset())
    distribution = policy.get_distribution(states)
    assert torch.equal(policy(states, deterministic=True)[0], distribution.mode())
    actions, values, log_probabilities = policy(states)
    expected = policy.predict_values(states), distribution.log_prob(actions), distribution.entropy()
    torch.testing.assert_close((values, log_probabilities), expected[:2])
    torch.testing.assert_close(policy.evaluate_actions(states, actions), expected)
