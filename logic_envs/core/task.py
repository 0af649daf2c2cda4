"""The interface that each task implements."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from logic_envs.core.options import describe_value
from logic_envs.core.scene import View
from logic_envs.core.vocabulary import Facts, Vocabulary

if TYPE_CHECKING:
    import gymnasium as gym

STATE_DTYPE = np.int16
WAIT = 0
SOFT = "soft"

Generators = Sequence[np.random.Generator]
Actor = Callable[[np.ndarray], np.ndarray]
"""Maps `[N, D]` observations to `[N]` actions."""
Expert = Callable[[np.random.Generator], Actor]
"""Makes an actor that breaks ties with the given generator."""
RewardFunction = Callable[[Facts], np.ndarray]
"""Maps facts to a number per state and action, in action index order."""


@dataclass(frozen=True)
class Preferences:
    """The default reward of a task's soft expert."""

    score_actions: RewardFunction
    max_exact_size: int
    """The scores are the expert's reward up to this size, and its logits above it."""


class Experts(dict[str, Expert]):
    """The goal-directed experts by name, and the soft expert, which may not reach the goal."""

    def __init__(self, experts: Mapping[str, Expert], *, soft: Preferences) -> None:
        super().__init__(experts)
        self.soft = soft


@dataclass(frozen=True)
class Task:
    """A task as batched functions of states.

    A state is a row of D integers and is also the observation. Its first entry is the instance
    size. The rest is padded to `capacity`, the env's maximum size.
    """

    vocabulary: Vocabulary
    """The task's actions, predicates and goal."""
    size_limits: tuple[int, int]
    """The minimum and maximum instance size."""
    steps_per_object: int
    """An episode is truncated after this many steps times the instance size."""
    upper_bounds: Callable[[int], np.ndarray]
    """Maps the capacity to the `[D]` maximum value of each state entry."""
    sample: Callable[[Generators, int, int], np.ndarray]
    """Maps (one generator per instance, size, capacity) to `[N, D]` random states."""
    from_options: Callable[[Mapping[str, Any], int], np.ndarray]
    """Maps (reset options, capacity) to one validated `[D]` state."""
    to_options: Callable[[np.ndarray], dict[str, Any]]
    """Maps one state to its reset options, as built-in lists and numbers."""
    solved: Callable[[np.ndarray], np.ndarray]
    """Maps states to the `[N]` mask of goal states."""
    legal: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """Maps (states, solved) to the `[N, actions]` legal mask. At the goal only `wait` is legal."""
    apply: Callable[[np.ndarray, np.ndarray, np.ndarray], None]
    """Takes (states, rows, one legal action other than `wait` per row) and updates in place."""
    experts: Mapping[str, Expert]
    """The experts by name. The first is the default."""
    view: View
    """The functions that draw and print a state."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Use cloudpickle, because workers reply with plain pickle, which rejects lambdas."""
        return _load_task, (cloudpickle.dumps(vars(self)),)

    def expert(self, name: str | None) -> Expert:
        """Return the expert called `name` (case-insensitive), or the default one for None."""
        if name is None:
            return next(iter(self.experts.values()))
        if name.lower() not in self.experts:
            known = ", ".join([*self.experts, SOFT])
            raise ValueError(f"{self.vocabulary.name} has no expert {name!r}. Valid: {known}.")
        return self.experts[name.lower()]


def _load_task(fields: bytes) -> Task:
    return Task(**cloudpickle.loads(fields))


def get_task(env: gym.Env) -> Task:
    """Return the task of an env of this suite, which may be wrapped."""
    task = getattr(getattr(env, "unwrapped", env), "task", None)
    if not isinstance(task, Task):
        raise TypeError(
            "Expected an env of the logic_envs suite, from gym.make; got "
            f"{describe_value(getattr(env, 'unwrapped', env))}."
        )
    return task


def vocabulary(env: gym.Env, predicates: str = "full") -> Vocabulary:
    """Return the actions, predicates and predicate functions of `env`.

    Args:
        env: An env of this suite.
        predicates: `"full"`, or `"primitive"` for only the relations in the observation.
    """
    if predicates not in ("full", "primitive"):
        raise ValueError(f"predicates must be 'full' or 'primitive', got {predicates!r}.")
    full = get_task(env).vocabulary
    return full.only(
        predicate.name for predicate in full.offered if predicates == "full" or predicate.primitive
    )
