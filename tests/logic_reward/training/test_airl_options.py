"""Every option of `LogicAIRL`, its algorithm and its reward net takes effect or is rejected."""

import gymnasium as gym
import pytest
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

import logic_reward
from logic_reward import LogicAIRL, LogicRewardNet, RuleSettings
from tests.logic_reward.examples import make_bits_env, make_bits_vocabulary, run_episodes

ROUND_STEPS = 64
DEMOS = run_episodes(make_bits_env(), make_bits_env().answer, 10)


class AllLegal(gym.Wrapper):
    def action_masks(self):
        return [True, True]


def make_net(demonstrations=None, **options):
    return LogicRewardNet.from_env(
        make_bits_env(), demonstrations, make_bits_vocabulary(), **options
    )


def make_trainer(net=None, algorithm=PPO, ppo_options=(), **options):
    venv = DummyVecEnv([lambda: AllLegal(make_bits_env())] * 2)
    ppo = algorithm("MlpPolicy", venv, n_steps=32, n_epochs=1, gamma=0, seed=0, **dict(ppo_options))
    net = net or make_net()
    return LogicAIRL(demonstrations=DEMOS, venv=venv, gen_algo=ppo, reward_net=net, **options)


def train_rules(net=None, **settings):
    trainer = make_trainer(net, settings=RuleSettings(**settings))
    trainer.train(ROUND_STEPS)
    return [str(rule) for rule in trainer.rules.rules]


def record_learning_rates(trainer, round_count):
    rates, groups = [], trainer.policy.optimizer.param_groups
    trainer.train(
        round_count * ROUND_STEPS,
        lambda _: rates.append(groups[0]["lr"]),
        stop_on_convergence=False,
    )
    return rates


@pytest.mark.parametrize("algorithm", [PPO, MaskablePPO])
def test_schedules_span_all_rounds(algorithm):
    progress_values = []

    def clip_range(progress_remaining):
        progress_values.append(progress_remaining)
        return 0.2 * progress_remaining

    options = {"clip_range": clip_range, "learning_rate": lambda remaining: remaining / 100}
    rates = record_learning_rates(make_trainer(algorithm=algorithm, ppo_options=options), 4)
    assert rates == pytest.approx([0.0075, 0.005, 0.0025, 0])
    assert progress_values == [0.75, 0.5, 0.25, 0]


def test_schedule_continues_after_resuming(tmp_path):
    def raise_interrupt(round_index):
        if round_index == 1:
            raise KeyboardInterrupt

    options = {"ppo_options": {"learning_rate": lambda remaining: remaining / 100}}
    with pytest.raises(KeyboardInterrupt):
        make_trainer(checkpoint_dir=tmp_path, **options).train(4 * ROUND_STEPS, raise_interrupt)
    rates = record_learning_rates(make_trainer(checkpoint_dir=tmp_path, **options), 4)
    assert rates == pytest.approx([0.0025, 0])


def test_callback_events_are_paired_in_every_round():
    events = []

    class Recorder(BaseCallback):
        def _on_step(self):
            return True

    recorder = Recorder()
    names = ["training_start", "rollout_start", "rollout_end", "training_end"]
    for name in names:
        setattr(recorder, f"_on_{name}", lambda name=name: events.append(name))
    make_trainer().train(2 * ROUND_STEPS, recorder)
    assert events == names * 2


def test_train_gen_rejects_schedule_with_single_update():
    trainer = make_trainer(ppo_options={"clip_range": lambda remaining: 0.2 * remaining})
    with pytest.raises(ValueError, match="clip_range is a schedule"):
        trainer.train_gen()
    trainer.train_gen(2 * ROUND_STEPS)
    assert trainer.gen_algo.num_timesteps == 2 * ROUND_STEPS


def test_options_of_reward_net_constrain_search():
    assert train_rules() == ["act, ready, not blocked"]
    assert train_rules(make_net(bans="blocked")) in (["act, ready"], ["rest, not ready"])
    pinned = train_rules(make_net(pins="rest, blocked"))
    assert "rest, blocked" in pinned
    assert len(pinned) == 2
    assert len(train_rules(make_net(max_rules=1), max_rules=3, max_literals=1)) == 1


def test_settings_override_initial_rules_that_violate_them():
    assert train_rules(make_net(DEMOS), bans=["blocked"]) in (["act, ready"], ["rest, not ready"])
    assert "rest, ready" in train_rules(make_net(DEMOS), pins=["rest, ready"], warm_start=False)


def test_conflicting_settings_are_rejected():
    with pytest.raises(ValueError, match=r"from_env\(venv, demonstrations, invent=True\)"):
        make_trainer(settings=RuleSettings(invent=True))
    with pytest.raises(ValueError, match="settings has top_k=3, but reward_net"):
        make_trainer(make_net(top_k=2), settings=RuleSettings(top_k=3))


@pytest.mark.parametrize(
    "name", ["gen_train_timesteps", "gen_replay_buffer_capacity", "demo_minibatch_size"]
)
def test_zero_count_is_rejected(name):
    with pytest.raises(ValueError, match=name):
        make_trainer(**{name: 0})


def test_unavailable_device_is_rejected(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="device='cuda' is not available"):
        make_trainer(device="cuda")
    with pytest.raises(ValueError, match="device='cuda' is not available"):
        logic_reward.fit(DEMOS, make_bits_env(), device="cuda")
