from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_reward.data.choice_sets import build_choice_sets
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.arrangement.arranger import TreeArranger
from tests.logic_reward.examples import BUILD, GN1, make_dataset, make_rule

UNSTACK = make_rule("move(X,Y)", "table(Y)", "not placed(X)", "not goal_on(X,Y)")
FLAT_TREE = replace(GN1, nodes=(Node(UNSTACK, 3.0), Node(BUILD, 6.0)))


def arrange_tree(tree, dataset):
    return TreeArranger(dataset, build_choice_sets(dataset, tree.atoms)).arrange_tree(tree)


def list_edges(tree):
    return [(node.parent, node.effect and str(node.effect.head)) for node in tree]


@pytest.mark.parametrize("fixed_horizon", [False, True])
def test_unstack_rule_is_child_of_build_rule(fixed_horizon):
    env = gym.make("LogicBlocksWorld-v0", fixed_horizon=fixed_horizon)
    tree = arrange_tree(FLAT_TREE, prepare_inputs(env, logic_envs.demonstrate(env)).decisions)
    assert list_edges(tree) == [(None, "placed(X)"), (0, "clear(under X)")]
    assert [node.effect.follows for node in tree] == [1, 1]
    assert sum(node.share for node in tree) == pytest.approx(1)


@pytest.mark.parametrize(
    ("env_id", "rule", "head"),
    [
        ("LogicSorting-v0", make_rule("swap(X,Y)", "same_rank(X,Y)"), "placed(Y)"),
        ("LogicShortestPath-v0", make_rule("go(X)", "closer(X)"), "current(X)"),
    ],
)
def test_single_rule_gets_goal_condition_as_head(env_id, rule, head):
    flat_tree = Tree((Node(rule, 5.0),), (("wait", 0.0), (rule.action.name, 0.0)))
    assert list_edges(arrange_tree(flat_tree, make_dataset(env_id))) == [(None, head)]


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_successors_yield_no_edges(seed):
    dataset = make_dataset(seed=seed)
    (batch,) = dataset.batches
    order = np.random.default_rng(seed).permutation(len(batch))
    shuffled = replace(dataset, batches=(replace(batch, successors=batch.successors.take(order)),))
    assert list_edges(arrange_tree(FLAT_TREE, shuffled)) == [(None, None), (None, None)]


def test_effect_rate_matches_action_noise():
    env = gym.make("LogicBlocksWorld-v0", size=20, slip=0.15)
    tree = arrange_tree(FLAT_TREE, prepare_inputs(env, logic_envs.demonstrate(env, 100)).decisions)
    assert [node.effect.follows for node in tree] == pytest.approx([0.85, 0.85], abs=0.04)


def test_single_episode_is_insufficient_evidence_for_edges():
    tree = arrange_tree(FLAT_TREE, make_dataset(episodes=1))
    assert list_edges(tree) == [(None, None), (None, None)]


def test_significant_but_small_effect_yields_no_edges():
    dataset = make_dataset(episodes=1000)
    (batch,) = dataset.batches
    rng, rows = np.random.default_rng(0), np.arange(len(batch))
    # With 15% of the true successors, a head's rate is about 6 points above its base rate of 60%.
    successors = batch.successors.take(np.where(rows % 20 < 3, rows, rng.permutation(rows)))
    diluted = replace(dataset, batches=(replace(batch, successors=successors),))
    assert list_edges(arrange_tree(FLAT_TREE, diluted)) == [(None, None), (None, None)]
