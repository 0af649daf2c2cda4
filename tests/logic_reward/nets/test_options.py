"""The options of `from_env` hold in soft rules, in distillation and after loading."""

from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO

import logic_envs
from logic_reward import LogicPolicy, LogicRewardNet
from tests.logic_reward.examples import (
    BUILD,
    Signals,
    make_bits_env,
    make_bits_vocabulary,
    run_episodes,
)

STATES = np.int8(list(product([0, 1], repeat=4)))
LABELS = (STATES[:, 0] & STATES[:, 1]) | (STATES[:, 2] & STATES[:, 3])
NAMES = ["a", "b", "c", "d"]
ENV = Signals(gym.spaces.MultiBinary(4), lambda bits: (bits[0] & bits[1]) | (bits[2] & bits[3]))


def make_net(demonstrations=None, **options):
    return LogicRewardNet.from_env(ENV, demonstrations, feature_names=NAMES, **options)


def train_net(net, labels=LABELS, step_count=100):
    optimiser = torch.optim.Adam(net.parameters())
    for _ in range(step_count):
        optimiser.zero_grad()
        (-net(*net.preprocess(STATES, labels)).mean()).backward()
        optimiser.step()
    return net


def compute_log_odds(net):
    return net.predict(STATES, np.ones(16, dtype=int)) - net.predict(STATES, np.zeros(16, int))


def get_predicate_names(tree):
    return {atom.name for atom in tree.atoms}


@pytest.fixture(params=["created", "loaded"])
def make_stored_net(request, tmp_path):
    def make_or_load_net(**options):
        make_net(**options).save(tmp_path)
        return (
            make_net(**options)
            if request.param == "created"
            else LogicRewardNet.load(tmp_path, ENV)
        )

    return make_or_load_net


def test_unconstrained_net_learns_both_conjunctions():
    net = train_net(make_net())
    assert np.array_equal(compute_log_odds(net) > 0, LABELS)
    assert get_predicate_names(net.rules) == set(NAMES)


def test_banned_feature_affects_neither_reward_nor_rules(make_stored_net):
    net = train_net(make_stored_net(bans=["a"]))
    without_a, with_a = compute_log_odds(net).reshape(2, 8)
    assert with_a == pytest.approx(without_a, abs=1e-5)
    assert np.ptp(with_a) > 2
    assert get_predicate_names(net.rules) == {"b", "c", "d"}


def test_max_rules_limits_reward_and_rules(make_stored_net):
    net = train_net(make_stored_net(max_rules=np.int64(1)))
    assert len(net.rules) == 1
    # No single conjunction separates the labels.
    log_odds = compute_log_odds(net)
    assert log_odds[LABELS == 1].min() <= log_odds[LABELS == 0].max()


def test_max_rules_leaves_enough_capacity():
    assert np.array_equal(compute_log_odds(train_net(make_net(max_rules=4))) > 0, LABELS)


@pytest.mark.parametrize("options", [{"max_literals": 1}, {"hinge": False}])
def test_reward_without_conjunctions_is_additive(make_stored_net, options):
    net = train_net(make_stored_net(**options))
    inputs, log_odds = np.column_stack([STATES, np.ones(16)]), compute_log_odds(net)
    assert np.ptp(log_odds) > 2
    assert inputs @ np.linalg.lstsq(inputs, log_odds)[0] == pytest.approx(log_odds, abs=1e-3)
    assert net.rules.hinge == options.get("hinge", True)
    assert all(len(rule.literals) <= options.get("max_literals", 4) for rule in net.rules.rules)


def test_shared_weight_holds_after_gradient_steps():
    pins = ["action_1, a", "action_1, b"]
    net = train_net(make_net(pins=pins, max_rules=2, shared_weight=True), STATES[:, 0])
    neither, only_b, only_a, _ = compute_log_odds(net)[::4]
    assert only_a == pytest.approx(only_b, abs=1e-4)
    assert only_a > neither
    assert len({node.weight for node in net.rules}) == 1


def test_pin_without_demonstrations_is_kept_and_trained(make_stored_net):
    net = make_stored_net(pins=["action_1, a, b"], bans=["a"])
    assert compute_log_odds(net).tolist() == pytest.approx([0] * 12 + [1] * 4, abs=1e-6)
    train_net(net)
    assert np.array_equal(compute_log_odds(net) > 0, LABELS)
    rules_with_a = [rule for rule in net.rules.rules if "a" in str(rule).split(", ")]
    assert list(map(str, rules_with_a)) == ["action_1, a, b"]


def test_distillation_without_polish_respects_constraints():
    rules = train_net(make_net(polish=False, bans="a", max_rules=2), STATES[:, 1]).rules
    assert 1 <= len(rules) <= 2
    assert "b" in get_predicate_names(rules)
    assert "a" not in get_predicate_names(rules)


def test_search_options_apply_to_initial_rules():
    demos = run_episodes(ENV, ENV.answer, 10)
    assert len(make_net(demos, warm_start=False).rules) == 0
    assert set(make_net(demos).rules.rules) < set(make_net(demos, top_k=6).rules.rules)


def test_options_outside_vocabulary_are_rejected():
    with pytest.raises(ValueError, match="default_action must be one of"):
        make_net(default_action="wait")
    with pytest.raises(ValueError, match="Cannot pin"):
        make_net(pins=[BUILD])


@pytest.mark.parametrize(
    "option", [{"activation_fn": torch.nn.ReLU}, {"ortho_init": False}, {"net_arch": [8]}]
)
def test_policy_rejects_architecture_options(option):
    with pytest.raises(TypeError, match=f"does not support {next(iter(option))}"):
        PPO(
            LogicPolicy,
            make_bits_env(),
            policy_kwargs={"vocabulary": make_bits_vocabulary(), **option},
        )


def test_policy_is_rebuilt_from_constructor_parameters():
    env = gym.make("LogicSorting-v0")
    options = {"vocabulary": logic_envs.vocabulary(env), "optimizer_class": torch.optim.SGD}
    policy = PPO(LogicPolicy, env, policy_kwargs=options).policy
    assert isinstance(
        LogicPolicy(**policy._get_constructor_parameters()).optimizer, torch.optim.SGD
    )


def test_gradient_steps_keep_fitted_shared_weight():
    net = make_net(run_episodes(ENV, ENV.answer, 20), shared_weight=True)
    expected = compute_log_odds(net)
    train_net(net, 1 - LABELS, step_count=3)
    assert compute_log_odds(net) == pytest.approx(expected, abs=0.01)
