import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_reward.rules.evaluate import compute_activations, explain_actions, score_actions
from logic_reward.rules.patterns import Patterns, find_distinct_rows
from logic_reward.rules.rule import Rule, list_actions, list_atoms, list_literals
from logic_reward.rules.tree import Node, Tree, average_trees
from tests.logic_reward.examples import BUILD, GN1, UNSTACK, make_rule, parse_atom


def make_three_block_facts():
    """Return a state with block 3 on block 1. The goal is 1 on 2, and 3 on the table."""
    env = gym.make("LogicBlocksWorld-v0", size=3)
    observation, _ = env.reset(options={"start": [0, 0, 1], "goal": [2, 0, 0]})
    return logic_envs.vocabulary(env).facts(observation[None])


def test_score_is_intercept_plus_active_weights():
    expected = np.full(16, -np.inf)
    expected[[0, 2 * 4 + 3, 3 * 4 + 0, 3 * 4 + 2]] = 0.0, 0.5, 9.5, 0.5
    assert score_actions(GN1, make_three_block_facts())[0].tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("action", "text"),
    [
        (12, "move(3,0): move(X,Y), goal_on(X,Y), placed(Y)"),
        (14, "move(3,2): no rule fires"),
        (0, "wait: no rule fires"),
    ],
)
def test_explanation_is_active_rule_of_highest_weight(action, text):
    assert explain_actions(GN1, make_three_block_facts(), np.array([action])) == [text]


@pytest.mark.parametrize(
    "env_id", ["LogicBlocksWorld-v0", "LogicSorting-v0", "LogicShortestPath-v0"]
)
def test_scores_match_reference_loops(env_id):
    env, rng = gym.make(env_id, size=(3, 5)), np.random.default_rng(0)
    vocabulary = logic_envs.vocabulary(env)
    facts = vocabulary.facts(
        np.concatenate([e.obs for e in logic_envs.demonstrate(env, 6, noise=0.5)])
    )
    wait, move = list_actions(vocabulary)
    literals = list_literals(list_atoms(vocabulary))
    for _ in range(10):
        rules = [Rule(move, rng.choice(literals, 2)) for _ in range(3)]
        tree = Tree(tuple(map(Node, rules, (1.0, 2.0, 4.0))), ((wait.name, -1.0), (move.name, 0.0)))
        scores = score_actions(tree, facts)
        for state, action in zip(*facts.legal.nonzero(), strict=True):
            objects = (
                divmod(action, facts.object_count) if len(move.arguments) == 2 else (action - 1,)
            )
            expected = sum(
                node.weight
                for node in tree
                if all(
                    facts[literal.atom.name][(state, *(objects[v] for v in literal.atom.arguments))]
                    == literal.positive
                    for literal in node.rule.literals
                )
            )
            assert scores[state, action] == (expected if action else -1)


def test_only_hinge_energy_depends_on_literal_grouping():
    truths = np.indices((2,) * 4).reshape(4, -1).astype(np.float32)
    patterns = Patterns(
        (parse_atom("go"),), tuple(map(parse_atom, "abcd")), np.zeros(16, int), truths
    )
    first = [make_rule("go", *"ab"), make_rule("go", *"cd")]
    second = [make_rule("go", *"ac"), make_rule("go", *"bd")]

    def compute_energies(rules, hinge):
        return compute_activations(rules, patterns, hinge=hinge).sum(axis=1).tolist()

    assert compute_energies(first, hinge=False) == compute_energies(second, hinge=False)
    assert compute_energies(first, hinge=False)[0] == -6
    assert compute_energies(first, hinge=True) == [0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 2]
    assert compute_energies(first, hinge=True) != compute_energies(second, hinge=True)


def test_average_tree_has_average_energy():
    second = Tree((Node(UNSTACK, 7.0),), (("wait", 2.0), ("move", 0.5)))
    mixed = average_trees([GN1, second], [0.75, 0.25])
    assert {node.rule: node.weight for node in mixed} == {BUILD: 4.5, UNSTACK: 4.0}
    assert score_actions(mixed, make_three_block_facts())[0, [0, 12]].tolist() == [0.5, 9.0]


def test_distinct_rows_match_numpy_beyond_64_columns():
    rng = np.random.default_rng(0)
    table = rng.integers(2, size=(40, 150))[rng.integers(40, size=500)].astype(float)
    table[:, 70] = rng.integers(3, size=500) / 2
    inverse, first_indices = find_distinct_rows(table.T)
    assert len(first_indices) == len(np.unique(table, axis=0))
    assert np.array_equal(table[first_indices][inverse], table)
