import numpy as np
import pandas as pd
import pytest

from logic_reward.data.logs import read_log
from logic_reward.data.tables.transitions import build_transitions
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.tabular import TransitionCounts


def make_batch(ages, actions, **columns):
    frame = pd.DataFrame({"e": 0, "t": range(len(ages)), "age": ages, "a": actions, **columns})
    terminated = "over" if columns else None
    decisions = build_transitions(read_log(frame, episode="e", time="t", action="a"), terminated)
    return TransitionBatch(decisions.batches[0], None, 0.9, seed=0)


def build_mdp(batch):
    return TransitionCounts.from_batches([batch.group]).build_mdp(len(batch), smooth=False)


def get_probabilities(mdp, age, action):
    ages = mdp.facts.observations["age"].ravel()
    pair = (ages[mdp.legal.state] == age) & (mdp.legal.action == action)
    return mdp.transitions[np.flatnonzero(pair)].toarray()[0, np.argsort(ages)]


def test_unobserved_pairs_use_marginal_or_shift_prior():
    ages = [0, 1, 2, 0, 1, 2, 3, 0, 1] * 10
    actions = ["grow" if after else "reset" for after in [*ages[1:], 0]]
    mdp = build_mdp(make_batch(ages, actions))
    assert get_probabilities(mdp, age=0, action=1) == pytest.approx([1, 0, 0, 0], abs=0.02)
    # Age 4 was never seen, so growing at 3 stays there.
    assert get_probabilities(mdp, age=3, action=0) == pytest.approx([0, 0, 0, 1], abs=0.02)


@pytest.mark.parametrize(("is_terminated", "expected"), [(True, 0.5), (False, 1.0)])
def test_only_termination_removes_successor_mass(is_terminated, expected):
    batch = make_batch([0, 0, 0], ["grow", "reset", "grow"], over=[False, False, is_terminated])
    assert get_probabilities(build_mdp(batch), age=0, action=0) == pytest.approx([expected])


def test_nonrecurring_states_give_no_tabular_model():
    batch = make_batch(np.arange(50) / 7, ["grow", "reset"] * 25)
    assert not TransitionCounts.from_batches([batch.group]).has_recurring_pairs


def test_action_noise_is_pooled_over_states():
    """With 100 steps per pair, a pair's own frequency has a standard error of 0.04."""
    rng, ages = np.random.default_rng(0), [0]
    successors, actions = (
        np.array([np.roll(range(20), 1), rng.permutation(20)]),
        rng.integers(2, size=4000),
    )
    for action in actions[:-1] ^ (rng.random(3999) < 0.2):
        ages.append(successors[action, ages[-1]])
    batch = make_batch(ages, np.array(["a", "b"])[actions])
    mdp = TransitionCounts.from_batches([batch.group]).build_mdp(len(batch), smooth=True)
    for age in np.flatnonzero(successors[0] != successors[1]):
        assert get_probabilities(mdp, age, 0)[successors[:, age]] == pytest.approx(
            [0.8, 0.2], abs=0.025
        )
