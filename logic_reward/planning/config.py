"""The settings of a fit on planning problems."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlanningConfig:
    """Budgets count steps and states instead of seconds, so that a seed fixes the result."""

    max_rules: int = 40
    max_chain_length: int = 8
    """The maximum number of actions between a rule's action and its goal, itself included."""
    max_chains: int = 60
    max_variants: int = 6
    """The number of most frequent rule bodies that each chain proposes."""
    consensus_levels: tuple[float, ...] = (0.95, 0.6)
    """Each chain also proposes the literals that held in these shares of its steps."""
    problem_count: int = 32
    """The number of problems that the local search starts with. Failed ones are added."""
    max_rounds: int = 4
    """The maximum number of rounds of proposal and local search."""
    n_iter_no_change: int = 80
    """A local search stops after this many edits per rule without improvement."""
    max_rollout_steps: int = 250_000
    """The number of simulated steps after which a local search stops."""
    rule_penalty: float = 0.005
    mutation_penalty: float = 0.002
    """The penalty for each edit of a proposed rule. Both are in units of a plan's log cost."""
    validation_count: int = 200
    """The number of problems that validate each round. Perturbed copies make up any shortfall."""
    min_order_agreement: float = 0.95
    """The share of the pairs of goals in the plans that must follow a proposed goal ordering."""
    repair_count: int = 8
    """The number of failed problems with no plan that a search solves after each round."""
    max_teacher_states: int = 20_000
    """The number of states that the search may generate for a training problem with no plan."""
