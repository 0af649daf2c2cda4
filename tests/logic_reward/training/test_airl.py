import inspect
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from imitation.algorithms.adversarial.common import AdversarialTrainer
from imitation.rewards.reward_nets import BasicRewardNet
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import logic_envs
from logic_envs.core.demonstrations import roll_out
from logic_reward import LogicAIRL, LogicPolicy, LogicRewardNet, LogicVecEnv, RuleSettings
from logic_reward.api.evaluation import make_actor
from logic_reward.rules.evaluate import score_actions
from logic_reward.training.policies import predict_distribution
from tests.logic_reward.examples import (
    compute_mean_return,
    compute_success_rate,
    make_bits_env,
    make_dataset,
    run_episodes,
)

ROUND_STEPS = 512


def make_trainer(
    env_id="LogicShortestPath-v0", size=8, algorithm=PPO, ppo=None, data_seed=0, **options
):
    env = gym.make(env_id, size=size)
    venv, net = LogicVecEnv(env, 16), LogicRewardNet.from_env(env)
    logic = {"policy": LogicPolicy, "policy_kwargs": {"vocabulary": net.vocabulary}}
    settings = {
        **(logic if algorithm is PPO else {"policy": "MlpPolicy"}),
        "gamma": 0,
        "learning_rate": 3e-3,
        **(ppo or {}),
    }
    gen_algo = algorithm(env=venv, n_steps=32, batch_size=128, n_epochs=4, seed=0, **settings)
    demos = logic_envs.demonstrate(env, 60, seed=data_seed)
    return LogicAIRL(
        **{"demonstrations": demos, "reward_net": net, **options}, venv=venv, gen_algo=gen_algo
    )


def test_trainer_accepts_all_airl_arguments():
    assert issubclass(LogicAIRL, AdversarialTrainer)
    airl_parameters = inspect.signature(AdversarialTrainer.__init__).parameters
    assert set(airl_parameters) <= set(inspect.signature(LogicAIRL.__init__).parameters)


def test_logit_equals_reward_minus_log_policy():
    trainer = make_trainer()
    trainer.train(ROUND_STEPS)
    episode = logic_envs.demonstrate(gym.make("LogicShortestPath-v0"), 1)[0]
    steps = episode.obs[:-1], episode.acts, episode.obs[1:], np.zeros(len(episode), dtype=bool)
    logits = trainer.logits_expert_is_high(
        *trainer.reward_train.preprocess(*steps), torch.tensor(-2.0)
    )
    assert logits.detach().numpy() == pytest.approx(
        trainer.reward_test.predict(*steps) + 2, abs=1e-5
    )


@pytest.mark.parametrize("seed", range(2))
def test_adversarial_rounds_raise_held_out_likelihood(seed):
    settings = RuleSettings(polish=False, warm_start=False)
    trainer = make_trainer("LogicBlocksWorld-v0", settings=settings, seed=seed)
    (test_group,) = make_dataset(episodes=50, seed=9).batches

    def compute_likelihood():
        log_probabilities = torch.tensor(
            score_actions(trainer.rules, test_group.facts)
        ).log_softmax(dim=1)
        return log_probabilities[np.arange(len(test_group)), test_group.actions].mean().item()

    before = compute_likelihood()
    trainer.train(10 * ROUND_STEPS)
    assert before < -2.5
    assert compute_likelihood() > -1.2


@pytest.mark.slow
def test_training_stops_on_convergence_and_stays_stable():
    trainer, env = make_trainer(), gym.make("LogicShortestPath-v0")
    trainer.train(100 * ROUND_STEPS)
    stopped_at, rules = trainer.gen_algo.num_timesteps, trainer.rules
    assert trainer.converged
    assert stopped_at < 30 * ROUND_STEPS
    trainer.train(30 * ROUND_STEPS, stop_on_convergence=False)
    assert trainer.gen_algo.num_timesteps == stopped_at + 30 * ROUND_STEPS
    assert trainer.rules.rules == rules.rules
    assert compute_success_rate(trainer.policy, env) == 1
    assert trainer.train_disc()["disc_loss"] == pytest.approx(np.log(2), abs=0.05)


