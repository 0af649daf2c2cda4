"""Weighted rules, arranged in a tree by backward chaining from a goal."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from logic_reward.rules.display import build_rule_frame, format_tree_html
from logic_reward.rules.distributions import Categorical, OutputDistribution
from logic_reward.rules.node import Effect, Head, MatchedComparison, Node, Support
from logic_reward.rules.predicates.history import History
from logic_reward.rules.rule import Atom, Rule
from logic_reward.rules.text.formatting import format_tree

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Effect", "Head", "MatchedComparison", "Node", "Support", "Tree", "average_trees"]


@dataclass(frozen=True, repr=False)
class Tree:
    """Scores an action by its schema's intercept plus the weights of the rules that fire.

    The score is minus the energy of Eq. 7. `len` counts the rules, and `str` draws the tree.
    """

    nodes: tuple[Node, ...]
    """The nodes in pre-order."""
    intercepts: tuple[tuple[str, float], ...]
    """An (action name, intercept) pair for each schema, in vocabulary order."""
    goal: str | None = None
    """The name of the root predicate, or None."""
    noise: float = 0.0
    """The share of uniformly random choices, under a categorical distribution."""
    hinge: bool = True
    """Whether rules are conjunctions. False gives Eq. 7 as printed, which is linear in literals."""
    definitions: tuple[str, ...] = ()
    """The printed definition of each invented or user-defined predicate that the tree uses."""
    from_log: bool = False
    """Whether the tree was fitted on a log, in which case its effects are only associations."""
    history: History | None = None
    """For a log, the action history that rules may read, or None."""
    distribution: OutputDistribution = Categorical()  # noqa: RUF009
    """Maps the scores of the schemas to a distribution over actions."""

    def __len__(self) -> int:
        return len(self.nodes)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __repr__(self) -> str:
        return format_tree(self)

    @property
    def rules(self) -> tuple[Rule, ...]:
        """Each node's rule, without its weight."""
        return tuple(node.rule for node in self.nodes)

    @property
    def actions(self) -> list[str]:
        """The names of the action schemas."""
        return [name for name, _ in self.intercepts]

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """The atoms that the rules read."""
        return tuple(
            dict.fromkeys(literal.atom for rule in self.rules for literal in rule.literals)
        )

    def split_nodes(self) -> Tree:
        """Return a flat tree with the same scores, in which each node has one action."""
        nodes = (
            Node(Rule(replace(node.rule.action, name=name), node.rule.literals), weight)
            for node in self
            for name, weight in node.weights.items()
        )
        return replace(self, nodes=tuple(nodes))

    @property
    def predicates(self) -> set[str]:
        """The names of the predicates in the tree's literals and heads, and of a log's goal."""
        heads = {node.effect.head.predicate for node in self if node.effect}
        heads |= {self.goal} if self.goal and self.from_log else set()
        return heads | {atom.name for atom in self.atoms}

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each node, with its rule, weights and statistics."""
        return build_rule_frame(self)

    def _repr_html_(self) -> str:
        return format_tree_html(self)


def average_trees(trees: Sequence[Tree], shares: Sequence[float]) -> Tree:
    """Return a flat tree whose energy is the mean of the trees' weighted by `shares` (Eq. 8)."""
    weights: dict[Rule, float] = defaultdict(float)
    intercepts: dict[str, float] = defaultdict(float)
    for tree, share in zip(trees, shares, strict=True):
        for node in tree.split_nodes():
            weights[node.rule] += share * node.weight
        for action, intercept in tree.intercepts:
            intercepts[action] += share * intercept
    return Tree(
        tuple(Node(rule, weight) for rule, weight in weights.items()),
        tuple(intercepts.items()),
        goal=trees[0].goal,
        noise=sum(share * tree.noise for tree, share in zip(trees, shares, strict=True)),
        hinge=trees[0].hinge,
        distribution=trees[0].distribution,
    )
