from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import DummyVecEnv

from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.data.trajectories.rollouts import collect_rollouts
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.rule import Atom, Literal, Rule, list_atoms
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.selection.rollout import select_by_rollout
from logic_reward.selection.rollout_evaluator import RolloutEvaluator
from logic_reward.selection.state_distribution import StateDistribution


class BoundedWalkEnv(gym.Env):
    """Runs a 20-step walk that terminates if |position| > 1.3. Every reward is NaN."""

    observation_space, action_space = gym.spaces.Box(-9, 9, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.position = 0, self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.position, {}

    def step(self, action):
        self.steps, self.position = self.steps + 1, self.position + (1 if action else -1)
        return self.position, np.nan, bool(abs(self.position[0]) > 1.3), self.steps == 20, {}


def move_to_origin(positions):
    return (positions[:, 0] <= 0).astype(int)


DATASET = prepare_inputs(
    BoundedWalkEnv(), collect_rollouts(BoundedWalkEnv(), move_to_origin, 960, 0)
).decisions


def make_threshold_tree(threshold):
    atoms = [
        atom for atom in list_atoms(DATASET.vocabulary) if float(atom.name.split()[-1]) >= threshold
    ]
    move_left = Rule(Atom("action_0", ()), [Literal(atoms[0])])
    return Tree((Node(move_left, 4.0),), (("action_0", -1.0), ("action_1", 1.0)))


def count_failures(tree):
    def select_actions(positions):
        return score_actions(tree, DATASET.vocabulary.facts(positions)).argmax(axis=1)

    return sum(
        trajectory.terminated
        for trajectory in collect_rollouts(BoundedWalkEnv(), select_actions, 640, 99)
    )


def refine_tree(tree, env=None, **constraints):
    evaluator = CandidateEvaluator(DATASET, ChoiceLikelihood(), Constraints(**constraints))
    rollouts = RolloutEvaluator(env or BoundedWalkEnv(), DATASET, 0)
    (fitted,) = evaluator.fit([tree.rules])
    return select_by_rollout(evaluator, fitted, rollouts, np.random.default_rng(0))


@pytest.mark.parametrize("env_count", [None, 5])
def test_refinement_removes_failures(env_count):
    tree = make_threshold_tree(0.5)
    assert count_failures(tree) > 5
    assert (
        count_failures(refine_tree(tree, env_count and DummyVecEnv([BoundedWalkEnv] * env_count)))
        == 0
    )


def test_tree_within_state_distribution_is_unchanged():
    tree = make_threshold_tree(0)
    assert refine_tree(tree).rules == tree.rules


def test_refinement_keeps_pinned_rule():
    tree = make_threshold_tree(0.5)
    assert refine_tree(tree, pins=tree.rules, max_rules=1).rules == tree.rules
    assert set(refine_tree(tree, pins=tree.rules).rules) > set(tree.rules)


@pytest.mark.parametrize("env_count", [3, 32])
def test_successive_halving_selects_only_stable_tree(env_count):
    trees = (
        [make_threshold_tree(0.6)] * 5 + [make_threshold_tree(0)] + [make_threshold_tree(0.8)] * 4
    )
    assert (
        RolloutEvaluator(
            DummyVecEnv([BoundedWalkEnv] * env_count), DATASET, 0
        ).run_successive_halving(trees)
        is trees[5]
    )


def make_trajectory(length, terminated=True):
    positions = np.linspace(-1, 1, length + 1, dtype=np.float32)[:, None]
    return Trajectory(positions, np.zeros(length, dtype=int), terminated)


@pytest.mark.parametrize(
    ("demos", "typical_lengths", "divergent_lengths"),
    [
        ([make_trajectory(40, terminated=False)], [40, 200], [39]),
        ([make_trajectory(40), make_trajectory(40), make_trajectory(30)], [40, 200], [30, 39]),
        ([make_trajectory(40)], [33, 49], [31, 51]),
        ([make_trajectory(20), make_trajectory(30), make_trajectory(40)], [17, 49], [15, 51]),
        ([make_trajectory(4), *[make_trajectory(2, terminated=False)] * 9], [1, 200], []),
    ],
    ids=["truncated", "time limit as termination", "one episode", "varied", "fragments"],
)
def test_atypical_episode_length_is_divergent(demos, typical_lengths, divergent_lengths):
    distribution = StateDistribution(prepare_inputs(BoundedWalkEnv(), demos).decisions)
    assert [
        length
        for length in typical_lengths + divergent_lengths
        if distribution.is_divergent(make_trajectory(length))
    ] == divergent_lengths


def test_distance_is_relative_to_demonstrated_range():
    distribution = StateDistribution(
        prepare_inputs(BoundedWalkEnv(), [make_trajectory(40)] * 2).decisions
    )
    inside, shifted, divergent = (
        replace(make_trajectory(40), observations=make_trajectory(40).observations * scale)
        for scale in (1, 2, 4)
    )
    assert [
        distribution.contains_episodes([trajectory]) for trajectory in (inside, shifted, divergent)
    ] == [True, False, False]
    assert [
        distribution.is_divergent(trajectory) for trajectory in (inside, shifted, divergent)
    ] == [False, False, True]
    assert distribution.compute_distance(shifted) == pytest.approx(2.025 / 1.95)