@pytest.mark.parametrize("gamma", [0, 0.99])
def test_policy_avoids_early_termination(gamma):
    env = make_bits_env(sudden_death=True)
    venv = DummyVecEnv([lambda: make_bits_env(sudden_death=True)] * 8)
    demos = run_episodes(env, env.answer, 40)
    ppo = PPO("MlpPolicy", venv, 3e-3, 64, gamma=gamma, n_epochs=4, seed=0)
    net = LogicRewardNet.from_env(venv)
    LogicAIRL(demonstrations=demos, venv=venv, gen_algo=ppo, reward_net=net).train(16 * ROUND_STEPS)
    assert compute_mean_return(ppo, env) == 20


def test_discounted_policy_takes_shortest_paths():
    trainer, env = make_trainer(ppo={"gamma": 0.99}), gym.make("LogicShortestPath-v0")
    trainer.train(16 * ROUND_STEPS)
    episodes = roll_out(env, make_actor(trainer.policy), 50, seed=5)
    assert list(map(len, episodes)) == list(map(len, logic_envs.demonstrate(env, 50, seed=5)))


def test_fixed_horizon_is_enforced_on_request():
    with pytest.raises(ValueError, match="Episodes of different length"):
        make_trainer(allow_variable_horizon=False).train(ROUND_STEPS)


@pytest.mark.slow
def test_maskable_ppo_takes_only_legal_actions():
    class IllegalActionCounter(BaseCallback):
        illegal_count = 0

        def _on_step(self):
            masks, actions = self.locals["action_masks"], self.locals["actions"]
            self.illegal_count += (~masks[np.arange(len(actions)), actions]).sum()
            return True

    trainer = make_trainer("LogicSorting-v0", size=30, algorithm=MaskablePPO)
    counter = IllegalActionCounter()
    trainer.train(4 * ROUND_STEPS, counter)
    assert (counter.n_calls, counter.illegal_count) == (4 * 32, 0)
    assert str(trainer.rules.rules[0]) == "swap(X,Y), same_rank(X,Y)"
    # With unmasked log-probabilities, the discriminator could not be this accurate.
    assert trainer.train_disc()["disc_acc"] > 0.9


def test_top_k_averages_several_trees():
    single, several = (make_trainer(settings=RuleSettings(top_k=k)) for k in (1, 4))
    single.train(ROUND_STEPS)
    several.train(ROUND_STEPS)
    assert len(single.rules) == 1
    assert set(single.rules.rules) < set(several.rules.rules)


def test_step_callback_stops_training():
    class StopCallback(BaseCallback):
        def _on_step(self):
            return self.n_calls < 70

    trainer, rounds = make_trainer(), []
    trainer.train(10 * ROUND_STEPS, [rounds.append, StopCallback()])
    assert rounds == [0, 1]
    assert trainer.gen_algo.num_timesteps == 70 * 16


@pytest.mark.parametrize("configured_by", ["ppo", "trainer"])
def test_tensorboard_logs_policy_and_discriminator(configured_by, tmp_path):
    if configured_by == "ppo":
        trainer = make_trainer(ppo={"tensorboard_log": str(tmp_path)})
    else:
        trainer = make_trainer(init_tensorboard=True, log_dir=tmp_path)
    trainer.train(2 * ROUND_STEPS)
    (events,) = tmp_path.rglob("events.*")
    log = EventAccumulator(str(events)).Reload()
    assert {"disc/disc_loss", "train/value_loss"} <= set(log.Tags()["scalars"])
    assert [(event.step, event.value) for event in log.Scalars("rules/count")] == [
        (512, 1),
        (1024, 1),
    ]


def test_default_trainer_writes_no_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    make_trainer().train(ROUND_STEPS)
    assert [path.name for path in tmp_path.iterdir() if "torch" not in path.name] == []
    assert tuple(capsys.readouterr()) == ("", "")


