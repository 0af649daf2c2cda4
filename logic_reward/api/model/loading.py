"""Read a saved model."""

from collections.abc import Mapping
from typing import Any

from logic_envs import Vocabulary
from logic_reward.api.model.base import Model
from logic_reward.api.model.planning import PLANNING_KEY, PlanningModel
from logic_reward.data.tables.layout import Layout
from logic_reward.reward.archive import read_recovered_reward
from logic_reward.rules.assessment import Assessment
from logic_reward.rules.sizes import SizeTable
from logic_reward.rules.tree import Tree
from logic_reward.storage.archive import AnyPath, select_prefix
from logic_reward.storage.errors import wrap_read_errors
from logic_reward.storage.formats import MODEL_ARCHIVE
from logic_reward.storage.schema import convert_json
from logic_reward.storage.trees import deserialize_size_table, deserialize_tree
from logic_reward.storage.vocabularies import deserialize_vocabulary


def load(folder: AnyPath, predicates: Vocabulary | None = None) -> Model:
    """Load a saved model. The files contain no code, and none is executed.

    Args:
        folder: The directory that `save` wrote.
        predicates: The custom vocabulary that it was fitted with, if any.
    """
    content, tensors = MODEL_ARCHIVE.read(folder)
    reward_rules = content["reward_rules"]
    # Releases up to 0.3.0 stored reward rules in the model even if the data rejected them.
    if reward_rules and read_recovered_reward(folder, has_model_rules=True)["rejected"]:
        reward_rules = None
    with wrap_read_errors(folder):
        vocabulary, probes = deserialize_vocabulary(
            content["vocabulary"], select_prefix("probes", tensors), predicates
        )
        model = (PlanningModel if PLANNING_KEY in content["about"] else Model)(
            vocabulary=vocabulary,
            strategies=parse_strategies(content),
            spaces=content["spaces"],
            reward_rules=reward_rules and deserialize_tree(reward_rules),
            policy_weights=select_prefix("policy", tensors),
            probes=probes,
            about=content["about"],
            size_tables=parse_size_tables(content),
            layout=parse_layout(content),
            assessment=parse_assessment(content),
        )
        # A planning model parses its rules on first use, which must fail here if at all.
        len(model.rules)
        return model


def parse_strategies(content: Mapping[str, Any]) -> tuple[tuple[float, Tree], ...]:
    """Return the priors and trees in a saved model's `content`, which need no vocabulary."""
    return tuple(
        (strategy["prior"], deserialize_tree(strategy["tree"]))
        for strategy in content["strategies"]
    )


def parse_size_tables(content: Mapping[str, Any]) -> tuple[SizeTable, ...]:
    return tuple(map(deserialize_size_table, content["size_tables"]))


def parse_layout(content: Mapping[str, Any]) -> Layout | None:
    """Return the layout in `content`, or None for an env's model."""
    return convert_json(value, Layout) if (value := content["layout"]) else None


def parse_assessment(content: Mapping[str, Any]) -> Assessment | None:
    return convert_json(value, Assessment) if (value := content["assessment"]) else None
