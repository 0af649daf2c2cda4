"""Select the objective that is the likelihood of a dataset's output distribution."""

from dataclasses import replace

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.base import Objective
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.objectives.multilabel import MultiLabel
from logic_reward.objectives.regression import Regression
from logic_reward.rules.distributions import Categorical, Gaussian

# Printed weights have three significant digits, so a smaller deviation would be rounding error.
_MIN_RELATIVE_STD = 0.01


def make_likelihood(dataset: DecisionDataset) -> Objective:
    """Return the negative log-likelihood of the decisions of `dataset.split_components()`."""
    distribution = dataset.distribution
    if isinstance(distribution, Categorical):
        objective = ChoiceLikelihood()
        # The outputs of different components have no common intercept.
        objective.can_merge_actions = distribution.is_single_choice
        return objective
    actions = np.concatenate([batch.actions for batch in dataset.batches])
    values = actions.T.ravel()
    if isinstance(distribution, Gaussian):
        std = np.where(np.ptp(actions, axis=0) > 0, actions.std(axis=0), distribution.std)
        outputs = replace(distribution, std=tuple(std.tolist()))
        return Regression(values, outputs, _MIN_RELATIVE_STD)
    return MultiLabel(values == 1, np.ones(len(values)))
