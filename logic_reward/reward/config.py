"""The user's options for reward recovery, and its tunable constants."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from logic_envs.core.demonstrations import MAX_SEED
from logic_envs.core.options import check_boolean, check_integer
from logic_envs.core.soft import check_gamma
from logic_reward.reward.anchor import StateFunction
from logic_reward.search.config import Constraints


@dataclass(frozen=True, kw_only=True)
class RecoverySettings:
    """The assumptions and options. The fields are documented in `recover_reward`."""

    gamma: float
    anchor: int | str | StateFunction | None = None
    anchor_reward: float | StateFunction = 0.0
    transitions: Any = None
    timesteps: int | None = None
    source: Any = None
    rules: bool = True
    max_rules: int = 8
    trust_anchor: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        check_gamma(self.gamma)
        check_boolean("rules", self.rules)
        check_boolean("trust_anchor", self.trust_anchor)
        check_integer("seed", self.seed, 0, MAX_SEED)
        Constraints(max_rules=self.max_rules)
        reward = self.anchor_reward
        if not (callable(reward) or (isinstance(reward, Real) and math.isfinite(reward))):
            raise ValueError(
                f"anchor_reward must be a finite number or a function, got {reward!r}."
            )
        if self.anchor is None:
            for name in ("anchor_reward", "source", "rules", "trust_anchor"):
                if getattr(self, name) != getattr(RecoverySettings, name):
                    raise ValueError(f"{name} applies to PQR, which needs an anchor. Pass anchor=.")


@dataclass(frozen=True, kw_only=True)
class RecoveryConfig:
    """The tunable constants. Other modules hold numerical tolerances and memory limits."""

    max_expansion_size: int = 20_000_000
    """With an anchor, an MDP with more pairs × patterns gets its rules by regression."""
    max_simulated_states: int = 10_000
    """Without an anchor, a task with more distinct states is refused: its search is too slow."""
    max_noise: float = 0.5
    """Without an anchor, at most this share of the choices may be uniformly random."""
    growth_step_count: int = 10
    """The maximum number of steps, of up to five rules each, before a rule set is pruned."""
    substitution_budget: int = 30_000
    """The exact fits of single edits in a round, times the observed states' pairs and the rules."""
    min_optimal_share: float = 0.9
    """An expert is optimal if the optimal policy has this share of the soft policy's gain."""
    max_regret: float = 0.005
    """A term is removed if that costs an optimal expert less than this share of the value range."""
    max_lost_share: float = 0.05
    """A term is kept if more than this share of the choices are optimal only with it."""
    max_error_rate: float = 0.005
    """No action terms are searched if a state reward leaves fewer choices suboptimal."""
    max_bin_count: int = 300
    """States that do not recur are grouped into at most this many bins."""
    max_unbinned_rows: int = 2000
    """With an anchor, the states of a longer log that do not recur are binned."""
    min_action_gain: float = 0.1
    """In nats per step of the less frequent actions: the gain that shows that they have effects."""
    min_rows_per_bin: int = 25
    """The lower bound on the mean number of rows in a bin."""
    anchor_margin: float = 0.05
    """In nats per step: the held-out gain by which a reward without the anchor refutes it."""
    sampling_margin: float = 0.05
    """In nats per step: the held-out loss by which samples show that an env has other dynamics."""
    min_anchor_evidence: float = 5.0
    """The log-likelihood ratio, in nats, that a deliberate anchor needs over uniform noise."""
    max_policy_rules: int = 32
    """The maximum size of the policy tree whose log-odds give the reward."""
    max_unseen_mass: float = 0.1
    """Transitions are counted if at most this share of steps have a pair that occurs once."""
    sampled_step_count: int = 40_000
    """The maximum number of steps that are sampled from an env."""
    sufficient_pair_count: int = 100
    """Sampling stops early if every state-action pair has this many transitions."""
    rejection_margin: float = 0.005
    """In nats per step. With no margin, chance would reject one correct rule set in forty."""
    likelihood_resample_count: int = 200
    """The number of bootstrap refits of the likelihood, for the intervals."""
    estimate_resample_count: int = 10
    """The number of bootstrap repeats of PQR, where states cannot be enumerated."""
    weight_decay: float = 3.0
    """AdamW's weight decay in the networks of Deep PQR."""


CONFIG = RecoveryConfig()
