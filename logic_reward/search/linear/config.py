"""The tunable values of the search for linear rules."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LinearConfig:
    """Features are standardised, so all of these are independent of the user's units."""

    sample_size: int = 3000
    """The number of decisions that are fitted."""
    max_features: int = 16
    """The number of features that linear rules may read."""
    max_outputs: int = 32
    """With more outputs only thresholds are searched, as a Hessian grows with their square."""
    search_count: int = 4
    """The number of searches, each on its own sample."""
    temperatures: tuple[float, ...] = (0.4, 0.12, 0.04)
    """The widths of a soft condition, in standard deviations, before it becomes hard."""
    trial_count: int = 3
    """The number of candidates that are fitted for each new rule."""
    exchange_count: int = 4
    """The number of attempts to exchange a rule, once there are `max_rules`."""
    trial_iterations: int = 4
    """The number of solver steps for a candidate."""
    max_iterations: int = 15
    """The number of solver steps for an accepted candidate."""
    ridge: float = 1e-3
    """The precision of a normal prior on each coefficient of a term."""
    number_cost: float = 4.0
    """The description length of one number, in nats."""
    digit_cost: float = 2.0
    """The fall in loss, in nats, that justifies a further digit."""
    numbers_per_rule: int = 8
    """A tree has fewer numbers than this times `max_rules`."""
    size_ratio: float = 1.4
    """The factor between the number counts of successive candidates of one search."""
    size_count: int = 4
    """The number of candidates of one search."""
    round_episodes: int = 192
    """The number of episodes in one round of selection by rollout."""
    round_steps: int = 50_000
    """Fewer episodes are run if they would take more env steps than this."""
    number_price: float = 0.002
    """The relative fall in the rollouts' distance that justifies one more number."""
    misfit_price: float = 0.5
    """The same for the best candidate's whole gain in likelihood."""


LINEAR = LinearConfig()
