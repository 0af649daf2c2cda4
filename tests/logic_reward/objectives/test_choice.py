from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, sparse

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.objectives.choice import Adversarial, ChoiceLikelihood
from logic_reward.rules.patterns import Patterns
from tests.logic_reward.examples import make_rule, parse_atom


def make_choice_sets(pattern_counts, chosen, targets=None):
    pattern_counts = np.array(pattern_counts, dtype=float)
    count = pattern_counts.shape[1]
    patterns = Patterns((parse_atom("go"),), (), np.zeros(count, int), np.empty((0, count)))
    targets = np.empty((len(chosen), 0)) if targets is None else np.array(targets)
    return ChoiceSets(
        patterns, sparse.csr_array(pattern_counts), np.array(chosen), targets, np.ones(len(chosen))
    )


def test_likelihood_mixes_softmax_with_uniform_noise():
    scores = np.log([[6.0, 1.0]])
    losses = ChoiceLikelihood().compute_losses(
        make_choice_sets([[1, 2], [1, 2]], [0, 1]), scores, np.array([0.3])
    )
    assert np.exp(-losses[0]) == pytest.approx([0.7 * 6 / 8 + 0.1, 0.7 / 8 + 0.1])


def test_discriminator_equals_p_over_p_plus_pi():
    objective = Adversarial(np.array([True, False]), np.log([0.25, 0.25]))
    choice_sets = make_choice_sets([[1, 2], [1, 2]], [0, 0], objective.build_targets(None))
    losses = objective.compute_losses(choice_sets, np.log([[6.0, 1.0]]), np.array([0.0]))
    assert np.exp(-losses[0]) == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("adversarial", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_batched_fit_matches_scipy_optimum(adversarial, seed):
    rng = np.random.default_rng(seed)
    activations = rng.integers(2, size=(12, 3)).astype(float)
    pattern_counts = (
        rng.integers(3, size=(600, 12)) + np.eye(12, dtype=int)[rng.integers(12, size=600)]
    )
    odds = pattern_counts * np.exp(activations @ [4.0, 2.0, -1.5])
    policy = pattern_counts / pattern_counts.sum(axis=1, keepdims=True)
    is_expert = np.arange(600) < (300 if adversarial else 600)
    probabilities = np.where(
        is_expert[:, None], 0.85 * odds / odds.sum(1, keepdims=True) + 0.15 * policy, policy
    )
    chosen = [rng.choice(12, p=row) for row in probabilities]
    objective = (
        Adversarial(is_expert, -np.log(pattern_counts.sum(1)))
        if adversarial
        else ChoiceLikelihood()
    )
    choice_sets = make_choice_sets(pattern_counts, chosen, objective.build_targets(chosen))

    def compute_loss(point):
        total = objective.compute_losses(
            choice_sets, (activations @ point[:3])[None], point[3:]
        ).sum()
        return total + 0.01 * point[:3] @ point[:3]

    reference = optimize.minimize(
        compute_loss, [1, 1, 1, 0.1], bounds=[(0, 70)] * 3 + [(1e-3, 0.9)]
    )
    fit = objective.fit(choice_sets, np.column_stack([np.ones(12), activations])[None])
    assert compute_loss(np.append(fit.coefficients[0, 1:], fit.noise)) < reference.fun + 0.1
    # The third rule's true weight is negative, which this objective does not allow.
    assert fit.coefficients[0, 3] == 0


def test_projection_preserves_total_loss():
    rng = np.random.default_rng(0)
    choice_sets = make_choice_sets(rng.integers(1, 3, size=(200, 4)), rng.integers(4, size=200))
    activations = np.array([[1.0], [1.0], [0.0], [0.0]])
    choice_sets = replace(
        choice_sets,
        patterns=replace(
            choice_sets.patterns, atoms=(parse_atom("a"),), context_values=activations.T
        ),
    )
    projected, columns = choice_sets.project_onto_rules([make_rule("go", "a")])
    assert len(projected) <= 18
    expected = (
        ChoiceLikelihood().compute_losses(choice_sets, 2 * activations.T, np.array([0.1])).sum()
    )
    actual = (
        ChoiceLikelihood().compute_losses(projected, 2 * columns.T, np.array([0.1]))
        @ projected.sample_weight
    )
    assert actual == pytest.approx(expected)
