from unittest import mock

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from benchmarks.known_rewards import RandomMdp, SpacesOnlyEnv, simulate_machine_log
from benchmarks.transfer_tasks import (
    ListedEnv,
    OutcomeEnv,
    make_cliff_walking,
    make_hazard_grid,
    read_env_table,
)
from logic_reward import NotIdentifiedError, PQRRewardNet, recover_reward
from logic_reward.data.example import example_log
from logic_reward.reward.config import CONFIG
from logic_reward.reward.diagnostics import check_terms
from logic_reward.rules.reward_rules import RewardRules
from logic_reward.rules.tree import Tree

MACHINE = {"episode": "machine", "time": "month", "action": "decision", "gamma": 0.9}


def make_corridor(kind):
    """States 0 and 6 end the episode, with rewards 0 and 5. Actions 1 to 3 move right."""
    outcomes = {
        state: [
            [(1.0, to, 5.0 * (to == 6) - 1, to in (0, 6))]
            for to in np.clip(state + np.array([-1, 1, 1, 1]), 0, 6).tolist()
        ]
        for state in range(7)
    }
    return gym.wrappers.TimeLimit(kind(outcomes, [1, 2, 3, 4, 5], gym.spaces.Discrete(7)), 20)


def test_objectworld_reward_holds_on_another_map(tmp_path):
    env = gym.make("LogicObjectworld-v0", size=24, map_seed=4)
    recover_reward(logic_envs.demonstrate(env, 64, seed=4), env, gamma=0.9).save(tmp_path)
    other = gym.make("LogicObjectworld-v0", size=40, map_seed=5)
    net, world = PQRRewardNet.load(tmp_path, other), other.unwrapped.world
    rewards = net.rewards(world.observations.reshape(-1, 6), np.zeros(1600, dtype=int))
    assert len(net.rules) == 2
    assert np.corrcoef(rewards, world.rewards.ravel())[0, 1] > 0.99
    assert "range: " in str(net)
    assert [note.partition(":")[0] for note in net.notes] == [
        "Identified",
        "Chosen for simplicity",
        "Optimal policy",
        "Transitions",
    ]


@pytest.mark.parametrize("kind", [ListedEnv, OutcomeEnv], ids=["listed", "sampled"])
def test_terminal_state_gets_a_reward(kind):
    demos = logic_envs.demonstrate(make_corridor(ListedEnv), 30)
    net = recover_reward(demos, make_corridor(kind), gamma=0.9)
    left, right = net.predict(np.array([1, 5]), np.array([0, 1]), np.array([0, 6]), None)
    assert left < right
    assert len(net.rules) == 1
    assert ("sampled" in net.notes[-1]) == (kind is OutcomeEnv)
    with pytest.raises(ValueError, match="rules for the next state"):
        net.rewards(np.array([1]), [0])


def test_fixed_tie_breaking_adds_no_term():
    task = make_hazard_grid(seed=0)
    # Each action keeps only its likeliest outcome, so that many paths are equally short.
    outcomes = {
        state: [[(1.0, *max(listed)[1:])] for listed in actions]
        for state, actions in task.env.unwrapped.P.items()
    }
    env = ListedEnv(outcomes, task.env.unwrapped.starts, task.env.observation_space)
    q = read_env_table(env).compute_q_values(0.95).round(6)
    first_actions, episodes = dict(zip(outcomes, q.argmax(axis=1), strict=True)), []
    for start in env.starts[::2]:
        states, actions, terminated = [start], [], False
        while not terminated:
            actions.append(first_actions[states[-1]])
            _, successor, _, terminated = outcomes[states[-1]][actions[-1]][0]
            states.append(successor)
        episodes.append(logic_envs.Episode(np.array(states), np.array(actions), None, True))
    net = recover_reward(episodes, env, gamma=0.95, feature_names=task.feature_names)
    assert list(map(str, net.rules.tree.rules)) == ["next state, hazard"]
    assert "every step" in str(net)


def test_rule_for_a_rarely_entered_state_is_found_and_its_tie_is_stated():
    task = make_cliff_walking(seed=1)
    demos = logic_envs.demonstrate(task.env, 64, gamma=task.gamma, seed=1)
    net = recover_reward(demos, task.env, gamma=task.gamma, seed=1)
    # The cliff returns the agent to state 36. Avoiding state 34 explains the same detour.
    assert list(map(str, net.rules.tree.rules)) == ["next state, obs = 36"]
    assert "So do sets with `next state, obs = 34`" in net.notes[1]


def test_step_cost_that_explains_nothing_is_dropped():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    net = recover_reward(logic_envs.demonstrate(env, 64, gamma=0.95), env, gamma=0.95)
    assert {term: weight for term, weight in net.rules.weights.items() if weight} == {
        "next state, obs = 15": 1
    }


