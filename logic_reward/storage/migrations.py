"""Upgrades of stored content from earlier format versions. Each preserves the predictions.

A migration edits the parsed JSON in place, from the version in its name to the next. The content
is validated afterwards, so a migration tolerates a missing key.

| Kind             | 0.1.0 | 0.2.0 and 0.3.0 |
|------------------|-------|-----------------|
| model            | 1     | 2               |
| recovered-reward | 1     | 2               |
| reward           | 1     | 1               |
| checkpoint       | 1     | 1               |
| diagnoses        |       | 1               |
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Node, Tree
from logic_reward.storage.archive import Content, Tensors


def migrate_model_v1(content: Content, tensors: Tensors) -> None:
    content.update(layout=None, assessment=None)


def migrate_model_v2(content: Content, tensors: Tensors) -> None:
    migrate_trees(content)
    for layout in _select_objects(content.get("layout")):
        layout.update(action_values=None, constant_columns=[])


def migrate_recovered_reward_v2(content: Content, tensors: Tensors) -> None:
    migrate_trees(content)
    content.update(rejected=None, placeholders={}, notes=[], fields=[])


def migrate_checkpoint_v1(content: Content, tensors: dict[str, np.ndarray]) -> None:
    """The generator had another architecture, so the run continues with the pretrained one."""
    migrate_trees(content)
    for name in [name for name in tensors if name.startswith("tree_generator")]:
        del tensors[name]


def migrate_diagnoses_v1(content: Content, tensors: Tensors) -> None:
    migrate_trees(content)
    content.update(min_patients=1, visit_order="time_then_id")
    if content.get("visits") and "in_visits" in tensors:
        content["mean_visit_size"] = float(tensors["in_visits"].sum()) / content["visits"]


def migrate_energy_state(state: Content) -> None:
    """Upgrade the JSON in a reward net's `state_dict`, which has no version number.

    Up to 0.3.0 it was a tree alone. It is also read from files that torch or SB3 saved.
    """
    if "options" not in state:
        migrate_trees(state)
        pins = {**state, "rules": []}
        state.update(is_fitted=bool(state["rules"]), pins=pins, bans=[], options={})


def migrate_energy_slopes(
    tree: Tree, atoms: Sequence[Atom], parameters: Mapping[str, np.ndarray]
) -> Tree:
    """Return `tree` with a rule for each slope: a weight per threshold, which 0.3.0 did not print.

    Args:
        tree: The energy's tree, whose weights `parameters` override.
        atoms: The energy's atoms.
        parameters: The `rule_weights` and `intercepts` in units of score, and the `[schemas,
            atoms]` slopes `steps`.
    """
    nodes = {
        node.rule: replace(node, weight=max(weight, 0.0))
        for node, weight in zip(tree, parameters["rule_weights"].tolist(), strict=False)
    }
    for action, slopes in zip(tree.actions, parameters["steps"].tolist(), strict=True):
        for atom, slope in zip(atoms, slopes, strict=True):
            if slope:
                rule = Rule(Atom(action), [Literal(atom)])
                node = nodes.get(rule, Node(rule, 0.0))
                nodes[rule] = replace(node, weight=node.weight + slope)
    intercepts = tuple(zip(tree.actions, parameters["intercepts"].tolist(), strict=True))
    return replace(tree, nodes=tuple(nodes.values()), intercepts=intercepts)


def migrate_trees(value: Any, tensors: Tensors | None = None) -> None:
    """Add the missing keys to every tree in `value`, at any depth."""
    for node in _select_objects(value):
        # The type matters, since a log's column names are keys too.
        if not isinstance(node.get("intercepts"), list):
            for child in node.values():
                migrate_trees(child)
            continue
        # Added in 0.2.0, without a new version for every kind.
        node.setdefault("from_log", False)
        node.setdefault("history", None)
        for rule in _select_objects(node.get("rules")):
            rule.setdefault("support", None)
            rule["constant_columns"] = []
            for support in _select_objects(rule["support"]):
                support["matched"] = None


def _select_objects(value: Any) -> Iterator[Content]:
    """Yield `value` if it is a JSON object, or the objects in it if it is an array."""
    items = value if isinstance(value, list) else [value]
    return (item for item in items if isinstance(item, dict))