def test_interrupted_run_resumes_from_checkpoint(tmp_path):
    def raise_interrupt(round_index):
        if round_index == 2:
            raise KeyboardInterrupt

    first = make_trainer(checkpoint_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        first.train(5 * ROUND_STEPS, raise_interrupt)
    second, rounds = make_trainer(checkpoint_dir=str(tmp_path)), []
    assert second.rules == second.reward_test.rules == first.rules
    for get_component in (
        lambda trainer: trainer.policy,
        lambda trainer: trainer.tree_generator.network,
        lambda trainer: trainer.policy.optimizer,
        lambda trainer: trainer.tree_generator.optimiser,
    ):
        saved, restored = (get_component(trainer).state_dict() for trainer in (first, second))
        torch.testing.assert_close(restored.get("state", restored), saved.get("state", saved))
    second.train(5 * ROUND_STEPS, rounds.append, stop_on_convergence=False)
    assert (rounds, second.gen_algo.num_timesteps) == ([3, 4], 5 * ROUND_STEPS)
    with pytest.raises(ValueError, match="from a run with different demonstrations"):
        make_trainer(checkpoint_dir=tmp_path, data_seed=1)


@pytest.mark.slow
def test_killed_run_resumes_from_checkpoint(tmp_path):
    script = (
        "from tests.logic_reward.training.test_airl import make_trainer\n"
        f"make_trainer(checkpoint_dir={str(tmp_path)!r}).train(10**8, stop_on_convergence=False)"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[3]) as process:
        while not (tmp_path / "checkpoint.json").exists() and process.poll() is None:
            time.sleep(0.1)
        time.sleep(0.5)
        process.kill()
    trainer = make_trainer(checkpoint_dir=tmp_path)
    assert trainer.gen_algo.num_timesteps >= ROUND_STEPS
    trainer.train(trainer.gen_algo.num_timesteps + 30 * ROUND_STEPS)
    assert trainer.converged


def test_invalid_components_are_rejected():
    env = gym.make("LogicShortestPath-v0")
    with pytest.raises(TypeError, match="must be a LogicRewardNet, not a BasicRewardNet"):
        make_trainer(reward_net=BasicRewardNet(env.observation_space, env.action_space))
    larger = logic_envs.demonstrate(gym.make("LogicShortestPath-v0", size=9), 2)
    with pytest.raises(ValueError, match="Episode 0 has a different problem size"):
        make_trainer(algorithm=MaskablePPO, demonstrations=larger)
    with pytest.raises(ValueError, match="total_timesteps must be an integer from 512"):
        make_trainer().train(100)
    with pytest.raises(TypeError, match="not a RecurrentActorCriticPolicy"):
        make_trainer(algorithm=RecurrentPPO, ppo={"policy": "MlpLstmPolicy"})
    with pytest.raises(TypeError, match="venv must be an SB3 VecEnv"):
        LogicAIRL(demonstrations=larger, venv=env, gen_algo=None, reward_net=None)


def test_log_probabilities_use_evaluation_mode():
    dropout = {"policy_kwargs": {"activation_fn": torch.nn.Dropout}}
    policy = make_trainer(algorithm=MaskablePPO, ppo=dropout).policy
    (group,) = make_dataset("LogicShortestPath-v0", episodes=5).batches
    policy.set_training_mode(False)
    expected = predict_distribution(policy, group.facts)[1]
    policy.set_training_mode(True)
    assert np.array_equal(predict_distribution(policy, group.facts)[1], expected)


@pytest.mark.parametrize("gamma", [0, 0.9])
def test_truncated_episodes_are_bootstrapped_only_if_gamma_is_positive(gamma):
    class TruncationCounter(BaseCallback):
        truncation_count = 0

        def _on_step(self):
            truncated = [info for info in self.locals["infos"] if info["TimeLimit.truncated"]]
            self.truncation_count += sum("terminal_observation" in info for info in truncated)
            return True

    trainer, counter = make_trainer(ppo={"gamma": gamma}), TruncationCounter()
    with mock.patch.object(
        trainer.policy, "predict_values", wraps=trainer.policy.predict_values
    ) as predict_values:
        trainer.train(512, counter)
    assert counter.truncation_count > 0
    assert predict_values.call_count == 1 + (counter.truncation_count if gamma else 0)
