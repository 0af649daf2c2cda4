import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from imitation.algorithms.adversarial.airl import AIRL
from imitation.algorithms.adversarial.gail import GAIL, RewardNetFromDiscriminatorLogit
from imitation.rewards.reward_nets import BasicPotentialMLP, NormalizedRewardNet, ShapedRewardNet
from imitation.rewards.reward_wrapper import RewardVecEnvWrapper
from imitation.rewards.serialize import load_reward
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor

import logic_envs
from logic_reward import (
    CenteredRewardNet,
    LogicPolicy,
    LogicRewardNet,
    LogicVecEnv,
    as_trajectories,
)
from tests.logic_reward.api.test_action_spaces import RandomStates
from tests.logic_reward.examples import (
    BUILD,
    GN1,
    Signals,
    compute_mean_return,
    compute_success_rate,
    make_bits_env,
    run_episodes,
)

ENV = gym.make("LogicBlocksWorld-v0", size=3)
STATE = ENV.reset(options={"start": [0, 0, 1], "goal": [2, 0, 0]})[0]
LEGAL, SCORES = [0, 11, 12, 14], np.array([0.0, 0.5, 9.5, 0.5])


def make_batch(actions):
    states = np.tile(STATE, (len(actions), 1))
    return states, np.array(actions), states, np.zeros(len(actions), dtype=bool)


def make_net(**settings):
    net = LogicRewardNet.from_env(ENV, **settings)
    net.rules = GN1
    return net


