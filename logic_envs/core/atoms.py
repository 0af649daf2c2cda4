"""Ground atoms: predicates applied to particular objects, such as `on(3,0)`."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from logic_envs.core.simulator import check_observation
from logic_envs.core.task import vocabulary
from logic_envs.core.vocabulary import Facts, Predicate, format_term

if TYPE_CHECKING:
    import gymnasium as gym


def true_atoms(env: gym.Env, observation: np.ndarray, predicates: str = "full") -> list[str]:
    """Return the atoms that are true in `observation`, in the order of the vocabulary.

    Args:
        env: The env that produced `observation`.
        observation: One observation of the unwrapped env.
        predicates: `"full"` or `"primitive"`.
    """
    env_vocabulary = vocabulary(env, predicates)
    facts = env_vocabulary.facts(check_observation(env, observation)[None])
    return [
        format_term(predicate.name, arguments)
        for predicate in env_vocabulary.offered
        for arguments in np.argwhere(mask_padding(facts, predicate)[0])
    ]


def mask_padding(facts: Facts, predicate: Predicate) -> np.ndarray:
    """Return the truth values of `predicate`, false wherever an argument is padding."""
    values = facts[predicate.name]
    if predicate.arity == 1:
        return values & facts.present
    if predicate.arity == 2:
        return values & facts.present[:, :, None] & facts.present[:, None, :]
    return values
