from contextlib import chdir

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
import logic_reward
from benchmarks.snippets import read_python_blocks, run_blocks
from logic_envs.blocks_world import experts
from logic_reward.cli.show import show
from tests.logic_reward.examples import UNSTACK, make_bits_env, run_episodes

EXPERTS = {"gn1": experts.mask_gn1_moves, "unstack-all": experts.mask_unstack_all_moves}


@pytest.fixture(scope="module")
def page(blocks_model, tmp_path_factory):
    """Run the snippets of docs/rules.md, and return their namespace."""
    with chdir(tmp_path_factory.mktemp("page")):
        blocks_model.save("run")
        return run_blocks(read_python_blocks("docs/rules.md"))


@pytest.fixture(scope="module")
def mixed(page, tmp_path_factory):
    """Return the directory of a model of two experts, of which the first is more common."""
    directory = tmp_path_factory.mktemp("mixed")
    page["mixed"].save(directory)
    return directory


def test_rules_page_snippets_run_and_edit_model(page):
    sizes = [len(page[name].rules) for name in ("shorter", "model", "edited")]
    assert sizes == [1, 2, 3]
    assert UNSTACK in page["refitted"].rules.rules
    assert page["step"].chosen.fired
    assert 'holds(0,"goal_on",' in page["facts"]


@pytest.mark.parametrize(("strategy", "expert"), list(enumerate(EXPERTS)))
def test_mixture_identifies_and_imitates_both_experts(mixed, strategy, expert):
    model, env = logic_reward.load(mixed), gym.make("LogicBlocksWorld-v0", size=12)
    episodes = logic_envs.demonstrate(env, 40, expert=expert, seed=5)
    assert len(model.strategies) == 2
    assert (model.strategy_of(episodes) == strategy).mean() >= 0.95
    assert model.explain(episodes[0]).tree == model.tree(strategy)
    states = np.concatenate([episode.obs[:-1] for episode in episodes])
    acceptable = EXPERTS[expert](model.vocabulary.facts(states)).reshape(len(states), -1)
    for kind in ("ppo", "rules"):
        actions, _ = model.policy(env, kind, strategy=strategy).predict(states, deterministic=True)
        assert acceptable[np.arange(len(states)), actions].mean() >= 0.98


def test_show_prints_every_strategy(mixed, capsys):
    show(mixed)
    output = capsys.readouterr().out
    for number, (prior, tree) in enumerate(logic_reward.load(mixed).strategies):
        assert f"# strategy {number}: {prior:.0%} of episodes\n{tree}\n" in output


@pytest.mark.parametrize("edited", [0, 1])
def test_editing_strategy_preserves_other_policy(mixed, blocks_env, edited):
    model = logic_reward.load(mixed)
    changed = model.with_size(1, strategy=edited)
    with pytest.raises(ValueError, match="no trained policy"):
        changed.policy(blocks_env, strategy=edited)
    before, after = (
        variant.policy(blocks_env, strategy=1 - edited) for variant in (model, changed)
    )
    assert before.heads.weight.equal(after.heads.weight)
    with pytest.raises(ValueError, match="strategy must be an integer from 0 to 1"):
        model.policy(blocks_env, strategy=2)


def test_automatic_strategy_count_matches_single_strategy_fit():
    env = make_bits_env()
    demos = run_episodes(env, env.answer, 20)
    auto, one = (logic_reward.fit(demos, env, timesteps=2048, strategies=n) for n in (None, 1))
    assert auto.strategies == one.strategies
    np.testing.assert_equal(auto.policy_weights, one.policy_weights)
    with pytest.raises(ValueError, match="strategies must be"):
        logic_reward.fit(demos, env, strategies=0)
    wider = [{"obs": np.ones((1, 4)), "acts": [0], "next_obs": np.ones((1, 4)), "dones": [True]}]
    with pytest.raises(ValueError, match=r"shape \(3,\), .*but this is .* shape \(4,\)"):
        auto.strategy_of(wider)
