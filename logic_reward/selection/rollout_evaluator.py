"""Run trees in the simulator, and compare their episodes with the expert's. No reward is read.

Held-out episodes stay in the expert's states and at the training size, so their likelihood cannot
show what a tree does elsewhere.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from logic_reward.data.action_spaces import decode_actions
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.envs import AnyEnv, vectorize_env
from logic_reward.data.signature import find_suite_env
from logic_reward.data.spaces import restore_batch
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.data.trajectories.rollouts import Actor, can_step, collect_first_episodes
from logic_reward.data.vec_env import LogicVecEnv
from logic_reward.rules.evaluate import compute_activations
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.predicates.columns import DERIVED_NAME
from logic_reward.rules.predicates.definitions import get_expression
from logic_reward.rules.tree import Tree
from logic_reward.selection.config import ROLLOUT_CONFIG
from logic_reward.selection.halving import run_successive_halving
from logic_reward.selection.state_distribution import FAILURE_COST, StateDistribution

Labeller = Callable[[np.ndarray], np.ndarray]
"""Returns the expert's action for each observation of an episode that another policy played."""

_REDUCTION_FACTOR = 4
_MIN_HORIZON, _MAX_HORIZON = 500, 1000
_MIN_TEST_SIZE, _MAX_TEST_SIZE = 20, 40


