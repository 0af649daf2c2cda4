"""Mark the rules that read a table column which is constant within episodes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from logic_envs import Vocabulary
from logic_reward.data.tables.decisions import find_input_columns
from logic_reward.rules.tree import Node, Tree


def mark_constant_columns(tree: Tree, vocabulary: Vocabulary, columns: Collection[str]) -> Tree:
    """Return `tree` with each node listing those of the constant `columns` that its rule reads."""

    def mark_node(node: Node) -> Node:
        read = find_input_columns((literal.atom.name for literal in node.rule.literals), vocabulary)
        return replace(node, constant_columns=tuple(name for name in read if name in columns))

    return replace(tree, nodes=tuple(map(mark_node, tree)))
