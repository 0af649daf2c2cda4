"""The censored regression equals a direct maximisation of SciPy's likelihood."""

import numpy as np
import pytest
from scipy import optimize, stats

from logic_envs import Vocabulary
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.objectives.likelihood import make_likelihood
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.search.evaluator import CandidateEvaluator


@pytest.mark.parametrize("std", [0.05, 2.0])
def test_censored_fit_equals_scipy_optimum(std):
    rng = np.random.default_rng(0)
    states = rng.normal(0, 0.01, 500)
    actions = rng.normal(0.5 - 300 * states, std).clip(-1, 2)

    def compute_loss(point):
        parameters = point[0] + point[1] * states, point[2]
        tails = np.where(
            actions > 0, stats.norm.logsf(2, *parameters), stats.norm.logcdf(-1, *parameters)
        )
        return -np.where(
            np.isin(actions, (-1, 2)), tails, stats.norm.logpdf(actions, *parameters)
        ).sum()

    expected = optimize.minimize(compute_loss, [0.5, -300, std], method="Nelder-Mead").x
    vocabulary = Vocabulary("line", actions=["push"])
    vocabulary.add_predicate(ColumnTest(Column("x"), "amount").predicate())
    batch = DecisionBatch.from_transitions(vocabulary.facts(states), actions[:, None])
    dataset = DecisionDataset(vocabulary, (batch,), distribution=Gaussian((-1,), (2,), (1,)))
    evaluator = CandidateEvaluator(dataset.split_components(), make_likelihood(dataset))
    (fitted,) = evaluator.fit([[Rule(Atom("push"), [Literal(Atom("x", numeric=True))])]])
    actual = [*fitted.intercepts, *fitted.weights, *evaluator.to_tree(fitted).distribution.std]
    assert actual == pytest.approx(expected, rel=0.02)
    assert fitted.loss == pytest.approx(compute_loss(actual))