class RolloutEvaluator:
    """Scores trees by goal success, and by distance from the demonstrated state distribution.

    The first applies if the expert nearly always reaches a goal, and the second if the vocabulary
    has thresholds or is derived. If neither does, every tree is acceptable and the env is not run.
    """

    def __init__(self, env: AnyEnv, demonstrations: DecisionDataset, seed: int) -> None:
        self._env, self._demonstrations, self._seed = env, demonstrations, seed
        self._vocabulary = demonstrations.vocabulary
        self._states = StateDistribution(demonstrations)
        has_features = bool(self._states.columns) or self._vocabulary.name == DERIVED_NAME
        self.checks_states = has_features and can_step(env)
        self.checks_goal = demonstrations.is_goal_directed and can_step(env)
        self.labeller: Labeller | None = None
        """If it is set, the expert is queried in the episodes that fail."""
        self._horizon = int(np.clip(2 * self._states.max_length, _MIN_HORIZON, _MAX_HORIZON))
        if self.checks_states and not self.checks_goal:
            # An episode that is already too long has failed.
            self._horizon = int(min(self._horizon, self._states.length_bounds[1] + 1))
        self._episodes: dict[Tree, list[Trajectory]] = {}
        self._rng = np.random.default_rng(seed)
        self.has_stepped_env = False
        """Set when `env` itself has been stepped, so that its owner resets it."""
        self.has_repaired_tree = False
        """Set when the selected tree was also fitted to labels of its own episodes' states."""

    @cached_property
    def can_label(self) -> bool:
        """Whether the expert can be queried, or episodes can be expected to reach its states."""
        if not self._demonstrations.distribution.is_single_choice:
            return False
        batches = self._demonstrations.batches
        states = {row.tobytes() for batch in batches for row in batch.facts.observations}
        return self.labeller is not None or len(states) < len(self._demonstrations)

    def is_acceptable(self, tree: Tree) -> bool:
        if self.checks_states and not self._states.contains_episodes(self._run_tree(tree)):
            return False
        return self._is_successful(tree)

    def has_failures(self, tree: Tree) -> bool:
        """Return whether the tree diverges or misses the goal, and does not merely drift."""
        return self.compute_divergence_rate(tree) > 0 or not self._is_successful(tree)

    def compute_divergence_rate(self, tree: Tree) -> float:
        if not self.checks_states:
            return 0.0
        return float(np.mean([self._states.is_divergent(e) for e in self._run_tree(tree)]))

    def compute_cost(self, tree: Tree) -> float:
        """Return the mean cost of its episodes. All trees start from the same states."""
        return float(self._compute_episode_costs(self._run_tree(tree)).mean())

    def compute_success_rate(self, tree: Tree) -> float:
        return float(self._find_successes(self._run_tree(tree)).mean())

    def run_successive_halving(self, trees: Sequence[Tree]) -> Tree:
        """Return the tree of lowest cost. Ties go to the earlier tree."""

        def compute_costs(remaining: Sequence[Tree]) -> np.ndarray:
            repeat_count = max(1, ROLLOUT_CONFIG.episode_count // len(remaining))
            entries = [tree for tree in remaining for _ in range(repeat_count)]
            episodes = self._run_episodes(entries, int(self._rng.integers(2**30)))
            return self._compute_episode_costs(episodes).reshape(-1, repeat_count)

        return run_successive_halving(trees, compute_costs, _REDUCTION_FACTOR)

    def sample_failures(self, tree: Tree) -> tuple[int, list[Trajectory]]:
        """Return a new seed, and those of its episodes that diverge."""
        seed = int(self._rng.integers(2**30))
        episodes = self._run_episodes([tree] * self._labelling_episode_count, seed)
        return seed, list(filter(self._states.is_divergent, episodes))

    def run_noisy_episodes(self, tree: Tree, seed: int) -> list[Trajectory]:
        """Return episodes from the initial states of `seed`, with a share of random actions."""
        trees = [tree] * self._labelling_episode_count
        return self._run_episodes(trees, seed, ROLLOUT_CONFIG.exploration_rate)

    def _is_successful(self, tree: Tree) -> bool:
        expected = self._demonstrations.success_rate
        return not self.checks_goal or self.compute_success_rate(tree) >= expected

    def _compute_episode_costs(self, episodes: Sequence[Trajectory]) -> np.ndarray:
        costs = np.zeros(len(episodes))
        if self.checks_states:
            costs += [self._states.compute_distance(episode) for episode in episodes]
        if self.checks_goal:
            costs += FAILURE_COST * ~self._find_successes(episodes)
        return costs

    def _find_successes(self, episodes: Sequence[Trajectory]) -> np.ndarray:
        facts = self._vocabulary.facts(np.concatenate([e.observations for e in episodes]))
        starts = np.cumsum([0, *(len(episode.observations) for episode in episodes[:-1])])
        return np.logical_or.reduceat(facts[str(self._vocabulary.goal)], starts)

    def _run_tree(self, tree: Tree) -> list[Trajectory]:
        if tree not in self._episodes:
            self._episodes[tree] = self._run_episodes(
                [tree] * ROLLOUT_CONFIG.episode_count, self._seed
            )
        return self._episodes[tree]

    def _run_episodes(self, trees: Sequence[Tree], seed: int, noise: float = 0) -> list[Trajectory]:
        """Run one episode of each tree, as many at once as the `VecEnv` has envs."""
        env_count, episodes = self._venv.num_envs, []
        for first in range(0, len(trees), env_count):
            rows = range(first, first + env_count)
            act = self._make_actor([trees[row % len(trees)] for row in rows], noise)
            episodes += collect_first_episodes(self._venv, act, self._horizon, seed + first)
        self.has_stepped_env |= self._venv is self._env
        return episodes[: len(trees)]

    def _make_actor(self, trees: Sequence[Tree], noise: float) -> Actor:
        """Each row follows its own tree. Rules that the trees share are evaluated once."""
        rules = list(dict.fromkeys(rule for tree in trees for rule in tree.rules))
        atoms = list(dict.fromkeys(atom for tree in trees for atom in tree.atoms))
        intercepts = np.array([[value for _, value in tree.intercepts] for tree in trees])
        weights = np.zeros((len(trees), len(rules)))
        for row, tree in zip(weights, trees, strict=True):
            row[[rules.index(rule) for rule in tree.rules]] = [node.weight for node in tree]

        def select_actions(observations: Any) -> np.ndarray:
            states = restore_batch(self._venv.observation_space, observations)
            legal = ground_atoms(self._vocabulary.facts(states), atoms)
            activations = compute_activations(rules, legal.patterns, hinge=trees[0].hinge)
            tree_scores = intercepts[:, legal.patterns.schema] + weights @ activations.T
            values = tree_scores[legal.state, legal.pattern]
            if noise:
                is_random = self._rng.random(len(trees)) < noise
                values = np.where(is_random[legal.state], self._rng.random(len(values)), values)
            scores = np.full(legal.shape, -np.inf)
            scores[legal.state, legal.action] = values
            distribution = self._demonstrations.distribution
            return decode_actions(self._venv.action_space, distribution, distribution.mode(scores))

        return select_actions

    @property
    def _labelling_episode_count(self) -> int:
        return math.ceil(ROLLOUT_CONFIG.labelling_steps / self._horizon)

    @cached_property
    def _venv(self) -> VecEnv:
        return vectorize_env(self._make_larger_env() or self._env, ROLLOUT_CONFIG.episode_count)

    def _make_larger_env(self) -> VecEnv | None:
        """Return the task at twice the size, if the expert never failed and the env has sizes."""
        env = find_suite_env(self._env)
        if env is None or self._demonstrations.success_rate < 1:
            return None
        # A predicate that the user wrote may assume the training size.
        modules = {predicate.label.__module__ for predicate in env.task.vocabulary.offered}
        if not all(
            get_expression(predicate) or getattr(predicate.label, "__module__", None) in modules
            for predicate in self._vocabulary.predicates.values()
        ):
            return None
        size = int(np.clip(2 * env.setup.capacity, _MIN_TEST_SIZE, _MAX_TEST_SIZE))
        if not env.setup.capacity < size <= env.task.size_limits[1]:
            return None
        settings: dict[str, Any] = env.settings | {"size": size, "fixed_horizon": False}
        return LogicVecEnv(type(env)(**settings), ROLLOUT_CONFIG.episode_count)
