"""A weighted rule with its head and its statistics."""

from __future__ import annotations

from dataclasses import dataclass

from logic_envs.core.vocabulary import VARIABLES, format_term
from logic_reward.rules.rule import Rule


@dataclass(frozen=True)
class Head:
    """A literal that an action makes true."""

    predicate: str
    arguments: tuple[int, ...] = ()
    positive: bool = True
    role: str | None = None
    """If set, the head applies to the object with this role for its argument, as in `under X`."""

    def __str__(self) -> str:
        prefix = f"{self.role} " if self.role else ""
        atom = format_term(
            self.predicate, (prefix + VARIABLES[variable] for variable in self.arguments)
        )
        return atom if self.positive else f"not {atom}"


@dataclass(frozen=True)
class Effect:
    """A head with its observed rates."""

    head: Head
    follows: float
    """The rate at which the head holds after the steps that the rule explains."""
    base_rate: float
    """The head's rate before those steps or in unrelated states.

    In a log, it is the rate after the steps where the rule fired but another action was taken.
    """


@dataclass(frozen=True)
class MatchedComparison:
    """An action's rate with and without a rule, among decisions where the same other rules fire."""

    decisions: int
    """The number of decisions in which the rule fires that have a match in which it does not."""
    rate: float
    """The share of those decisions that took the action."""
    control_rate: float
    """The share of their matches that took the action."""


@dataclass(frozen=True)
class Support:
    """The statistics of one rule on a log.

    A rule with a term counts as firing where the term is above its median. In a choice among
    alternatives, each available alternative counts as a decision. For a numeric action, every
    rate is instead the mean action.
    """

    decisions: int
    """The number of decisions in which the rule fired."""
    followed: int
    """The number of those decisions that took its action."""
    episodes: int
    """The number of episodes in which the rule was followed."""
    interval: tuple[float, float]
    """A cluster-robust 95% confidence interval for `rate`."""
    elsewhere: float | None
    """The share of the other decisions that took its action."""
    goal: Effect | None
    """The rule's association with the goal, whether or not it is significant."""
    matched: MatchedComparison | None = None
    """The comparison given the tree's other rules. None if they changed or nothing matches."""
    mean_action: float | None = None
    """For a numeric action, its mean where the rule fired."""
    importance: float | None = None
    """The increase in the training log-loss if the rule's activation is replaced by its mean."""
    term_range: tuple[float, float] | None = None
    """The 1st and 99th percentiles of the term before clipping, to three significant digits."""

    @property
    def rate(self) -> float:
        """The share of the decisions that followed the rule, or the mean of a numeric action."""
        is_choice = self.mean_action is None
        return self.followed / max(self.decisions, 1) if is_choice else self.mean_action or 0.0


@dataclass(frozen=True)
class Node:
    """A rule with its weight, its statistics and its position in a tree."""

    rule: Rule
    """The action and its conditions."""
    weight: float
    """The amount added to the action's score where the rule fires."""
    share: float = 0.0
    """The share of demonstrated steps on which it fires for the chosen action."""
    effect: Effect | None = None
    """The rule's head with its observed rates, or None if it has no head."""
    parent: int | None = None
    """The index of the earlier node whose condition this rule makes true."""
    support: Support | None = None
    """For a log, the counts of decisions in which the rule fired and was followed."""
    constant_columns: tuple[str, ...] = ()
    """For a log: the columns that it reads which are constant within episodes."""
    other_weights: tuple[tuple[str, float], ...] = ()
    """An (action name, weight) pair for each further action whose score the rule changes."""

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each action whose score the rule changes, by name, its own action first."""
        return {self.rule.action.name: self.weight, **dict(self.other_weights)}

    @property
    def associations(self) -> list[Effect]:
        """For a log, the rule's associations with its head and with the goal."""
        goal = self.support.goal if self.support else None
        return list(filter(None, dict.fromkeys([self.effect, goal])))