def test_default_blocks_world_expert_has_a_step_cost():
    env = gym.make("LogicBlocksWorld-v0", size=4)
    net = recover_reward(logic_envs.demonstrate(env, 100), env, gamma=0.9)
    assert net.rules.weights == {"wait": -1, "move": -1}


def test_given_table_is_used_and_checked():
    env, transitions = make_corridor(ListedEnv), np.zeros((7, 4, 7))
    for state in range(1, 6):
        transitions[state, 0, state - 1] = state > 1
        transitions[state, 1:, state + 1] = state < 5
    demos, spaces = logic_envs.demonstrate(env, 30), SpacesOnlyEnv(env)
    net = recover_reward(demos, spaces, gamma=0.9, transitions=env.unwrapped.P)
    assert "a table of 7 states" in str(net)
    with pytest.raises(ValueError, match=r"probability 0 to step \d of episode"):
        recover_reward(demos, spaces, gamma=0.9, transitions=transitions[:, ::-1][:, :, ::-1])
    with pytest.raises(ValueError, match="sum to at most 1"):
        recover_reward(demos, spaces, gamma=0.9, transitions=2 * transitions)


@pytest.mark.parametrize("levels", [21, 300], ids=["counted", "binned"])
def test_log_gives_the_cost_of_wear(levels):
    frame = simulate_machine_log(seed=0, levels=levels, episodes=20)
    frame["wear"] += (levels > 21) * 1e-6 * np.arange(len(frame))
    weights = recover_reward(frame, max_rules=1, **MACHINE).rules.weights
    assert weights["run"] - weights["fix"] == pytest.approx(4, rel=0.25)
    assert list(weights.values())[-1] == pytest.approx(-0.5, rel=0.25)


def test_log_of_random_choices_identifies_nothing():
    frame = example_log(100)
    frame["treatment"] = np.random.default_rng(0).permutation(frame["treatment"])
    with pytest.raises(NotIdentifiedError, match="base rates"):
        recover_reward(frame, episode="stay", time="hour", action="treatment", gamma=0.9)


def test_wide_intervals_identify_nothing():
    tree = Tree((), (("punt", 0.0), ("kick", 47.4), ("run", 1.0)))
    with pytest.raises(NotIdentifiedError, match="`kick` lies between -43 and 138"):
        check_terms(RewardRules(tree, ((0, 0), (-43, 138), (0.5, 1.5))))


def test_anchor_and_its_reward_may_differ_by_state(tmp_path):
    mdp = RandomMdp(seed=0, states=12, actions=3)
    functions = {
        "anchor": lambda states: states % 3,
        "anchor_reward": lambda states: mdp.rewards[states, states % 3],
    }
    source = mdp.compute_log_policy(0.9).__getitem__
    net = recover_reward(
        mdp.list_transitions(), mdp, gamma=0.9, source=source, max_rules=1, **functions
    )
    net.save(tmp_path)
    pairs = np.indices(mdp.rewards.shape).reshape(2, -1)
    estimates = PQRRewardNet.load(tmp_path, **functions).rewards(*pairs)
    assert estimates == pytest.approx(mdp.rewards.ravel(), abs=1e-9)
    with pytest.raises(ValueError, match="anchor is a function"):
        PQRRewardNet.load(tmp_path)


def test_known_anchor_reward_shifts_the_rules():
    frame = simulate_machine_log(seed=0, levels=21, episodes=20)
    net = recover_reward(frame, anchor="fix", anchor_reward=-4, max_rules=1, **MACHINE)
    assert net.rules.weights == pytest.approx({"fix": -4, "run": 0, "run, per wear": -0.5}, abs=0.4)
    assert net.rewards(frame[:1], ["fix"]) == [-4]


def test_false_anchor_is_refused():
    task = make_hazard_grid(seed=0)
    demos = logic_envs.demonstrate(task.env, 64, gamma=task.gamma, noise=0.1)
    with pytest.raises(NotIdentifiedError, match="does not explain the held-out choices"):
        recover_reward(demos, task.env, gamma=task.gamma, anchor=1, max_rules=1)


@pytest.mark.parametrize(
    "options", [{"rules": False}, {"trust_anchor": True}, {"anchor_reward": 1}, {"timesteps": 10}]
)
def test_inapplicable_option_is_refused(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} applies to"):
        recover_reward(simulate_machine_log(seed=0, levels=11, episodes=2), **MACHINE, **options)


def test_task_with_too_many_states_is_refused():
    env = gym.make("LogicBlocksWorld-v0", size=4)
    demos = logic_envs.demonstrate(env, 20, seed=0)
    limit = mock.patch.dict(vars(CONFIG), max_simulated_states=50)
    with limit, pytest.raises(ValueError, match=r"distinct states, and the limit .* is 50"):
        recover_reward(demos, env, gamma=0.9)
