"""Reward rules, their confidence intervals and their printed form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logic_envs import Facts
from logic_envs.core.vocabulary import Schema
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.rule import Atom, Rule
from logic_reward.rules.text.formatting import describe_constant_columns
from logic_reward.rules.tree import Tree

Interval = tuple[float, float]
UNBOUNDED: Interval = (-math.inf, math.inf)
STATE, NEXT_STATE = Atom("in state"), Atom("next state")
"""The pseudo-actions of rules that read the state, or its successor, whatever the action is."""
# In nats. An interval this wide around 0 allows odds of over 100 to 1 either way.
_MAX_INFORMATIVE_WIDTH = 10.0


@dataclass(frozen=True, repr=False)
class RewardRules:
    """A step's reward is its action's intercept plus the weights of the active rules.

    A rule for `in state` or `next state` applies to every action, and reads that state.
    `len` returns the number of rules.
    """

    tree: Tree
    """The rules and intercepts. The weights are rewards, and may be negative."""
    intervals: tuple[Interval, ...] = ()
    """One 95% interval per intercept, then per rule; `(-inf, inf)` if the data give no bound."""
    unidentified_actions: tuple[str, ...] = ()
    """The actions with no observed transition. Their intercepts in `tree` are placeholders."""
    rejected: bool = False
    """Whether the data reject the rules as a model of the reward."""
    is_optimal_expert: bool = False
    """If true, an interval is a range in which the weight keeps the expert's choices optimal."""

    def __len__(self) -> int:
        return len(self.tree)

    @property
    def weights(self) -> dict[str, float]:
        """The weight of each term, in the order of `intervals`; NaN for an unidentified action."""
        return (
            dict(self.tree.intercepts)
            | dict.fromkeys(self.unidentified_actions, math.nan)
            | {str(node.rule): node.weight for node in self.tree}
        )

    def __repr__(self) -> str:
        # The intervals assume that the rules are correct.
        intervals = iter(() if self.rejected else self.intervals)
        cells = [
            (term, self._format_weight(weight, next(intervals, None)))
            for term, weight in self.weights.items()
        ]
        for index, node in enumerate(self.tree, start=len(self.tree.intercepts)):
            comments = "".join(f"   # {text}" for text in describe_constant_columns(node))
            cells[index] = cells[index][0], cells[index][1] + comments
        if len({text for _, text in cells[: len(self.tree.intercepts)]}) == 1:
            cells[: len(self.tree.intercepts)] = [("every step", cells[0][1])]
        width = max(len(term) for term, _ in cells)
        lines = [f"{term:<{width}}   {text}" for term, text in cells]
        heading = "Reward rules: what the expert wants"
        if self.rejected:
            heading = "Rejected by the data: the closest rules found, which are not the reward"
        return "\n".join([heading, *lines])

    def _format_weight(self, weight: float, interval: Interval | None) -> str:
        if math.isnan(weight):
            return "no estimate"
        text = f"{weight:>+9.3g}"
        if interval is None:
            return text
        if interval == UNBOUNDED:
            return f"{text}   no interval: the data do not bound this weight"
        bounds = f"{interval[0]:.3g} to {interval[1]:.3g}"
        if self.is_optimal_expert and interval != (0, 0):
            return f"{text}   range: {bounds}"
        if interval[0] == interval[1]:
            return f"{text}   fixed"
        if is_undetermined(interval):
            return f"{text}   not identified (95%: {bounds})"
        return f"{text}   95%: {bounds}"


def is_undetermined(interval: Interval) -> bool:
    """Return whether a 95% interval leaves both the sign and the size of a weight open."""
    low, high = interval
    return low < 0 < high and high - low > _MAX_INFORMATIVE_WIDTH


def compute_action_rewards(tree: Tree, facts: Facts, actions: np.ndarray) -> np.ndarray:
    """Return the `[N]` intercepts of legal actions, plus the weights of their own active rules."""
    nodes = tuple(node for node in tree if node.rule.action not in (STATE, NEXT_STATE))
    return score_actions(replace(tree, nodes=nodes), facts)[np.arange(len(facts)), actions]


def compute_state_rewards(tree: Tree, pseudo_action: Atom, facts: Facts) -> np.ndarray:
    """Return the `[N]` summed weights of the rules for `STATE` or `NEXT_STATE` that are active."""
    vocabulary, action = facts.vocabulary.only(()), Atom("reward")
    vocabulary.schemas = [Schema(action.name)]
    nodes = (
        replace(node, rule=Rule(action, node.rule.literals))
        for node in tree
        if node.rule.action == pseudo_action
    )
    state_tree = Tree(tuple(nodes), ((action.name, 0.0),))
    return score_actions(state_tree, vocabulary.facts(facts.observations))[:, 0]


def format_reward(rules: RewardRules | None, has_estimate: bool, notes: Sequence[str]) -> str:
    """Return the printed form of a recovered reward, which omits rejected rules."""
    if rules is None:
        text = "Plain Deep PQR's estimate of the reward, without rules"
    elif rules.rejected:
        text = "No reward rules: the data rejected the best set found. The net pays PQR's estimate."
    elif has_estimate:
        text = f"{rules}\nThese rules only summarise the reward; the net pays PQR's estimate."
    else:
        text = str(rules)
    return "\n".join([text, *notes])