def make_stock_trainer(
    trainer, venv, demos, net, log_directory, policy=LogicPolicy, **ppo_settings
):
    policy_kwargs = {"vocabulary": net.vocabulary} if policy is LogicPolicy else None
    settings = {"gamma": 0, "ent_coef": 0.01, "policy_kwargs": policy_kwargs, **ppo_settings}
    ppo = PPO(policy, venv, 3e-3, 1024 // venv.num_envs, 256, 4, seed=0, **settings)
    return trainer(
        demonstrations=as_trajectories(demos),
        demo_batch_size=256,
        venv=venv,
        gen_algo=ppo,
        reward_net=net,
        n_disc_updates_per_round=8,
        allow_variable_horizon=True,
        custom_logger=configure(log_directory, []),
    )


def test_reward_equals_log_softmax_of_scores():
    expected = SCORES - np.log(np.exp(SCORES).sum())
    assert make_net().predict(*make_batch(LEGAL)) == pytest.approx(expected, abs=1e-5)
    assert make_net(normalize=False).predict(*make_batch(LEGAL)) == pytest.approx(SCORES)


def test_illegal_action_reward_is_margin_below_lowest_legal():
    rewards = make_net().predict(*make_batch([*LEGAL, 5]))
    assert rewards[-1] == pytest.approx(rewards[:-1].min() - 5)


@pytest.mark.parametrize("trained", [False, True])
def test_prediction_methods_agree_after_save_and_load(trained, tmp_path):
    net, transitions = make_net(), make_batch(range(16))
    if trained:
        optimiser = torch.optim.Adam(net.parameters(), 0.02)
        for _ in range(3):
            (-net(*net.preprocess(*make_batch([14]))).sum()).backward()
            optimiser.step()
    expected = net.predict(*transitions)
    assert np.allclose(expected, make_net().predict(*transitions)) != trained
    assert net(*net.preprocess(*transitions)).detach().numpy() == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(net.predict_processed(*transitions), expected)
    new_net = LogicRewardNet.from_env(ENV, seed=1)
    new_net.load_state_dict(net.state_dict())
    assert np.array_equal(new_net.predict(*transitions), expected)
    net.save(tmp_path / "net")
    for path in (tmp_path / "net", str(tmp_path / "net")):
        loaded = load_reward("LogicRewardNet", path, LogicVecEnv(ENV, 1))
        assert np.array_equal(loaded(*transitions), expected)
    assert LogicRewardNet.load(tmp_path / "net", ENV).rules == net.rules
    with pytest.raises(ValueError, match="learned in a BlocksWorld env, but this is a Sorting env"):
        LogicRewardNet.load(tmp_path / "net", gym.make("LogicSorting-v0"))


def test_wrappers_transform_reward_as_documented():
    net, transitions = make_net(), make_batch(LEGAL)
    plain = net.predict(*transitions)
    normalised = NormalizedRewardNet(net, RunningNorm)
    normalised.predict_processed(*transitions)
    expected = (plain - plain.mean()) / plain.std()
    assert normalised.predict_processed(*transitions) == pytest.approx(expected, abs=1e-3)
    assert CenteredRewardNet(net).predict_processed(*transitions) == pytest.approx(
        plain - plain.mean()
    )
    shaped = ShapedRewardNet(net, BasicPotentialMLP(ENV.observation_space, (8,)), discount_factor=1)
    assert shaped.predict(*transitions) == pytest.approx(plain, abs=1e-5)
    venv = LogicVecEnv(ENV, 4)
    venv.set_options({"start": [0, 0, 1], "goal": [2, 0, 0]})
    assert RewardVecEnvWrapper(venv, net.predict).step(np.array(LEGAL))[1] == pytest.approx(plain)


@pytest.mark.parametrize("trainer", [AIRL, GAIL])
@pytest.mark.slow
def test_stock_trainers_learn_rules_from_scratch(trainer, tmp_path):
    env = gym.make("LogicBlocksWorld-v0", size=6, fixed_horizon=True)
    venv = LogicVecEnv(env, 32)
    net = LogicRewardNet.from_env(venv, normalize=trainer is AIRL, warm_start=False)
    training = make_stock_trainer(trainer, venv, logic_envs.demonstrate(env), net, tmp_path)
    assert len(net.rules) == 0
    assert compute_success_rate(training.policy, env) < 0.5
    training.train(32 * 1024)
    assert compute_success_rate(training.policy, env) >= 0.95
    assert any(set(BUILD.literals) & set(rule.literals) for rule in net.rules.rules)


@pytest.mark.parametrize("space", [gym.spaces.Discrete(4), gym.spaces.MultiDiscrete([3, 2])])
def test_gail_one_hot_codes_are_decoded(space):
    env = Signals(space, lambda observation: int(np.sum(observation) == 1))
    (episode, *_) = demos = run_episodes(env, env.answer, 20)
    net = LogicRewardNet.from_env(env, demos, normalize=False)
    transitions = episode.obs[:-1], episode.acts, episode.obs[1:], np.zeros(20, dtype=bool)
    rewards = RewardNetFromDiscriminatorLogit(net).predict(*transitions)
    assert len(set(rewards)) > 1
    assert rewards == pytest.approx(np.logaddexp(0, net.predict(*transitions)), abs=1e-5)


def test_from_env_fits_rules_to_demonstrations(blocks_env, blocks_demos):
    assert BUILD in LogicRewardNet.from_env(blocks_env, blocks_demos).rules.rules


def make_continuous_task(expert):
    env = Signals(gym.spaces.Box(-1, 1, (8,)), expert)
    return env, run_episodes(env, expert, 400)


def compute_log_odds(net, points):
    states = np.float32(points)
    first, second = (net.predict(states, np.full(len(points), action)) for action in (0, 1))
    return second - first


def test_slopes_of_saved_net_become_rules(tmp_path):
    env, demos = make_continuous_task(lambda state: int(state[0] > 0))
    net, rng = LogicRewardNet.from_env(env, demos), np.random.default_rng(0)
    points, tree = np.float32(rng.uniform(-1, 1, (99, 8))), net.rules
    slopes = rng.normal(0, 0.1, (2, len(net.energy.atoms)))
    truths = np.array([net.vocabulary.facts(points)[atom.name] for atom in net.energy.atoms])
    expected = compute_log_odds(net, points) / 2 + (slopes[1] - slopes[0]) @ truths
    # 0.3.0 scaled the tree's parameters, and stored the slopes beside them.
    state = net.state_dict() | {"energy.steps": torch.tensor(slopes, dtype=torch.float32)}
    for name in ("energy.rule_weights", "energy.intercepts"):
        state[name] = state[name] / 2
    net.load_state_dict(state)
    net.save(tmp_path)
    loaded = LogicRewardNet.load(tmp_path, env)
    assert len(loaded.rules) >= slopes.size > len(tree)
    loaded.rules = loaded.rules
    np.testing.assert_allclose(compute_log_odds(loaded, points), expected, atol=1e-4)


@pytest.mark.parametrize("gamma", [0.0, 0.99])
def test_stock_airl_policy_avoids_early_termination(gamma, tmp_path):
    env = make_bits_env(sudden_death=True)
    demos = run_episodes(env, env.answer, 40)
    venv = DummyVecEnv([lambda: make_bits_env(sudden_death=True)] * 8)
    net = LogicRewardNet(venv.observation_space, venv.action_space)
    with pytest.raises(RuntimeError, match="no predicates until it is passed to a trainer"):
        net.predict(demos[0].obs[:-1], demos[0].acts)
    training = make_stock_trainer(AIRL, venv, demos, net, tmp_path, "MlpPolicy", gamma=gamma)
    training.train(6 * 1024)
    assert compute_mean_return(training.policy, env) == 20


def test_stock_trainer_fits_only_untrained_net_under_its_options(tmp_path):
    env = make_bits_env()
    demos, venv = run_episodes(env, env.answer, 20), DummyVecEnv([make_bits_env] * 8)
    options = {"feature_names": ["a", "b", "c"], "bans": iter(["c"])}
    net = LogicRewardNet.from_env(venv, **options)
    net.save(tmp_path / "net")
    loaded = LogicRewardNet.load(tmp_path / "net", venv)
    for reward_net in (NormalizedRewardNet(net, RunningNorm), loaded):
        training = make_stock_trainer(AIRL, venv, demos, reward_net, tmp_path, "MlpPolicy")
        assert training._disc_opt.param_groups[0]["params"][0] is next(reward_net.parameters())
    assert (net.rules.predicates, len(loaded.rules)) == ({"a"}, 0)


def test_stock_airl_learns_box_actions_without_initial_rules(tmp_path):
    bit, box = gym.spaces.MultiBinary(1), gym.spaces.Box(-3, 3, (1,))
    venv = DummyVecEnv([lambda: RandomStates(copy.deepcopy(bit), box)] * 32)
    net = LogicRewardNet(venv.observation_space, venv.action_space)
    episodes = np.random.default_rng(0).integers(2, size=(20, 21, 1), dtype=np.int8)
    demos = [
        logic_envs.Episode(bits, np.float32(1.2 * bits[:-1] - 0.6), np.zeros(20), False)
        for bits in episodes
    ]
    training = make_stock_trainer(AIRL, venv, demos, net, tmp_path, "MlpPolicy", gamma=0.99)
    training.train(8 * 1024)
    actions = training.policy.predict(np.int8([[0], [1]]), deterministic=True)[0]
    assert actions[:, 0] == pytest.approx([-0.6, 0.6], abs=0.2)


class UserWrapper(VecMonitor):
    def step_wait(self):
        return super().step_wait()


def test_discounting_policy_receives_zero_mean_reward_in_every_state():
    env = make_bits_env()
    net = LogicRewardNet.from_env(env, run_episodes(env, env.answer, 10))
    venv = RewardVecEnvWrapper(DummyVecEnv([make_bits_env] * 200), net.predict_processed)
    buffer = PPO("MlpPolicy", UserWrapper(venv), n_steps=16, batch_size=3200, n_epochs=1, seed=0)
    buffer = buffer.learn(1).rollout_buffer
    states, actions = buffer.observations.astype(np.int8), buffer.actions[:, 0].astype(int)
    rewards, expected = buffer.swap_and_flatten(buffer.rewards)[:, 0], [*map(env.answer, states)]
    assert np.all(rewards[actions == expected] >= 0)
    assert rewards[actions != expected].mean() < -0.5
    for answer in (0, 1):
        assert rewards[np.equal(expected, answer)].mean() == pytest.approx(0, abs=0.1)
    assert np.array_equal(net.predict_processed(states, actions), net.predict(states, actions))
