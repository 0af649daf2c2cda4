"""The parts of a stored recovered reward that can be read without torch."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from logic_reward.rules.reward_rules import UNBOUNDED, Interval, RewardRules
from logic_reward.storage.archive import AnyPath
from logic_reward.storage.formats import RECOVERED_REWARD_ARCHIVE
from logic_reward.storage.trees import deserialize_tree, serialize_tree


def serialize_rules(rules: RewardRules | None) -> dict[str, Any]:
    """Return the archive's keys for `rules`. JSON has no infinity, so such a bound becomes null."""
    if rules is None:
        return {"rules": None, "intervals": [], "rejected": False}
    return {
        "rules": serialize_tree(rules.tree),
        "intervals": list(map(serialize_interval, rules.intervals)),
        "rejected": rules.rejected,
        "is_optimal_expert": rules.is_optimal_expert,
    }


def serialize_interval(interval: Interval) -> list[float | None] | None:
    if interval == UNBOUNDED:
        return None
    return [bound if math.isfinite(bound) else None for bound in interval]


def deserialize_rules(content: Mapping[str, Any]) -> RewardRules | None:
    """Invert `serialize_rules`."""
    if content["rules"] is None:
        return None
    return RewardRules(
        deserialize_tree(content["rules"]),
        tuple(_deserialize_interval(*bounds or (None, None)) for bounds in content["intervals"]),
        tuple(content["placeholders"]),
        bool(content["rejected"]),
        bool(content.get("is_optimal_expert")),
    )


def _deserialize_interval(low: float | None, high: float | None) -> Interval:
    return -math.inf if low is None else low, math.inf if high is None else high


def read_recovered_reward(directory: AnyPath, has_model_rules: bool) -> dict[str, Any]:
    """Return the content of the recovered reward in a model's directory, which may have none."""
    if not RECOVERED_REWARD_ARCHIVE.exists(directory):
        return {"rules": None, "rejected": False}
    content, _ = RECOVERED_REWARD_ARCHIVE.read(directory)
    if content["rejected"] is None:
        # A migrated file did not record a rejection, but kept the estimate after one.
        content["rejected"] = bool(content["rules"] and content["estimate"] and has_model_rules)
    return content
