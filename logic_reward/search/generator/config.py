"""The values that steer the tree generator."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class GeneratorConfig:
    """How the generator samples, and how it is fine-tuned during a fit."""

    option_count: int = 12
    """The extensions of highest gain among which the network selects each literal."""
    max_new_rules: int = 8
    """The maximum number of rules that one sample adds."""
    sample_count: int = 2
    """The number of trees that are sampled in a round."""
    learning_rate: float = 3e-4
    """The step size of the default optimiser."""


GENERATOR_CONFIG = GeneratorConfig()
