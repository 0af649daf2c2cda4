import gymnasium as gym
import numpy as np
import pytest

from benchmarks.planted_experts import (
    collect_states,
    has_same_rules,
    is_equivalent,
    roll_out_tree,
)
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.exchanges import propose_exchanges
from logic_reward.search.local_search import search_rules
from tests.logic_reward.examples import GN1, make_rule

ENV = gym.make("LogicBlocksWorld-v0", size=5)


def make_tree(*bodies):
    return Tree(tuple(Node(make_rule("move(X,Y)", *body), 1.5) for body in bodies), GN1.intercepts)


PLANTED = make_tree(["highest(X)"], ["goal_top(Y)"])
FRAGMENTED = make_tree(
    ["highest(X)", "goal_top(Y)"],
    ["highest(X)", "not goal_top(Y)"],
    ["not highest(X)", "goal_top(Y)"],
)


@pytest.fixture(scope="module")
def demos():
    return roll_out_tree(ENV, PLANTED, 100, seed=0)


def run_exchange_step(demos, start, **constraints):
    dataset = prepare_inputs(ENV, demos).decisions
    evaluator = CandidateEvaluator(dataset, ChoiceLikelihood(), Constraints(**constraints))
    evaluator.fit([start])
    propose_exchanges(evaluator, np.random.default_rng(0))
    return set(evaluator.best.rules)


def test_single_exchange_replaces_all_rules(demos):
    assert run_exchange_step(demos, FRAGMENTED.rules) == set(PLANTED.rules)


def test_search_needs_exchanges_for_overlapping_rules(demos):
    def find_rules(**options):
        evaluator = CandidateEvaluator(prepare_inputs(ENV, demos).decisions, ChoiceLikelihood())
        return set(search_rules(evaluator, **options).rules)

    assert find_rules() == set(PLANTED.rules) != find_rules(proposers=())


def test_exchange_respects_pins_bans_and_max_rules(demos):
    pin = FRAGMENTED.rules[0]
    assert pin in run_exchange_step(demos, FRAGMENTED.rules, pins=(pin,))
    assert PLANTED.rules[0] in run_exchange_step(demos, ())
    assert PLANTED.rules[0] not in run_exchange_step(demos, (), bans=frozenset({"highest"}))
    assert len(run_exchange_step(demos, (), max_rules=1)) == 1


def test_benchmark_distinguishes_equivalent_and_different_trees(demos):
    states = collect_states(ENV, demos)
    equivalent = make_tree(["highest(X)"], ["highest(X)", "goal_top(Y)"], ["goal_top(Y)"])
    assert is_equivalent(FRAGMENTED, equivalent, states)
    assert not has_same_rules(FRAGMENTED, equivalent, states)
    assert has_same_rules(PLANTED, make_tree(["goal_top(Y)"], ["highest(X)", "clear(X)"]), states)
    assert not is_equivalent(PLANTED, FRAGMENTED, states)
