"""Measure a tree by the numbers that a reader has to take in."""

from logic_envs import Vocabulary
from logic_reward.rules.predicates.columns import ColumnTest
from logic_reward.rules.predicates.conditions import Condition, iter_dependencies
from logic_reward.rules.predicates.linear import Linear
from logic_reward.rules.tree import Tree


def count_numbers(tree: Tree, vocabulary: Vocabulary) -> int:
    """Return how many weights, non-zero intercepts, coefficients, thresholds and bounds it prints.

    A condition counts in each rule that prints it, and a definition counts once.
    """
    names = [literal.atom.name for rule in tree.rules for literal in rule.literals]
    labels: list[object] = [vocabulary.predicates[name].label for name in names]
    dependencies = {needed for name in names for needed in iter_dependencies(name, vocabulary)}
    for name in dependencies:
        if isinstance(definition := vocabulary.predicates[name].label, Condition):
            labels += definition.iter_leaves()
    intercept_count = sum(value != 0 for _, value in tree.intercepts)
    return int(len(tree.split_nodes()) + intercept_count + sum(map(_count_label_numbers, labels)))


def _count_label_numbers(label: object) -> int:
    if isinstance(label, Linear):
        return label.count_numbers()
    return isinstance(label, ColumnTest) and not isinstance(label.value, str | None)
