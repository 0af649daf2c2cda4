"""One search for linear rules: grow dense models, and prune them to several sizes."""

from __future__ import annotations

import numpy as np

from logic_reward.search.linear.config import LINEAR
from logic_reward.search.linear.growth import grow_rules
from logic_reward.search.linear.model import LinearRules
from logic_reward.search.linear.problem import LinearProblem
from logic_reward.search.linear.pruning import prune_rules


def propose_linear_rules(
    problem: LinearProblem, fixed: LinearRules, max_rules: int, rng: np.random.Generator
) -> list[LinearRules]:
    """Return models of several sizes, from that of lowest MDL score down to the smallest."""
    grown = list(grow_rules(problem, fixed, max_rules, rng))
    max_numbers, best_by_size = LINEAR.numbers_per_rule * max_rules - 1, dict[int, LinearRules]()
    for dense in dict.fromkeys([grown[0], grown[-1]]):
        for rules in prune_rules(problem, dense):
            if rules.number_count <= max_numbers:
                size = int(
                    np.log(max_numbers / max(rules.number_count, 1)) / np.log(LINEAR.size_ratio)
                )
                best = best_by_size.setdefault(size, rules)
                best_by_size[size] = min(best, rules, key=lambda model: model.mdl_score)
    path = [best_by_size[size] for size in sorted(best_by_size)]
    best_index = int(np.argmin([rules.mdl_score for rules in path]))
    return path[best_index : best_index + LINEAR.size_count]
