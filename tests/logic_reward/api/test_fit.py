import random
import subprocess
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

import logic_envs
import logic_reward
from benchmarks.plan_validator import validate_plan
from logic_envs.blocks_world import pddl
from logic_reward.api.evaluation import make_actor
from logic_reward.rules.evaluate import score_actions
from tests.logic_reward.examples import BUILD


def test_blocks_world_policy_generalizes_to_size_80(blocks_model):
    large_env = gym.make("LogicBlocksWorld-v0", size=80)
    ppo, rules, expert = logic_reward.evaluate(blocks_model, large_env, episodes=60)
    assert len(blocks_model.rules) == 2
    assert blocks_model.about["converged"]
    assert blocks_model.about["timesteps"] == 2048
    assert not blocks_model.about["repaired"]
    for score in (ppo, rules):
        assert score.solved == 1
        assert score.moves == pytest.approx(expert.moves, rel=0.02)


@pytest.mark.parametrize("env_id", ["LogicSorting-v0", "LogicShortestPath-v0"])
def test_noisy_mixed_size_trajectories_yield_optimal_policy(env_id):
    demos = [
        episode
        for size in (5, 8, 12)
        for episode in logic_envs.demonstrate(gym.make(env_id, size=size), 60, noise=0.1, seed=size)
    ]
    model = logic_reward.fit(logic_reward.as_trajectories(demos), gym.make(env_id), seed=3)
    assert len(model.rules) == 1
    for score in logic_reward.evaluate(model, gym.make(env_id, size=40), episodes=50):
        assert (score.solved, score.as_short) == (1, 1)


def test_fit_depends_on_seed_but_not_rewards_or_global_state():
    env = gym.make("LogicShortestPath-v0")
    demos = logic_envs.demonstrate(env, 50, noise=0.1)
    states = random.getstate(), torch.get_rng_state(), torch.get_num_threads()
    first = logic_reward.fit(demos, env, seed=1, timesteps=4096)
    assert (states[0], states[2]) == (random.getstate(), torch.get_num_threads())
    assert torch.equal(states[1], torch.get_rng_state())
    torch.rand(3)
    without_rewards = [replace(episode, rews=None) for episode in demos]
    second, other = (
        logic_reward.fit(without_rewards, env, seed=seed, timesteps=4096) for seed in (1, 2)
    )
    assert first.rules == second.rules
    np.testing.assert_equal(first.policy_weights, second.policy_weights)
    assert not np.array_equal(
        first.policy_weights["heads.bias"], other.policy_weights["heads.bias"]
    )


def test_loaded_model_acts_identically_in_new_process(blocks_model, blocks_directory):
    script = """
env = gym.make("LogicBlocksWorld-v0", size=20)
states = np.concatenate([episode.obs for episode in logic_envs.demonstrate(env, 5, noise=0.5)])
policies = [model.policy(env, kind) for kind in ("ppo", "rules")]
actions = [policy.predict(states, deterministic=True)[0].tolist() for policy in policies]
"""
    namespace = {"gym": gym, "np": np, "logic_envs": logic_envs, "model": blocks_model}
    exec(script, namespace)
    start = "import gymnasium as gym, numpy as np, logic_envs, logic_reward\n"
    start += f"model = logic_reward.load({str(blocks_directory)!r})"
    output = subprocess.check_output(
        [sys.executable, "-c", start + script + "print(actions)"], text=True
    )
    assert output.strip() == str(namespace["actions"])


def test_policy_accepts_single_or_batched_observations(blocks_model, blocks_env):
    observation, info = blocks_env.reset(seed=0)
    for kind in ("ppo", "rules"):
        policy = blocks_model.policy(blocks_env, kind)
        action, _ = policy.predict(observation, deterministic=True)
        assert action.shape == ()
        assert info["action_mask"][action]
        assert (
            policy.predict(np.stack([observation] * 2), deterministic=True)[0].tolist()
            == [action] * 2
        )
        with pytest.raises(ValueError, match="shape"):
            policy.predict(observation[:-2])
    with pytest.raises(ValueError, match="learned in a BlocksWorld env, but this is a Sorting env"):
        blocks_model.policy(gym.make("LogicSorting-v0"))
    with pytest.raises(ValueError, match="kind must be"):
        blocks_model.policy(blocks_env, "tree")


@pytest.mark.slow
def test_ipc_plans_yield_unstacking_before_stacking(blocks_model, public_data):
    env = gym.make("LogicBlocksWorld-v0", size=5)
    model = logic_reward.fit(pddl.read_demonstrations(public_data / "ipc2023"), env)
    # Block 1 could go to its final place on 2; block 4 is in the way of 3, and belongs on 5.
    state = env.reset(options={"start": [0, 0, 0, 3, 0], "goal": [2, 0, 4, 5, 1]})[0]
    stack, unstack = 1 * 6 + 2, 4 * 6
    for model_variant, expected in ((model, unstack), (blocks_model, stack)):
        assert (
            score_actions(model_variant.rules, model_variant.vocabulary.facts(state[None])).argmax()
            == expected
        )
        assert model_variant.policy(env).predict(state, deterministic=True)[0] == expected
    assert BUILD in blocks_model.rules.rules


@pytest.mark.slow
def test_model_solves_all_ipc_problems(blocks_model, public_data):
    domains = {
        "ipc2000/*/prob*.pddl": public_data / "ipc2000/official/domain.pddl",
        "ipc2023/easy/*.pddl": public_data / "ipc2023/domain.pddl",
    }
    problems = [
        (path, domain) for glob, domain in domains.items() for path in public_data.glob(glob)
    ]
    assert len(problems) == 132
    for path, domain in problems:
        problem = pddl.read_problem(path)
        for kind in ("ppo", "rules"):
            validate_plan(
                domain,
                path,
                pddl.solve(problem, make_actor(blocks_model.policy(problem.env(), kind))),
            )


def test_swapped_arguments_raise_short_errors(blocks_model, blocks_env, blocks_demos):
    with pytest.raises(TypeError, match=r"^The demonstrations come first"):
        logic_reward.fit(blocks_env, blocks_demos)
    with pytest.raises(TypeError, match=r"^env must be .* got a list\.$"):
        logic_reward.fit(blocks_demos, blocks_demos)
    with pytest.raises(TypeError, match=r"^Expected a model first, evaluate"):
        logic_reward.evaluate(blocks_env, blocks_model)
    with pytest.raises(TypeError, match=r"single Gymnasium env .* got a SyncVectorEnv"):
        logic_reward.fit(blocks_demos, gym.vector.SyncVectorEnv([lambda: blocks_env]))
    with pytest.raises(ValueError, match=r"Unpack it: `observation, info = env.reset\(\)`"):
        blocks_model.policy(blocks_env, "rules").predict(blocks_env.reset())


def test_unknown_option_error_lists_valid_options(blocks_env, blocks_demos):
    with pytest.raises(TypeError, match=r"no option 'max_rule'.*max_rules"):
        logic_reward.fit(blocks_demos, blocks_env, max_rule=3)


def test_oversized_training_env_is_rejected(blocks_demos):
    with pytest.raises(ValueError, match="100,489 actions, and the limit for training is 100,000"):
        logic_reward.fit(blocks_demos, gym.make("LogicBlocksWorld-v0", size=316))


def test_evaluate_accepts_single_policy_kind(blocks_model, blocks_env):
    scores = logic_reward.evaluate(blocks_model, blocks_env, episodes=2, kinds="rules")
    assert [score.policy for score in scores] == ["rules", "expert (gn1)"]
