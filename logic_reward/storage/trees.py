"""Convert rule trees, and tables of the trees of each size, to and from JSON."""

from __future__ import annotations

import math
from dataclasses import asdict
from typing import Any, cast

import numpy as np

from logic_envs.core.options import check_count
from logic_reward.rules.distributions import Bernoulli, Categorical, Gaussian, OutputDistribution
from logic_reward.rules.limits import MAX_CONDITIONS, MAX_NESTING_DEPTH, MAX_TREE_RULES
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.sizes import Evidence, SizeRow, SizeTable
from logic_reward.rules.tree import Node, Tree
from logic_reward.storage.errors import InvalidContentError
from logic_reward.storage.schema import (
    AtomSchema,
    BernoulliSchema,
    CategoricalSchema,
    DistributionSchema,
    GaussianSchema,
    RuleSchema,
    TreeSchema,
    convert_json,
)


def serialize_tree(tree: Tree) -> dict[str, Any]:
    """Return `tree` in the form of `TreeSchema`."""
    content = {
        "goal": tree.goal,
        "rules": [_serialize_node(node) for node in tree],
        "intercepts": [list(pair) for pair in tree.intercepts],
        "noise": tree.noise,
        "hinge": tree.hinge,
        "definitions": list(tree.definitions),
        "from_log": tree.from_log,
        "history": tree.history and asdict(tree.history),
    }
    if tree.distribution != Categorical():
        content["distribution"] = _serialize_distribution(tree.distribution)
    return content


def deserialize_tree(value: dict[str, Any]) -> Tree:
    """Return the tree that `value` describes, after checking its schema and its size."""
    stored = convert_json(value, TreeSchema)
    _check_structure(stored["rules"])
    other_actions = {name for rule in stored["rules"] for name, _ in rule.get("other_weights", ())}
    if unknown := sorted(other_actions - dict(stored["intercepts"]).keys()):
        raise InvalidContentError(f"a rule has a weight for the unknown action {unknown[0]!r}")
    fields: dict[str, Any] = dict(stored)
    output_count = len(stored["intercepts"])
    fields["distribution"] = _deserialize_distribution(stored.get("distribution"), output_count)
    return Tree(tuple(map(_deserialize_node, fields.pop("rules"))), **fields)


def serialize_size_table(table: SizeTable) -> dict[str, Any]:
    rows = [
        {
            "size": len(row.tree),
            "held_out_loss": row.held_out_loss,
            "evidence": [asdict(evidence) for evidence in row.evidence],
            "tree": serialize_tree(row.tree),
        }
        for row in table
    ]
    return {"chosen": table.chosen, "rows": rows}


def deserialize_size_table(value: dict[str, Any]) -> SizeTable:
    rows = tuple(
        SizeRow(
            deserialize_tree(row["tree"]),
            row["held_out_loss"],
            convert_json(row["evidence"], tuple[Evidence, ...]),
        )
        for row in value["rows"]
    )
    return SizeTable(rows, value["chosen"])


def _serialize_distribution(distribution: OutputDistribution) -> dict[str, Any]:
    """Return `distribution` in the form of `DistributionSchema`."""
    fields = {
        name: np.array(value).tolist() for name, value in asdict(cast(Any, distribution)).items()
    }
    if isinstance(distribution, Gaussian):
        fields = {name: [x if math.isfinite(x) else None for x in fields[name]] for name in fields}
    return {"kind": type(distribution).__name__.lower(), **fields}


def _deserialize_distribution(
    stored: DistributionSchema | None, output_count: int
) -> OutputDistribution:
    """Return the distribution that `stored` describes, which must have `output_count` outputs."""
    distribution: OutputDistribution = Categorical()
    is_valid = True
    if isinstance(stored, CategoricalSchema):
        distribution = Categorical(stored.sizes, stored.starts)
        sizes = stored.sizes or (output_count,)
        is_valid = sum(sizes) == output_count and len(stored.starts) in (0, len(sizes))
    elif isinstance(stored, BernoulliSchema):
        distribution, is_valid = Bernoulli(stored.size), stored.size == output_count
    elif isinstance(stored, GaussianSchema):
        low = tuple(-math.inf if bound is None else bound for bound in stored.low)
        high = tuple(math.inf if bound is None else bound for bound in stored.high)
        distribution = Gaussian(low, high, stored.std)
        is_valid = len(low) == len(high) == len(stored.std) == output_count
    if not is_valid:
        raise InvalidContentError(f"the distribution does not have {output_count} outputs")
    return distribution


def _check_structure(rules: list[RuleSchema]) -> None:
    check_count("rules in a tree", len(rules), MAX_TREE_RULES)
    depths: dict[int | None, int] = {None: 0}
    for index, rule in enumerate(rules):
        if (parent := rule["parent"]) not in depths:
            raise InvalidContentError(f"the parent of rule {index} must precede it, got {parent}")
        depths[index] = depths[parent] + 1
        check_count("levels of rules", depths[index], MAX_NESTING_DEPTH)
        check_count("conditions in a rule", len(rule["literals"]), MAX_CONDITIONS)


def _serialize_node(node: Node) -> dict[str, Any]:
    return {
        "action": _serialize_atom(node.rule.action),
        "literals": [
            {**_serialize_atom(literal.atom), "positive": literal.positive}
            for literal in node.rule.literals
        ],
        "weight": node.weight,
        "share": node.share,
        "effect": node.effect and asdict(node.effect),
        "parent": node.parent,
        "support": node.support and asdict(node.support),
        "constant_columns": list(node.constant_columns),
        **({"other_weights": [*map(list, node.other_weights)]} if node.other_weights else {}),
    }


def _deserialize_node(stored: RuleSchema) -> Node:
    fields: dict[str, Any] = dict(stored)
    literals = (Literal(_deserialize_atom(x), x["positive"]) for x in fields.pop("literals"))
    return Node(Rule(_deserialize_atom(fields.pop("action")), literals), **fields)


def _serialize_atom(atom: Atom) -> dict[str, Any]:
    optional = {"numeric": atom.numeric, "negation": atom.negation}
    present = {key: value for key, value in optional.items() if value}
    return {"name": atom.name, "arguments": list(atom.arguments), **present}


def _deserialize_atom(stored: AtomSchema) -> Atom:
    numeric, negation = stored.get("numeric", False), stored.get("negation")
    return Atom(stored["name"], stored["arguments"], numeric, negation)
