"""The values that steer selection by validation and by rollout."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ValidationConfig:
    """The criteria by which two models, or two rules, differ."""

    min_standard_errors: float = 2.0
    """A paired gain is significant if its mean exceeds this many standard errors."""
    min_overlap: float = 0.9
    """Two rules are equivalent if both are active on this share of the actions where either is."""


VALIDATION_CONFIG = ValidationConfig()


@dataclass(frozen=True, kw_only=True)
class RolloutConfig:
    """The budgets and criteria of selection by rollout."""

    episode_count: int = 32
    """The number of episodes that evaluate one tree, or one round of successive halving."""
    max_rounds: int = 12
    """The maximum number of rounds of edits, and of labelling."""
    max_cost_ratio: float = 0.9
    """A variant fits the demonstrations less well, so it must lower the cost by this factor."""
    penalty_divisors: tuple[int, ...] = (2, 4, 8)
    """A failure is evidence that the MDL penalty left something out, so it is divided by these."""
    max_failure_rate: float = 0.1
    """If a larger share of a tree's episodes fail, their states are labelled, and it may grow."""
    labelling_steps: int = 4000
    """The approximate number of env steps in which one round of labelling looks for failures."""
    exploration_rate: float = 0.5
    """The share of random actions in the search for paths back to the demonstrated states."""


ROLLOUT_CONFIG = RolloutConfig()
