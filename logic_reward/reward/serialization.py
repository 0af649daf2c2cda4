"""Serialisation of recovered rewards as JSON values and tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from logic_envs.core.batches import as_batch
from logic_reward.data.spaces import convert_to_dict
from logic_reward.nets.tensors import get_weights
from logic_reward.reward.anchor import Anchor, StateFunction
from logic_reward.reward.archive import deserialize_rules, serialize_rules
from logic_reward.reward.mlp import MLP
from logic_reward.reward.policy import NetworkPolicy, Policy, TreePolicy
from logic_reward.reward.recovered import (
    Estimate,
    NetworkEstimate,
    RecoveredReward,
    TabularEstimate,
)
from logic_reward.reward.transitions.simulated import SimulatedEstimate
from logic_reward.storage.archive import Tensors, add_prefix, select_prefix
from logic_reward.storage.errors import InvalidContentError
from logic_reward.storage.trees import deserialize_tree, serialize_tree

Json = dict[str, Any]
_FUNCTION = "function"


def serialize_reward(recovered: RecoveredReward) -> tuple[Json, Tensors]:
    estimate, tensors = _serialize_estimate(recovered.estimate)
    anchor = recovered.anchor
    content = {
        "anchor": anchor and (_FUNCTION if callable(anchor.action) else anchor.action),
        "anchor_reward": 0.0,
        "gamma": recovered.gamma,
        **serialize_rules(recovered.rules),
        "placeholders": dict(recovered.placeholders),
        "notes": list(recovered.notes),
        "estimate": estimate,
    }
    if anchor:
        content["anchor_reward"] = _FUNCTION if callable(anchor.reward) else float(anchor.reward)
    return content, tensors


def deserialize_anchor(content: Json, **functions: StateFunction | None) -> Anchor | None:
    """Return the anchor, with `anchor` and `anchor_reward` in place of code that was not saved."""
    values = []
    for name, function in functions.items():
        stored = content.get(name, 0.0)
        if stored == _FUNCTION and not callable(function):
            raise ValueError(
                f"This reward's {name} is a function, and code is never saved. Pass it again: "
                f"load(path, {name}=function)."
            )
        if stored != _FUNCTION and function is not None:
            raise ValueError(f"This reward was not recovered with a function as its {name}.")
        values.append(function or stored)
    return None if values[0] is None else Anchor(*values)


def deserialize_reward(content: Json, tensors: Tensors, anchor: Anchor | None) -> RecoveredReward:
    gamma, estimate = content["gamma"], content["estimate"]
    return RecoveredReward(
        anchor,
        gamma,
        deserialize_rules(content),
        estimate and _deserialize_estimate(estimate, tensors, gamma),
        {action: float(reward) for action, reward in content["placeholders"].items()},
        tuple(content["notes"]),
    )


def _serialize_estimate(estimate: Estimate | None) -> tuple[Json | None, Tensors]:
    match estimate:
        case TabularEstimate(states, rewards):
            states_json = _serialize_array(convert_to_dict(states))
            return {"kind": "table", "states": states_json}, {"rewards": rewards}
        case SimulatedEstimate(policy, env_id, slip):
            saved, tensors = _serialize_policy(policy)
            return {"kind": "simulated", "policy": saved, "env_id": env_id, "slip": slip}, tensors
        case NetworkEstimate(network, optional_policy, anchor_schema):
            saved, tensors = _serialize_policy(optional_policy)
            content = {"kind": "network", "policy": saved, "anchor_schema": anchor_schema}
            return content, {**tensors, **add_prefix("network", get_weights(network))}
    return None, {}


def _deserialize_estimate(value: Json, tensors: Tensors, gamma: float) -> Estimate:
    if value["kind"] == "table":
        return TabularEstimate(as_batch(_deserialize_array(value["states"])), tensors["rewards"])
    policy = value["policy"] and _deserialize_policy(value["policy"], tensors)
    if value["kind"] == "simulated":
        return SimulatedEstimate(policy, value["env_id"], value["slip"], gamma)
    network = MLP.from_weights(select_prefix("network", tensors))
    return NetworkEstimate(network, policy, value["anchor_schema"])


def _serialize_policy(policy: Policy | None) -> tuple[Json | None, Tensors]:
    match policy:
        case TreePolicy(tree):
            return {"tree": serialize_tree(tree)}, {}
        case NetworkPolicy(action_network, state_network):
            tensors = add_prefix("action", get_weights(action_network)) | add_prefix(
                "state", get_weights(state_network)
            )
            return {"tree": None}, tensors
    return None, {}


def _deserialize_policy(value: Json, tensors: Tensors) -> Policy:
    if value["tree"]:
        return TreePolicy(deserialize_tree(value["tree"]))
    return NetworkPolicy(
        *(MLP.from_weights(select_prefix(prefix, tensors)) for prefix in ("action", "state"))
    )


def _serialize_array(array: Any) -> Json:
    """Return JSON for a batch of states, which may be nested. NaN becomes null."""
    if isinstance(array, dict):
        return {"fields": {key: _serialize_array(field) for key, field in array.items()}}
    values = array.astype(object)
    values[array != array] = None
    return {"dtype": array.dtype.name, "values": values.tolist()}


def _deserialize_array(value: Json) -> Any:
    if "fields" in value:
        return {key: _deserialize_array(field) for key, field in value["fields"].items()}
    if (dtype := np.dtype(value["dtype"])).kind not in "biufO":
        raise InvalidContentError(f"unsupported state dtype {dtype}")
    return np.array(value["values"], dtype=dtype)
