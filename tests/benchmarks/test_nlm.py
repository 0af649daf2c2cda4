import numpy as np
import torch

import logic_envs
from benchmarks.baselines import nlm
from benchmarks.baselines.training import TrainingSetup
from benchmarks.instances import Instances, make_env
from benchmarks.methods import restrict_to_relations


def train_from_relations(task, sizes, depth, validation_size, expert=None):
    env = make_env(task, sizes)
    demonstrations = logic_envs.demonstrate(env, 200, expert=expert, seed=0)
    validation = [
        Instances(env, 20, seed=1),
        Instances(make_env(task, validation_size), 10, seed=2),
    ]
    setup = TrainingSetup(env, demonstrations, logic_envs.vocabulary(env), 0, validation)
    return nlm.train_policy(restrict_to_relations(setup), depth).act


def count_min_swaps(values):
    values, swaps = list(values), 0
    for index in range(len(values)):
        while (target := values[index]) != index:
            values[index], values[target], swaps = values[target], target, swaps + 1
    return swaps


def test_nlm_sorts_optimally_at_size_40():
    act = train_from_relations("Sorting", (4, 8), 4, 16, expert="selection")
    env = make_env("Sorting", 40)
    starts = [episode.obs[0, 1:] for episode in logic_envs.demonstrate(env, 10, seed=3)]
    assert Instances(env, 10, seed=3).count_moves(act).tolist() == list(
        map(count_min_swaps, starts)
    )


def test_nlm_solves_blocks_world_at_size_10():
    act = train_from_relations("BlocksWorld", (4, 8), 5, 10)
    assert np.isfinite(Instances(make_env("BlocksWorld", 10), 30, seed=3).count_moves(act)).all()


def test_nlm_scores_are_invariant_to_padding():
    vocabulary, scores = logic_envs.vocabulary(make_env("Sorting", 4), "primitive"), []
    torch.manual_seed(0)
    machine = nlm.LogicMachine(vocabulary, depth=3)
    for capacity in (4, 7):
        state, _ = make_env("Sorting", (4, capacity)).reset(options={"start": [2, 0, 3, 1]})
        scores.append(machine(vocabulary.facts(state[None])).view(capacity, capacity)[:4, :4])
    assert len(scores[0].unique()) > 2
    torch.testing.assert_close(*scores)
