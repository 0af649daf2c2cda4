"""Group a tree's rules under headings, for printing and drawing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from logic_reward.rules.distributions import OutputDistribution
from logic_reward.rules.node import Node
from logic_reward.rules.predicates.history import STAGES, History
from logic_reward.rules.rule import Atom


class TreeView(Protocol):
    """The members of `Tree` that formatting reads. `Tree` imports the formatter for its `repr`."""

    @property
    def nodes(self) -> tuple[Node, ...]: ...
    @property
    def intercepts(self) -> tuple[tuple[str, float], ...]: ...
    @property
    def actions(self) -> list[str]: ...
    @property
    def atoms(self) -> tuple[Atom, ...]: ...
    @property
    def distribution(self) -> OutputDistribution: ...
    @property
    def goal(self) -> str | None: ...
    @property
    def definitions(self) -> tuple[str, ...]: ...
    @property
    def from_log(self) -> bool: ...
    @property
    def history(self) -> History | None: ...


@dataclass(frozen=True)
class Heading:
    """A goal or an action. For an action in a log, `stage` may be one of `STAGES`."""

    name: str
    stage: str | None = None


@dataclass(frozen=True)
class Branch:
    content: Heading | Node
    children: tuple[Branch, ...]


def build_outline(tree: TreeView) -> tuple[Branch, ...]:
    """Group the rules under the goal or else their actions. A log's are grouped under both."""
    if tree.goal and not tree.from_log:
        return _wrap_in_goal(tree.goal, _build_branches(tree, list_children(tree, None)))
    groups: dict[Heading, list[int]] = {}
    for index in list_children(tree, None):
        groups.setdefault(_get_heading(tree, tree.nodes[index]), []).append(index)
    headings = sorted(
        groups, key=lambda heading: STAGES.index(heading.stage) if heading.stage else 0
    )
    branches = tuple(
        Branch(heading, _build_branches(tree, groups[heading])) for heading in headings
    )
    return _wrap_in_goal(tree.goal, branches) if tree.goal else branches


def list_children(tree: TreeView, parent: int | None) -> list[int]:
    return [index for index, node in enumerate(tree.nodes) if node.parent == parent]


def _wrap_in_goal(goal: str, branches: tuple[Branch, ...]) -> tuple[Branch, ...]:
    return (Branch(Heading(goal), branches),) if branches else ()


def _get_heading(tree: TreeView, node: Node) -> Heading:
    stage = tree.history.get_stage(node.rule, tree.actions) if tree.history else None
    return Heading(node.rule.action.name, stage)


def _build_branches(tree: TreeView, indices: list[int]) -> tuple[Branch, ...]:
    return tuple(
        Branch(tree.nodes[index], _build_branches(tree, list_children(tree, index)))
        for index in indices
    )
