"""Identify an env, without importing SB3, so that rules are only used in a compatible one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from logic_envs import Vocabulary
from logic_envs.core.env import LogicEnv
from logic_envs.core.options import describe_value
from logic_envs.core.task import STATE_DTYPE
from logic_reward.data.action_spaces import build_distribution, count_outputs
from logic_reward.data.spaces import check_spaces, get_field_shapes, iterate_leaves
from logic_reward.data.wrappers import check_raw_observations
from logic_reward.rules.distributions import Categorical, Gaussian
from logic_reward.rules.predicates.columns import DERIVED_NAME

# Separates a signature's shapes from its space types. Files up to 0.3.0 hold only the shapes.
_SEPARATOR = ", observed as "


def check_suite_predicates(name: object) -> None:
    """Raise `ValueError` unless `name` selects a vocabulary of a `logic_envs` env."""
    if name not in (None, "full", "primitive", "invent"):
        raise ValueError(
            f"predicates is full, primitive, invent or, in Python, a Vocabulary, not {name!r}."
        )


def find_suite_env(env: Any) -> LogicEnv | None:
    """Return the `logic_envs` env inside an env or `VecEnv`, unless a wrapper changes a space."""
    # A worker process pickles its result, which can fail for other envs.
    if env.observation_space.dtype != STATE_DTYPE:
        return None
    inner = env.unwrapped if isinstance(env, gym.Env) else env.get_attr("unwrapped", 0)[0]
    outer_spaces = env.observation_space, env.action_space
    if (
        isinstance(inner, LogicEnv)
        and (inner.observation_space, inner.action_space) == outer_spaces
    ):
        return inner
    return None


def compute_signature(env: Any, vocabulary: Vocabulary) -> str:
    """Describe what two envs must have in common for the same rules to apply in both."""
    if not isinstance(env, gym.Env) and not hasattr(env, "get_attr"):
        raise TypeError(f"env must be a Gymnasium env or an SB3 VecEnv, not {describe_value(env)}.")
    space = env.observation_space
    check_spaces(space, env.action_space)
    check_raw_observations(env)
    if inner := find_suite_env(env):
        return f"a {inner.task.vocabulary.name} env"
    # Custom predicates may generalise over the sizes of factors, but not over a state index.
    include_sizes = vocabulary.name == DERIVED_NAME or isinstance(space, spaces.Discrete)
    leaves = dict(iterate_leaves(space))
    types = ", ".join(_describe_space(leaves[keys], include_sizes) for keys in sorted(leaves))
    shapes = _describe_shapes(get_field_shapes(space), count_outputs(env.action_space), vocabulary)
    return shapes + _SEPARATOR + types + _describe_actions(env.action_space)


def check_signature(expected: str, env: Any, vocabulary: Vocabulary) -> None:
    """Raise `ValueError` unless `env` has the signature `expected`."""
    actual = compute_signature(env, vocabulary)
    without_types = actual.partition(_SEPARATOR)[0] + _describe_actions(env.action_space)
    if expected not in (actual, without_types):
        raise ValueError(f"These rules were learned in {expected}, but this is {actual}.")


def check_observation_shapes(
    expected: str, shapes: Mapping[tuple[str, ...], tuple[int, ...]], vocabulary: Vocabulary
) -> None:
    """Raise `ValueError` unless observations with these `shapes` match the signature `expected`."""
    actual = _describe_shapes(shapes, len(vocabulary.schemas), vocabulary)
    if actual != expected.partition(_SEPARATOR)[0]:
        raise ValueError(f"These rules were learned in {expected}, but this is {actual}.")


def has_tuple_observations(signature: str) -> bool:
    """Return whether the env of `signature` has a `Tuple` observation space."""
    return " actions and f0 of shape " in signature


def _describe_actions(space: gym.Space) -> str:
    """Return a suffix for any space but a `Discrete` one that starts at 0."""
    distribution = build_distribution(space)
    if distribution == Categorical():
        return ""
    text = f", acting in {_describe_space(space, include_sizes=True)}"
    if isinstance(distribution, Gaussian):
        return f"{text} from {list(distribution.low)} to {list(distribution.high)}"
    return text


def _describe_shapes(
    shapes: Mapping[tuple[str, ...], tuple[int, ...]], action_count: int, vocabulary: Vocabulary
) -> str:
    named = sorted((".".join(keys) or "obs", shape) for keys, shape in shapes.items())
    if any(schema.arity for schema in vocabulary.schemas):
        return "an env with " + ", ".join(f"{len(shape)}-d {name}" for name, shape in named)
    fields = ", ".join(f"{name} of shape {shape}" for name, shape in named)
    return f"an env with {action_count} actions and {fields}"


def _describe_space(space: gym.Space, include_sizes: bool) -> str:
    """The `repr` of a space is not used, because it differs between library versions."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        name = "Discrete" if isinstance(space, spaces.Discrete) else "MultiDiscrete"
        sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
        start = f", start={space.start.tolist()}" if space.start.any() else ""
        return f"{name}({sizes.tolist()}{start})" if include_sizes else name
    return "Box" if isinstance(space, spaces.Box) else "MultiBinary"
