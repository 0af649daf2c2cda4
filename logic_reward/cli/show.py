from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from logic_reward.cli.output import AsJson, print_json, print_result


def show(folder: Path, /, *, sizes: bool = False, as_json: AsJson = False) -> None:
    """Print a saved model's strategy rules, and its reward rules if it has any.

    Args:
        folder: The directory that `fit` saved the model in.
        sizes: Print instead the best tree of each size with its held-out loss, and each rule's
            precision, recall and stability. A star marks the row in use.
        as_json: Print the result as JSON.
    """
    from logic_reward.storage.errors import wrap_read_errors
    from logic_reward.storage.formats import MODEL_ARCHIVE

    # Not `load`, which would need the code of a custom vocabulary.
    content, _ = MODEL_ARCHIVE.read(folder)
    with wrap_read_errors(folder):
        value, text = _describe_sizes(content) if sizes else _describe_rules(content, folder)
    if not value:
        raise ValueError(f"The model in {folder} has no table of sizes.")
    if as_json:
        print_json(value)
    else:
        print_result(text)


def _describe_rules(content: Mapping[str, Any], directory: Path) -> tuple[Any, str]:
    from logic_reward.api.model.loading import (
        load,
        parse_assessment,
        parse_layout,
        parse_strategies,
    )
    from logic_reward.api.model.planning import PLANNING_KEY
    from logic_reward.api.model.table import format_table_summary
    from logic_reward.rules.returns import RETURNS_KEY, add_return_comments
    from logic_reward.rules.text.formatting import format_strategies

    if PLANNING_KEY in content["about"]:
        rules: Any = load(directory).rules
        return rules.to_json(), str(rules)
    strategies = content["strategies"]
    value, layout = dict(strategies[0]["tree"]), parse_layout(content)
    if layout is None:
        text = format_strategies(parse_strategies(content))
    else:
        text = format_table_summary(parse_strategies(content), parse_assessment(content), layout)
        value |= {"assessment": content["assessment"], "left_out": layout.left_out}
    if len(strategies) > 1:
        value["strategies"] = strategies
    reward_value, reward_text = _describe_reward(content["reward_rules"], directory)
    if reward_text:
        text = f"Strategy rules: what the expert does\n{text}\n\n{reward_text}"
    if RETURNS_KEY in content["about"]:
        value[RETURNS_KEY] = content["about"][RETURNS_KEY]
    return value | reward_value, add_return_comments(text, content["about"])


def _describe_reward(model_tree: Any, directory: Path) -> tuple[dict[str, Any], str]:
    """Prefer the recovered reward in `directory`, since only it records the evidence."""
    from logic_reward.reward.archive import deserialize_rules, read_recovered_reward
    from logic_reward.rules.reward_rules import RewardRules, format_reward
    from logic_reward.storage.trees import deserialize_tree

    content = read_recovered_reward(directory, bool(model_tree))
    rules = deserialize_rules(content)
    if rules is not None and rules.rejected:
        value: dict[str, Any] = {"reward_rules_rejected": True}
    elif not model_tree:
        return {}, ""
    else:
        value = {"reward_rules": model_tree}
        if rules is None or rules.tree.nodes != deserialize_tree(model_tree).nodes:
            return value, str(RewardRules(deserialize_tree(model_tree)))
    notes = content["notes"]
    return {**value, "reward_notes": notes}, format_reward(rules, bool(content["estimate"]), notes)


def _describe_sizes(content: Mapping[str, Any]) -> tuple[Any, str]:
    from logic_reward.api.model.loading import parse_size_tables
    from logic_reward.rules.text.formatting import format_strategies

    priors = (strategy["prior"] for strategy in content["strategies"])
    tables = list(zip(priors, parse_size_tables(content), strict=False))
    return content["size_tables"], format_strategies(tables)
