import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import logic_envs
import logic_reward
from logic_reward.data.splits import split_by_group
from logic_reward.metrics.size_table import build_size_table
from logic_reward.pipelines.preparation import prepare_training_data
from logic_reward.pipelines.warm_start import make_training_evaluator, run_warm_start
from logic_reward.search.config import RuleSettings
from logic_reward.search.generator import TreeGenerator
from logic_reward.selection.rollout_evaluator import RolloutEvaluator
from logic_reward.selection.significance import is_significant_gain
from tests.logic_reward.examples import BUILD

BLOCKS = gym.make("LogicBlocksWorld-v0", size=6)
KEYS = {"episode": "episode", "time": "step", "action": "action", "history": False}


def fit_warm_start(env, demos, predicates="full"):
    prepared, settings = prepare_training_data(env, demos, predicates, RuleSettings())
    dataset = prepared.decisions
    rollouts = RolloutEvaluator(env, dataset.select_rows(~dataset.folds.is_held_out), 0)
    evaluator, rng = make_training_evaluator(dataset, settings), np.random.default_rng(0)
    return dataset, run_warm_start(evaluator, settings, TreeGenerator(), rollouts, rng)


def test_folds_are_balanced_and_split_no_group():
    groups = np.random.default_rng(0).integers(50, size=1000) * 7
    table = pd.crosstab(groups, split_by_group(groups, 3).fold) > 0
    assert (table.sum(axis=1) == 1).all()
    assert table.sum().tolist() == [10] * 5


def test_nine_groups_give_no_held_out_set():
    split = split_by_group(np.repeat(np.arange(9), 20))
    assert not split.is_held_out.any()
    assert set(split.fold) == set(range(5))


def test_significance_matches_t_statistic_of_cluster_sums():
    rng, clusters, outcomes = np.random.default_rng(0), np.repeat(np.arange(12), 30), set()
    for _ in range(100):
        gains = rng.normal(0.5, 1, 12)[clusters] + rng.normal(size=360)
        expected = stats.ttest_1samp(gains.reshape(12, 30).sum(axis=1), 0).statistic > 2
        outcomes.add(expected)
        assert is_significant_gain(gains, clusters) == expected
    assert outcomes == {True, False}


@pytest.mark.parametrize("predicates", ["full", "primitive"])
def test_held_out_episodes_do_not_influence_rules_or_weights(predicates):
    env = gym.make("LogicShortestPath-v0", size=8)
    demos = logic_envs.demonstrate(env, 60, noise=0.1, seed=0)
    dataset, original = fit_warm_start(env, demos, predicates)
    held_out = dataset.episode[dataset.folds.is_held_out]
    random_demos = logic_envs.demonstrate(env, 60, noise=1.0)
    corrupted = [(random_demos if index in held_out else demos)[index] for index in range(60)]
    other = fit_warm_start(env, corrupted, predicates)[1]
    assert len(set(held_out)) == 12
    assert len(original.tree) > 0
    assert [(n.rule, n.weight) for n in other.tree] == [(n.rule, n.weight) for n in original.tree]
    losses = [
        build_size_table(r.selection, r.tree)[len(r.tree)].held_out_loss for r in (original, other)
    ]
    assert losses[1] > 2 * losses[0]


def test_size_table_matches_direct_counts():
    dataset, result = fit_warm_start(BLOCKS, logic_envs.demonstrate(BLOCKS, 100, noise=0.2))
    table, (batch,) = build_size_table(result.selection, result.tree), dataset.batches
    is_active = (batch.facts["goal_on"] & batch.facts["placed"][:, None]).reshape(len(batch), -1)
    is_active &= batch.facts.legal
    followed = is_active[np.arange(len(batch)), batch.actions].sum()
    evidence = table[2].evidence[table[2].tree.rules.index(BUILD)]
    assert table.chosen == 2
    assert evidence.precision == pytest.approx(followed / is_active.any(axis=1).sum())
    assert evidence.recall == pytest.approx(followed / np.count_nonzero(batch.actions))
    assert evidence.stability == 1
    assert min(row.stability for row in table[3].evidence) == 0
    assert table[0].held_out_loss > table[1].held_out_loss > table[2].held_out_loss
    assert [line.split()[1] for line in str(table).splitlines() if line[0] == "*"] == ["2"]


def test_random_expert_gets_no_rule():
    _, result = fit_warm_start(BLOCKS, logic_envs.demonstrate(BLOCKS, 40, noise=1.0))
    assert str(result.tree).startswith("no rule helps")


def test_stability_falls_for_rule_with_evidence_in_one_fold():
    rng, rows = np.random.default_rng(0), np.arange(2000)
    table = pd.DataFrame(
        {"episode": rows // 10, "step": rows % 10, "common": rng.random(2000) < 0.3}
    )
    table["rare"] = (split_by_group(table.episode.to_numpy()).fold == 2) & (rng.random(2000) < 0.3)
    is_acting = (table.common | table.rare) ^ (rng.random(2000) < 0.02)
    model = logic_reward.fit(table.assign(action=np.where(is_acting, "go", "none")), **KEYS)
    row = model.sizes()[len(model.rules)]
    stability = {str(r): e.stability for r, e in zip(row.tree.rules, row.evidence, strict=True)}
    assert stability == {"go, common": 1, "go, rare": 0.8}
    # The fold without that evidence mispredicts it, which an in-sample score would hide.
    in_sample = (model.predict(table) == np.where(is_acting, "go", "none")).mean()
    expected = in_sample - (table.rare & ~table.common).mean()
    assert model.assessment.overall["rules"].right == pytest.approx(expected, abs=0.003)
