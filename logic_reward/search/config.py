"""The options of a search, and the values that steer it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from logic_envs.core.options import check_integer
from logic_reward.rules.rule import Rule

MAX_RULES = 64
MAX_LITERALS = 12
MAX_STRATEGIES = 8
MAX_TREES = 16
_TABLE_ONLY = {"table_only": True}


@dataclass(frozen=True, kw_only=True)
class SearchConfig:
    """The budgets and stopping rules of every search. They do not change the MDL score."""

    beam_width: int = 3
    """The number of candidates that continue wherever the search branches."""
    line_search_count: int = 12
    """The extensions of one rule that get a line search, if the objective ranks them inexactly."""
    override_margin: float = 5.0
    """A new rule is also tried at a weight that exceeds the range of the scores by this margin."""
    fit_budget: int = 32
    """The neighbours that an operator fits, times their number of rules. A larger rule set gets
    one neighbour per operator, and no k-swap."""
    rules_per_extra_rule: int = 8
    """A step adds or removes one more rule for each this many in the set."""
    min_gain: float = 1.0
    """A gain of fewer nats counts as none."""
    min_relative_gain: float = 0.002
    """A gain below this share of the MDL score does not prolong the search."""
    max_steps_behind: int = 3
    """A descent stops if, at its gain per step, the best rule set is more steps away."""
    max_rounds: int = 8
    """The maximum number of rounds of perturbation."""
    swap_size: int = 3
    """The k of the k-swap neighbourhood: the maximum number of rules removed at once."""
    swap_count: int = 16
    """The removals that a k-swap tries, and the resulting rule sets that it fits."""
    neighbour_count: int = 6
    """The size of a random perturbation's neighbourhood: similar literals, or pairs of rules."""
    min_kept_actions: int = 16
    """Rules are searched for this many actions, or for twice `max_rules` if that is more."""


@dataclass(frozen=True, kw_only=True)
class TableConfig:
    """The values that steer the stages which only a table has."""

    term_quantiles: tuple[float, ...] = (0.01, 0.25, 0.5, 0.75, 0.99)
    """A column's terms are clipped at round values near two of these quantiles."""
    candidate_count: int = 8
    """The candidates of a step that get a score test, besides as many that are short or old."""
    shrinkage: float = 3.0
    """The strength of the prior on weights. It is multiplied by the root of the design effect."""
    cluster_ridge: float = 0.4
    """Each unit by which the design effect exceeds 1 adds this to the precision of that prior."""
    cluster_cost: float = 1.5
    """For each such unit, a threshold or a clipped term costs these nats, and a further literal
    twice as many, as far as the rule is constant within clusters."""
    extension_discount: float = 0.8
    """Past the lowest MDL score, rules are added while they miss it by less than this share of the
    cost of a literal. Validation decides whether they stay."""
    max_screened_actions: int = 4
    """Conjunctions are ranked on this many actions, and a score test covers at least as many."""
    max_loss_ratio: float = 0.85
    """Only the complete rows are searched if their mean loss is below this share of the others'."""


SEARCH_CONFIG = SearchConfig()
TABLE_CONFIG = TableConfig()


@dataclass(frozen=True, kw_only=True)
class Constraints:
    """The space of trees, the form of their energy, and their description length."""

    max_rules: int = 8
    """The maximum number of rules in a tree."""
    max_literals: int = 4
    """The maximum number of literals in a rule."""
    pins: tuple[Rule, ...] = ()
    """Rules that every tree must contain. Their weights are still fitted."""
    bans: frozenset[str] = frozenset()
    """Predicates that only pinned rules may use."""
    hinge: bool = True
    """False gives Eq. 7 as printed, under which rules are not identifiable."""
    shared_weight: bool = False
    """Whether all rules of a tree have the same weight."""
    brevity: float = 1.0
    """The cost of each further literal of a rule, as a multiple of the cost of its first."""
    definition_price: float = 1.0
    """The share of its description length that an invented predicate's definition costs."""
    default_action: str | None = None
    """Rules for this action cost more, so that a tree states when to act, not when to wait."""
    linear: bool = True
    """Whether rules over numeric features may have terms and, in an env, linear conditions."""
    ordered: bool = field(default=False, metadata=_TABLE_ONLY)
    """Whether a table's actions are levels in ascending order."""
    lagged_columns: tuple[str, ...] = field(default=(), metadata=_TABLE_ONLY)
    """The columns of a table that repeat an earlier value of one of its inputs."""
    monotone: tuple[tuple[str, int], ...] = field(default=(), metadata=_TABLE_ONLY)
    """Pairs of a table's column and 1 or -1: the direction in which the action follows it."""

    def __post_init__(self) -> None:
        check_integer("max_rules", self.max_rules, max(1, len(self.pins)), MAX_RULES)
        check_integer("max_literals", self.max_literals, 1, MAX_LITERALS)
        for name in ("brevity", "definition_price"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be a number from 0 up, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class RuleSettings(Constraints):
    """The constraints on trees, and the parts of the method that run."""

    polish: bool = True
    """Whether local search improves the generator's samples."""
    warm_start: bool = True
    """Whether rules are fitted by likelihood before the first adversarial round."""
    invent: bool = False
    """Whether predicates are invented. `predicates="primitive"` and `"invent"` imply it."""
    max_rules_if_failing: int | None = None
    """The size to which a tree may grow if its rollouts fail; by default `max_rules`."""
    top_k: int = 1
    """The number of best trees whose energies are averaged (Eq. 8)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("top_k", self.top_k, 1, MAX_TREES)
        if self.max_rules_if_failing is not None:
            limit = self.max_rules_if_failing
            check_integer("max_rules_if_failing", limit, self.max_rules, MAX_RULES)


def parse_settings(options: Mapping[str, Any]) -> RuleSettings:
    """Return the settings for a caller's remaining keyword arguments."""
    known = [option.name for option in fields(RuleSettings) if option.metadata != _TABLE_ONLY]
    if unknown := [name for name in options if name not in known]:
        raise TypeError(
            f"There is no option {unknown[0]!r}. Those of the search are {', '.join(known)}."
        )
    return RuleSettings(**options)
