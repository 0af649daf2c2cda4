"""Predicates that compare two columns, such as `agent_x < goal_x`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from logic_envs import Facts
from logic_envs.core.vocabulary import Predicate
from logic_reward.rules.predicates.columns import Column

Operator = Literal["=", "<", ">"]
_OPERATIONS = {"=": (np.equal, "!="), "<": (np.less, ">="), ">": (np.greater, "<=")}


@dataclass(frozen=True)
class ColumnComparison:
    """Holds where `left` relates to `right` by `operator`."""

    left: Column
    operator: Operator
    right: Column

    def __call__(self, facts: Facts) -> np.ndarray:
        compare, _ = _OPERATIONS[self.operator]
        return compare(self.left.read(facts.observations), self.right.read(facts.observations))

    def to_predicate(self) -> Predicate:
        left, right, (_, opposite) = self.left.name, self.right.name, _OPERATIONS[self.operator]
        return Predicate(
            f"{left} {self.operator} {right}", 0, self, negation=f"{left} {opposite} {right}"
        )
