"""The return of fitted rules in their env, beside the expert's and a random policy's."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

RETURNS_KEY = "returns"
"""The key of `Model.about` that holds a `ReturnSummary` as JSON values."""

# Equal policies differ by more than this many standard errors in 0.6% of one-sided comparisons.
_CRITICAL_Z = 2.5
# In a deterministic env every difference is significant, so a smaller shortfall is ignored.
_MIN_SHORTFALL = 0.01
_ADVICE = (
    "Try more demonstrations, a higher max_rules, or predicates or features that show what the "
    "expert reacts to."
)


@dataclass(frozen=True)
class ReturnEstimate:
    """The mean undiscounted return of some episodes."""

    mean: float
    standard_error: float | None
    """None for a single episode."""
    episodes: int

    @classmethod
    def from_returns(cls, returns: Sequence[float] | np.ndarray) -> ReturnEstimate:
        count = len(returns)
        error = float(np.std(returns, ddof=1) / math.sqrt(count)) if count > 1 else None
        return cls(float(np.mean(returns)), error, count)

    def exceeds(self, other: ReturnEstimate) -> bool:
        """Return whether this mean is significantly higher than that of `other`."""
        errors = self._estimate_error(other), other._estimate_error(self)
        return self.mean - other.mean > _CRITICAL_Z * math.hypot(*errors)

    def _estimate_error(self, other: ReturnEstimate) -> float:
        """Return the standard error or, for one episode, the standard deviation of `other`."""
        if self.standard_error is not None:
            return self.standard_error
        return (other.standard_error or 0.0) * math.sqrt(other.episodes)

    def __str__(self) -> str:
        return format_return(self.mean, self.standard_error)


@dataclass(frozen=True)
class ReturnSummary:
    """The result of the rollouts that end a fit. An estimate is None if it is unknown."""

    rules: ReturnEstimate | None = None
    expert: ReturnEstimate | None = None
    random: ReturnEstimate | None = None
    scaled_score: float | None = None
    """The rules' return on a scale where the random policy has 0 and the expert 1."""
    falls_short: bool = False
    """Whether the rules are significantly below the expert or, without one, not above random."""
    notes: tuple[str, ...] = ()
    """Sentences on where the expert's return comes from, and on why an estimate is unknown."""

    @classmethod
    def from_estimates(
        cls,
        rules: ReturnEstimate,
        expert: ReturnEstimate | None,
        random: ReturnEstimate,
        notes: Sequence[str] = (),
    ) -> ReturnSummary:
        if expert is None:
            return cls(rules, None, random, None, not rules.exceeds(random), tuple(notes))
        score = compute_scaled_score(rules.mean, expert, random)
        falls_short = expert.exceeds(rules) and (score is None or score < 1 - _MIN_SHORTFALL)
        return cls(rules, expert, random, score, falls_short, tuple(notes))

    def describe(self) -> list[str]:
        """Return the summary as sentences. The first states a shortfall, if there is one."""
        if self.rules is None:
            return [*self.notes]
        sentences = [
            f"Mean return in {self.rules.episodes:,} new episodes: rules {self.rules}, "
            f"expert {self.expert or 'unknown'}, random {self.random}."
        ]
        if self.scaled_score is not None:
            sentences.append(f"Scaled score: {self.scaled_score:z.2f} (random 0, expert 1).")
        elif self.expert:
            sentences.append("No scaled score: the expert is not significantly above random.")
        if self.falls_short:
            failure = "fall short of the expert" if self.expert else "do not clearly beat random"
            sentences.insert(0, f"The rules {failure}. {_ADVICE}")
        return [*sentences, *self.notes]


def compute_scaled_score(
    mean_return: float, expert: ReturnEstimate, random: ReturnEstimate
) -> float | None:
    """Scale a return so that random is 0 and the expert 1, if the expert is the better one."""
    if not expert.exceeds(random):
        return None
    return (mean_return - random.mean) / (expert.mean - random.mean)


def format_return(mean: float, standard_error: float | None) -> str:
    """Format a mean with at least three significant digits, and its error with equal decimals."""
    scale = max(abs(mean), standard_error or 0)
    decimals = max(0, 2 - math.floor(math.log10(scale))) if 0 < scale < math.inf else 0
    error = "" if standard_error is None else f" ± {standard_error:.{decimals}f}"
    return f"{mean:z.{decimals}f}{error}"


def read_return_summary(about: Mapping[str, Any]) -> ReturnSummary | None:
    """Return the summary in a model's `about`. Edited models and those of tables have none."""
    return msgspec.convert(about.get(RETURNS_KEY), ReturnSummary | None)


def add_return_comments(rule_text: str, about: Mapping[str, Any]) -> str:
    """Add the summary as comments: above the rules if they fall short, and otherwise below."""
    if (summary := read_return_summary(about)) is None:
        return rule_text
    comments = [f"# {sentence}" for sentence in summary.describe()]
    return "\n".join([*comments, rule_text] if summary.falls_short else [rule_text, *comments])


def remove_return_summary(about: Mapping[str, Any]) -> dict[str, Any]:
    """Return `about` without the summary, which does not apply to edited rules."""
    return {key: value for key, value in about.items() if key != RETURNS_KEY}
