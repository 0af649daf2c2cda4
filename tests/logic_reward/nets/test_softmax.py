import numpy as np
import pytest
import torch

from logic_reward.nets.softmax import LegalSoftmax
from logic_reward.nets.tensors import expand_logits
from logic_reward.rules.patterns import GroundActions

# Three states, four actions, three patterns.
STATE, ACTION, PATTERN = np.array([[0, 0, 0, 1, 2, 2], [0, 2, 3, 1, 0, 3], [0, 1, 1, 2, 2, 0]])
LEGAL = GroundActions(None, STATE, ACTION, PATTERN, (3, 4))


@pytest.mark.parametrize("scale", [1, 100])
def test_softmax_matches_dense_values_and_gradients(scale):
    outputs = torch.tensor([[0.3 * scale, 1], [-1.0 * scale, 2], [0.9 * scale, 4]]).double()
    outputs, actions = outputs.requires_grad_(), np.array([2, 1, 3])
    softmax = LegalSoftmax(LEGAL, outputs)
    table = torch.distributions.Categorical(logits=expand_logits(LEGAL, outputs[:, 0]))
    features = outputs[:, 1][np.array([[0, 0, 1, 1], [0, 2, 0, 0], [2, 0, 0, 0]])]
    uniform = torch.tensor([[2, 0, 2, 2], [0, 6, 0, 0], [3, 0, 0, 3]]).double() / 6
    pooled = [(weights * features).sum(dim=1) for weights in (uniform, table.probs.detach())]
    for actual, expected in (
        (softmax.compute_log_probabilities(actions), table.log_prob(torch.tensor(actions))),
        (softmax.entropy, table.entropy()),
        (softmax.pooled, torch.stack(pooled, dim=1)),
    ):
        torch.testing.assert_close(actual, expected)
        gradients = (
            torch.autograd.grad(e.sum(), outputs, retain_graph=True) for e in (actual, expected)
        )
        torch.testing.assert_close(*gradients)
    illegal = softmax.compute_log_probabilities(np.array([1, 0, 2]))
    assert illegal.isfinite().all()
    assert illegal.exp().tolist() == [0, 0, 0]


def test_sample_frequencies_match_probabilities():
    torch.manual_seed(0)
    softmax = LegalSoftmax(LEGAL, torch.tensor([[2.0, 1], [1, 1], [6, 1]]).log())
    frequencies = np.eye(4)[[softmax.sample() for _ in range(2000)]].mean(axis=0)
    expected = np.array([[0.5, 0, 0.25, 0.25], [0, 1, 0, 0], [0.75, 0, 0, 0.25]])
    assert frequencies == pytest.approx(expected, abs=0.03)
    assert np.array_equal(frequencies > 0, expected > 0)


def test_state_without_legal_action_pools_to_zero():
    legal = GroundActions(None, STATE, ACTION, PATTERN, (4, 4))
    assert LegalSoftmax(legal, torch.ones(3, 2)).pooled.tolist() == [[1, 1]] * 3 + [[0, 0]]
