"""Experts with random planted rules, and the criteria for recovering those rules."""

from collections.abc import Sequence

import gymnasium as gym
import numpy as np

import logic_envs
from logic_envs import Episode, Facts
from logic_envs.core.demonstrations import roll_out
from logic_reward.rules.evaluate import compute_activations, score_actions
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.rule import Literal, Rule, list_actions, list_atoms
from logic_reward.rules.tree import Node, Tree

NOISE = 0.1
WEIGHT_RANGE = (2, 5)
# A rule that fires for almost no legal action, or almost all, does not affect any choice.
MIN_ACTIVATION_RATE = 0.01


def collect_random_episodes(env: gym.Env, episodes: int, seed: int) -> list[Episode]:
    return logic_envs.demonstrate(env, episodes, noise=1.0, seed=seed)


def collect_states(env: gym.Env, episodes: Sequence[Episode]) -> Facts:
    return logic_envs.vocabulary(env).facts(
        np.concatenate([episode.obs[:-1] for episode in episodes])
    )


def sample_tree(env: gym.Env, seed: int) -> Tree:
    """Sample 2 to 4 rules whose activations differ on the states of a random policy."""
    rng, vocabulary = np.random.default_rng(seed), logic_envs.vocabulary(env)
    actions, atoms = list_actions(vocabulary), list_atoms(vocabulary)
    (action,) = (schema for schema in actions if schema.arguments)
    legal = ground_atoms(collect_states(env, collect_random_episodes(env, 50, seed)), atoms)
    rows = legal.pattern[legal.patterns.mask_action(action)[legal.pattern]]
    rules: dict[bytes, Rule] = {}
    for length in rng.integers(1, 4, size=rng.integers(2, 5)):
        while True:
            atom_indices = rng.choice(len(atoms), length, replace=False)
            rule = Rule(
                action, (Literal(atoms[index], rng.random() < 0.5) for index in atom_indices)
            )
            activations = compute_activations([rule], legal.patterns)[rows]
            if (
                MIN_ACTIVATION_RATE <= activations.mean() <= 1 - MIN_ACTIVATION_RATE
                and activations.tobytes() not in rules
            ):
                break
        rules[activations.tobytes()] = rule
    nodes = tuple(Node(rule, rng.uniform(*WEIGHT_RANGE)) for rule in rules.values())
    return Tree(nodes, tuple((schema.name, 0.0) for schema in actions))


def roll_out_tree(env: gym.Env, tree: Tree, episodes: int, seed: int) -> list[Episode]:
    """Roll out the tree's policy, taking a uniformly random legal action at rate `NOISE`."""
    rng, vocabulary = np.random.default_rng(seed), logic_envs.vocabulary(env)

    def select_actions(observations: np.ndarray) -> np.ndarray:
        scores = score_actions(tree, vocabulary.facts(observations))
        scores[(rng.random((len(scores), 1)) < NOISE) & np.isfinite(scores)] = 0
        return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)

    return roll_out(env, select_actions, episodes, seed)


def has_same_rules(first: Tree, second: Tree, states: Facts) -> bool:
    """Check that the rules match one to one, with equal activations on every legal action."""
    _, *activations = _compute_activations(first, second, states)
    first_values, second_values = (sorted(matrix.T.tolist()) for matrix in activations)
    return first_values == second_values


def is_equivalent(first: Tree, second: Tree, states: Facts) -> bool:
    """Check that each rule of either tree is a linear combination of the other's on `states`."""
    intercepts, first_values, second_values = _compute_activations(first, second, states)
    spans = (
        [intercepts, first_values],
        [intercepts, second_values],
        [intercepts, first_values, second_values],
    )
    return len({np.linalg.matrix_rank(np.hstack(columns)) for columns in spans}) == 1


def _compute_activations(first: Tree, second: Tree, states: Facts) -> tuple[np.ndarray, ...]:
    """Return the one-hot action schema and each tree's activations, per legal action pattern."""
    patterns = ground_atoms(states, list(dict.fromkeys([*first.atoms, *second.atoms]))).patterns
    schemas = np.eye(len(patterns.actions))[patterns.schema]
    return (
        schemas,
        compute_activations(first.rules, patterns),
        compute_activations(second.rules, patterns),
    )
