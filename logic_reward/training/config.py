"""The tunable values of adversarial training for a state reward."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class StateRewardConfig:
    """The budgets of the discriminator, and the test by which the number of rules grows."""

    learning_rate: float = 3e-3
    """The default learning rate of the shaping network and the rules' weights."""
    steps_per_update: int = 12
    """The gradient steps of one of a round's `n_disc_updates_per_round` updates."""
    batch_size: int = 512
    """The transitions in one gradient step."""
    replay_capacity: int = 2**17
    """The number of transitions that are kept from earlier rounds."""
    search_size: int = 4096
    """The transitions in one search for rules."""
    search_interval: int = 3
    """The number of rounds from one test of the rules to the next."""
    searches_per_rule: int = 3
    """The searches for one new rule, each of which is followed by a round's gradient steps."""
    margin_tolerance: float = 0.1
    """The policy and the expert are tied if their mean rewards differ by fewer standard deviations
    than this. A rule may be added only if the policy is ahead, which refutes the current rules."""
    timesteps: int = 200_000
    """The default limit on the env steps of `recover_reward`."""


STATE_REWARD = StateRewardConfig()
