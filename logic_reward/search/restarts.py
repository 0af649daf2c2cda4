"""Perturbation restarts, for objectives whose weights are signed and whose fits are cheap.

Signed rules are linearly dependent: `a` minus `a, b` equals `a, not b`. A wrong set may therefore
fit almost as well as the correct one while being several edits away from it.
"""

from itertools import combinations

import numpy as np

from logic_reward.search.config import SEARCH_CONFIG
from logic_reward.search.evaluator import CandidateEvaluator, FittedRuleSet, RuleSet, get_mdl_score
from logic_reward.search.operators import list_related_rules


def propose_restarts(
    evaluator: CandidateEvaluator, rng: np.random.Generator
) -> list[FittedRuleSet]:
    """Return the best set without two rules, and pruned unions of it with related rules."""
    rules = evaluator.best.rules
    pairs = list(combinations(rules, 2))
    drawn = rng.permutation(len(pairs))[: SEARCH_CONFIG.neighbour_count]
    removed = [pairs[index] for index in drawn]
    starts = evaluator.fit([(), *(set(rules).difference(pair) for pair in removed)])
    related = list_related_rules(evaluator, rules)
    for _ in range(SEARCH_CONFIG.beam_width):
        drawn = rng.permutation(len(related))[: 2 * evaluator.constraints.max_rules]
        starts.append(_prune_rules(evaluator, (*rules, *(related[index] for index in drawn))))
    return starts


def _prune_rules(evaluator: CandidateEvaluator, rules: RuleSet) -> FittedRuleSet:
    """Eliminate rules backwards while the MDL score improves or `max_rules` is exceeded."""
    (current,) = evaluator.fit([rules])
    while current.rules:
        best = min(evaluator.fit(combinations(current.rules, len(current) - 1)), key=get_mdl_score)
        if best.mdl_score > current.mdl_score and len(current) <= evaluator.constraints.max_rules:
            break
        current = best
    return current
