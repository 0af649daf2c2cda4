"""Each baseline must reach a minimum accuracy on a small task."""

import numpy as np
import pytest
import torch

import logic_envs
from benchmarks.baselines import (
    airl,
    behaviour_cloning,
    deep_pqr,
    gail,
    maxent_irl,
    memnn,
    stock_airl,
)
from benchmarks.baselines.training import TrainingSetup
from benchmarks.instances import Instances, make_env
from benchmarks.methods import restrict_to_relations
from logic_envs.core.task import WAIT, get_task


def make_setup(task, size, max_rounds=None):
    env = make_env(task, size)
    demonstrations = logic_envs.demonstrate(env, 100, seed=0)
    validation = [Instances(env, 20, seed=1)]
    return TrainingSetup(env, demonstrations, logic_envs.vocabulary(env), 0, validation, max_rounds)


def measure_accuracy(setup, act):
    """Return the rates of optimal swaps of the actor and of a uniformly random legal policy."""
    episodes = logic_envs.demonstrate(setup.env, 100, expert="selection", seed=2)
    facts = setup.vocabulary.facts(np.concatenate([episode.obs[:-1] for episode in episodes]))
    optimal = (facts["same_rank"] | facts["same_rank"].swapaxes(1, 2)).reshape(len(facts), -1)
    optimal &= facts.legal & (np.arange(optimal.shape[1]) != WAIT)
    chosen = optimal[np.arange(len(facts)), act(facts.observations)]
    return chosen.mean(), (optimal.sum(axis=1) / facts.legal.sum(axis=1)).mean()


@pytest.mark.parametrize("method", [maxent_irl, deep_pqr, behaviour_cloning, airl, gail])
def test_baseline_with_predicates_learns_optimal_swaps(method):
    setup = make_setup("Sorting", 6, max_rounds=8)
    accuracy, chance = measure_accuracy(setup, method.train_policy(setup).act)
    assert chance < 0.3
    assert accuracy > 0.95


def test_memory_network_beats_chance_from_relations():
    setup = make_setup("Sorting", 5, max_rounds=3)
    accuracy, chance = measure_accuracy(setup, memnn.train_policy(restrict_to_relations(setup)).act)
    assert accuracy > chance + 0.3


def test_stock_airl_beats_chance_from_raw_observations():
    setup = make_setup("Sorting", 3, max_rounds=12)
    accuracy, chance = measure_accuracy(setup, stock_airl.train_policy(setup).act)
    assert accuracy > chance + 0.25


def test_training_keeps_best_round_and_stops_after_two_expert_level_rounds():
    setup, counter = make_setup("Sorting", 4), torch.nn.Module()
    counter.register_buffer("rounds", torch.tensor(0))
    expert = get_task(setup.env).expert(None)(np.random.default_rng(0))

    def run_training(expert_rounds):
        counter.rounds.zero_()
        act = lambda states: expert(states) * (counter.rounds.item() in expert_rounds)  # noqa: E731
        result = setup.train_network(counter, act, lambda: counter.rounds.add_(1), rounds=6)
        return result.rounds, counter.rounds.item()

    assert run_training({3}) == (3, 3)
    assert run_training({2, 4, 5}) == (4, 4)
