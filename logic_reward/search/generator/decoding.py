"""Write a tree one literal at a time (Eq. 6)."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from logic_reward.deadline import is_past_deadline
from logic_reward.rules.rule import Rule
from logic_reward.search.evaluator import CandidateEvaluator, FittedRuleSet
from logic_reward.search.generator.config import GENERATOR_CONFIG
from logic_reward.search.generator.features import OptionEncoder

END = 0
"""The index of the option that ends the open rule or, if there is none, the tree."""


@dataclass(frozen=True, eq=False)
class Step:
    """One decoding step: the complete rules, and the options for the open rule."""

    fitted: FittedRuleSet
    options: list[Rule | None]
    """The open rule, or None, and then its extensions by one literal, by descending gain."""
    features: np.ndarray
    """`[options, FEATURE_COUNT]`"""

    def mask_options(self, targets: Collection[Rule]) -> np.ndarray:
        """Return the mask of the options that lead to the tree with the rules `targets`."""
        missing = [rule for rule in targets if rule not in self.fitted.rules]
        rule, *extensions = self.options
        return np.array(
            [rule in missing if rule else not missing]
            + [any(_is_prefix(option, target) for target in missing) for option in extensions]
        )


def decode_tree(
    evaluator: CandidateEvaluator, start: FittedRuleSet, select: Callable[[Step], int]
) -> FittedRuleSet:
    """Add rules to `start` while they lower the MDL score. `select` picks each step's option.

    The weights are refitted after each rule, so that the next one's statistics are of residuals.
    """
    current = start
    for _ in range(GENERATOR_CONFIG.max_new_rules):
        if len(current) >= evaluator.constraints.max_rules:
            break
        encoder, rule = OptionEncoder(evaluator, current), None
        while (index := select(step := Step(current, *encoder.encode_options(rule)))) != END:
            rule = step.options[index]
        if rule is None:
            break
        (grown,) = evaluator.fit([(*current.rules, rule)], encoder.estimator.get_start(current))
        if grown.mdl_score >= current.mdl_score:
            break
        current = grown
        if is_past_deadline():
            break
    return current


def _is_prefix(rule: Rule | None, target: Rule) -> bool:
    return bool(rule and rule.action == target.action and {*rule.literals} <= {*target.literals})
