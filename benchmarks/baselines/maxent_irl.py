"""Maximum-entropy IRL (Ziebart et al. 2008): a linear score that matches feature counts.

The state space is too large for the original dynamic programme. As in the paper's comparison, the
score is therefore the Q-function itself, whose softmax is the maximum-entropy policy that matches
the expert's feature counts in the demonstrated states.
"""

import numpy as np
from scipy.optimize import minimize

from benchmarks.baselines.training import TrainingResult, TrainingSetup
from logic_reward.reward.mlp import compute_pattern_inputs
from logic_reward.reward.transition_batch import Choices
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.rule import list_atoms

_RIDGE = 0.01


def train_policy(setup: TrainingSetup) -> TrainingResult:
    vocabulary, (states, actions) = setup.vocabulary, setup.steps
    choice_sets = Choices(vocabulary.facts(states), actions).sets.merge_duplicates()
    features = compute_pattern_inputs(choice_sets.patterns)
    empirical_counts = choice_sets.sample_weight @ features[choice_sets.chosen]

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = features @ weights
        exp_scores = np.exp(scores - scores.max())
        totals = choice_sets.pattern_counts @ exp_scores
        expected_counts = (
            exp_scores * (choice_sets.pattern_counts.T @ (choice_sets.sample_weight / totals))
        ) @ features
        loss = (
            choice_sets.sample_weight @ (np.log(totals) + scores.max()) - empirical_counts @ weights
        )
        return (
            loss + _RIDGE * weights @ weights / 2,
            expected_counts - empirical_counts + _RIDGE * weights,
        )

    weights = minimize(
        compute_loss_and_gradient, 0 * empirical_counts, jac=True, method="L-BFGS-B"
    ).x

    def select_actions(states: np.ndarray) -> np.ndarray:
        legal = ground_atoms(vocabulary.facts(states), list_atoms(vocabulary, numeric=True))
        return legal.to_dense_scores(compute_pattern_inputs(legal.patterns) @ weights).argmax(
            axis=1
        )

    return TrainingResult(select_actions)
