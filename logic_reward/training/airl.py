"""The adversarial loop (section 4.1), which alternates rule search and PPO."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from imitation.algorithms.adversarial.common import AdversarialTrainer
from imitation.algorithms.base import DemonstrationAlgorithm
from imitation.rewards.reward_nets import NormalizedRewardNet, RewardNet
from imitation.util.networks import RunningNorm
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from logic_envs.core.options import check_integer
from logic_reward.data.spaces import PackedSpace, restore_batch
from logic_reward.data.trajectories.preparation import read_env_decisions
from logic_reward.data.wrappers import check_raw_observations
from logic_reward.nets.observations import VecPackObservations
from logic_reward.nets.policy import LogicPolicy
from logic_reward.nets.reward_net import LogicRewardNet
from logic_reward.nets.tensors import to_numpy
from logic_reward.parallel import check_n_jobs
from logic_reward.progress import make_progress, show_activity
from logic_reward.rules.sizes import SizeTable
from logic_reward.rules.tree import Tree
from logic_reward.search.config import RuleSettings
from logic_reward.search.generator import TreeGenerator
from logic_reward.search.generator.config import GENERATOR_CONFIG
from logic_reward.selection.rollout_evaluator import RolloutEvaluator
from logic_reward.storage.archive import AnyPath
from logic_reward.storage.formats import CHECKPOINT_ARCHIVE
from logic_reward.training import checkpoint, components, policies, reporting
from logic_reward.training.config import STATE_REWARD
from logic_reward.training.rollouts import LearnedReward, SkipZeroGammaBootstrap, Transitions
from logic_reward.training.rounds import check_schedules, round_up_to_rollouts, train_round
from logic_reward.training.schedule import SearchSchedule
from logic_reward.training.settings import check_state_reward_settings, merge_settings
from logic_reward.training.state_reward import StateRewardLearner
from logic_reward.training.strategy import StrategyLearner

_MAX_COUNT = 2**40


class LogicAIRL(AdversarialTrainer):
    """AIRL whose discriminator is a tree of rules, found by search instead of gradient steps.

    With a `LogicRewardNet` the rules are the expert's strategy. With a `LogicShapedRewardNet`
    they are a reward over states, and `reward_test` is that reward without its shaping.

    It takes the arguments of `imitation`'s `AIRL`. Those that are new or differ are listed here.

    Args:
        demonstrations: Any form that `fit` takes. A `LogicPolicy` allows mixed problem sizes.
        reward_net: A `LogicRewardNet`, bare or in `imitation`'s wrappers, or a
            `LogicShapedRewardNet`.
        gen_algo: PPO, `MaskablePPO` or another on-policy algorithm. A strategy is learned fastest
            with `gamma=0`. For a state reward, `gamma` is the expert's discount factor.
        demo_batch_size: The maximum number of expert steps in one search.
        demo_minibatch_size: A divisor of `demo_batch_size`. As in `AIRL`, the result does not
            depend on it. A search accumulates no gradients, so neither does the memory.
        n_disc_updates_per_round: The maximum number of batches of trees proposed in one search.
            For a state reward, it multiplies the number of gradient steps in a round.
        disc_opt_cls: The optimiser of the tree generator, or of a state reward and its shaping.
            It is created with `disc_opt_kwargs`.
        init_tensorboard: Whether to log to `log_dir/summary`, as `init_tensorboard_graph` does.
        allow_variable_horizon: True by default, since both rewards allow for episodes' ends.
        settings: The search settings. The options given to the reward net's `from_env` apply too.
        seed: The seed of the search, `gen_algo` and the env. The default is that of `gen_algo`.
        device: The device of the policy and the reward net. The default is that of `gen_algo`.
        progress_bar: Whether to show a progress bar on a terminal.
        checkpoint_dir: Where to resume from, and to save every `checkpoint_every` rounds.
    """

    gen_algo: OnPolicyAlgorithm
    venv_train: LearnedReward

    def __init__(
        self,
        *,
        demonstrations: Any,
        venv: VecEnv,
        gen_algo: OnPolicyAlgorithm,
        reward_net: RewardNet,
        demo_batch_size: int = 2048,
        demo_minibatch_size: int | None = None,
        n_disc_updates_per_round: int = 2,
        log_dir: AnyPath = "output/",
        disc_opt_cls: type[torch.optim.Optimizer] = torch.optim.Adam,
        disc_opt_kwargs: Mapping[str, Any] | None = None,
        gen_train_timesteps: int | None = None,
        gen_replay_buffer_capacity: int | None = None,
        custom_logger: Logger | None = None,
        init_tensorboard: bool = False,
        init_tensorboard_graph: bool = False,
        debug_use_ground_truth: bool = False,
        allow_variable_horizon: bool = True,
        settings: RuleSettings | None = None,
        seed: int | None = None,
        device: str | torch.device | None = None,
        progress_bar: bool = True,
        checkpoint_dir: AnyPath | None = None,
        checkpoint_every: int = 1,
    ) -> None:
        components.check_venv(venv)
        policies.prepare_policy(gen_algo.policy)
        # `set_env` would discard a `VecNormalize` that only gen_algo's own env has.
        if gen_algo.env is not None:
            check_raw_observations(gen_algo.env)
        self._logic_net = components.unwrap_logic_net(reward_net)
        venv = components.match_env_layout(venv, self._logic_net)
        self.venv, self.gen_algo, self._reward_net = venv, gen_algo, reward_net
        if isinstance(self.policy, LogicPolicy) and not self._packs_observations:
            self.policy.env_space = venv.observation_space
        self.demo_batch_size = _check_count("demo_batch_size", demo_batch_size)
        self.demo_minibatch_size = _check_count(
            "demo_minibatch_size", demo_minibatch_size, self.demo_batch_size
        )
        if self.demo_batch_size % self.demo_minibatch_size:
            raise ValueError(
                f"demo_batch_size ({demo_batch_size}) must be a multiple of demo_minibatch_size "
                f"({demo_minibatch_size})."
            )
        self.n_disc_updates_per_round = _check_count(
            "n_disc_updates_per_round", n_disc_updates_per_round
        )
        rollout_steps = venv.num_envs * gen_algo.n_steps
        self.gen_train_timesteps = _check_count(
            "gen_train_timesteps", gen_train_timesteps, rollout_steps
        )
        if isinstance(net := self._logic_net, LogicRewardNet):
            if not net.has_vocabulary:
                net.fit_initial_rules(venv, demonstrations)
            self.settings = merge_settings(settings or RuleSettings(), net)
        else:
            self.settings = check_state_reward_settings(settings or RuleSettings(), net.vocabulary)
        self.progress_bar = progress_bar
        self.checkpoint_dir = checkpoint_dir
        self.checkpoint_every = _check_count("checkpoint_every", checkpoint_every)
        self._rng = np.random.default_rng(gen_algo.seed if seed is None else seed)
        is_strategy = isinstance(net, LogicRewardNet)
        learning_rate = (GENERATOR_CONFIG if is_strategy else STATE_REWARD).learning_rate
        self._make_optimiser = partial(
            disc_opt_cls, **{"lr": learning_rate, **(disc_opt_kwargs or {})}
        )
        self.tree_generator = TreeGenerator(self._make_optimiser)
        self.debug_use_ground_truth = debug_use_ground_truth
        self._policy_reward = reward_net
        if is_strategy and isinstance(venv.action_space, spaces.Box) and not gen_algo.gamma:
            # A narrow Gaussian gives huge rewards, whose value loss would fill PPO's gradient clip.
            self._policy_reward = NormalizedRewardNet(reward_net, RunningNorm)
        components.move_to_device(gen_algo, self._policy_reward, device)

        # AdversarialTrainer's own constructor is skipped: it builds a data loader and per-episode
        # buffers, which a search does not use, which are slow, and which fail on Dict spaces.
        uses_tensorboard = init_tensorboard or init_tensorboard_graph
        summary_dir = Path(log_dir) / "summary" if uses_tensorboard else None
        self.set_demonstrations(demonstrations)
        logger = reporting.make_logger(gen_algo, custom_logger, summary_dir)
        DemonstrationAlgorithm.__init__(self, demonstrations=None, custom_logger=logger)
        self.allow_variable_horizon = allow_variable_horizon
        training_reward = None if debug_use_ground_truth else self._compute_policy_rewards
        capacity = _check_count(
            "gen_replay_buffer_capacity", gen_replay_buffer_capacity, self.gen_train_timesteps
        )
        self.venv_train = self.venv_wrapped = LearnedReward(venv, training_reward, capacity)
        self._attach_env()
        gen_algo.set_logger(self.logger)
        gen_algo.set_random_seed(seed)
        self._resumed_rounds = self._resume_from_checkpoint()

    @property
    def rules(self) -> Tree:
        """The current tree."""
        return self._learner.tree

    @property
    def rollouts(self) -> RolloutEvaluator:
        """The evaluator by which the search for a strategy compares trees in the env."""
        if not isinstance(self._learner, StrategyLearner):
            raise TypeError("The search for a state reward runs no rollouts of its own.")
        return self._learner.rollouts

    def size_table(self, seed: int = 0) -> SizeTable:
        """Return the warm start's best tree of each size. It is the same for every `seed`."""
        return self._learner.build_size_table()

    @property
    def rules_converged(self) -> bool:
        """Whether the latest searches have failed to improve the rules."""
        return self._schedule.rules_converged

    @property
    def converged(self) -> bool:
        """Whether the rules have converged and the policy follows them."""
        return self._schedule.converged

    @property
    def reward_train(self) -> RewardNet:
        return self._reward_net

    @property
    def reward_test(self) -> Any:
        """The rules alone: the `LogicRewardNet`, or a `PQRRewardNet` of a state reward."""
        return self._learner.get_test_reward()

    def set_demonstrations(self, demonstrations: Any) -> None:
        net = self._logic_net
        is_strategy = isinstance(net, LogicRewardNet)
        decisions = read_env_decisions(
            self.venv, demonstrations, net.vocabulary, require_endings=not is_strategy
        )
        components.check_sizes(decisions, self.venv.observation_space, self.policy)
        common = decisions, self.venv, self.gen_algo, self.settings, self._rng
        self._learner: StrategyLearner | StateRewardLearner
        if isinstance(net, LogicRewardNet):
            self._learner = StrategyLearner(net, *common, self.tree_generator)
        else:
            self._learner = StateRewardLearner(net, *common, self._make_optimiser)

    def logits_expert_is_high(
        self,
        state: torch.Tensor,
        action: torch.Tensor,
        next_state: torch.Tensor,
        done: torch.Tensor,
        log_policy_act_prob: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Return the discriminator's logit f(s, a) - log π(a|s) for each transition (Eq. 9)."""
        if log_policy_act_prob is None:
            raise TypeError("The discriminator needs log_policy_act_prob.")
        return self._reward_net(state, action, next_state, done) - log_policy_act_prob

    def pretrain(self, n_jobs: int | None = None) -> None:
        """Fit rules by likelihood, and distil them into the network of a `LogicPolicy`.

        `train` then usually converges in one round.

        Args:
            n_jobs: The number of folds that joblib searches at once.
        """
        if not (
            isinstance(self._learner, StrategyLearner) and isinstance(self.policy, LogicPolicy)
        ):
            raise TypeError("pretrain needs a LogicRewardNet and a LogicPolicy.")
        check_n_jobs(n_jobs)
        self._run_warm_start(n_jobs)
        if self.rules:
            expert = self._learner.sample_expert_steps(policies.DISTILLED_STATE_COUNT)
            states = max((batch.facts for batch in expert.batches), key=len)
            policies.distill_rules(self.policy, self.rules, states)
            self._schedule.record_distillation()

    def _run_warm_start(self, n_jobs: int | None = 1) -> None:
        if isinstance(self._learner, StrategyLearner) and not self._schedule.is_warm_started:
            with show_activity("Searching for rules", self.progress_bar):
                self._learner.run_warm_start(n_jobs)
            self._schedule.record_warm_start()
        self._update_reward_net()

    def train(
        self,
        total_timesteps: int,
        callback: reporting.Callbacks = None,
        *,
        stop_on_convergence: bool = True,
    ) -> None:
        """Alternate policy training and rule search.

        Args:
            total_timesteps: The maximum number of env steps, which the schedules of `gen_algo`
                span. The steps in a resumed checkpoint count towards it.
            callback: A function of the round index, an SB3 callback, or a list of both kinds.
            stop_on_convergence: Whether to stop as soon as `converged` is true.
        """
        check_integer("total_timesteps", total_timesteps, self.gen_train_timesteps, _MAX_COUNT)
        step_callbacks, round_callbacks = reporting.split_callbacks(callback)
        round_count = total_timesteps // self.gen_train_timesteps
        first_round = min(round_count, self._resumed_rounds)
        self._resumed_rounds -= first_round
        self._run_warm_start()
        round_steps = round_up_to_rollouts(self.gen_algo, self.gen_train_timesteps)
        final_timestep = self.gen_algo.num_timesteps + (round_count - first_round) * round_steps
        with make_progress(self.progress_bar) as progress:
            for index in progress.track(
                range(first_round, round_count), description="Adversarial rounds"
            ):
                if 0 < first_round == index and stop_on_convergence and self.converged:
                    break
                self._train_policy(
                    round_steps, final_timestep, callback=[step_callbacks, SkipZeroGammaBootstrap()]
                )
                if step_callbacks.stopped:
                    break
                self._finalize_round()
                for round_callback in round_callbacks:
                    round_callback(index)
                if stop_on_convergence and self.converged:
                    break
        self._save_checkpoint()

    def train_gen(
        self, total_timesteps: int | None = None, learn_kwargs: Mapping[str, Any] | None = None
    ) -> None:
        """Train the policy on the current rules. Schedules of `gen_algo` span this one call."""
        steps = _check_count("total_timesteps", total_timesteps, self.gen_train_timesteps)
        check_schedules(self.gen_algo, steps)
        self._train_policy(steps, self.gen_algo.num_timesteps + steps, **(learn_kwargs or {}))

    def _train_policy(self, step_count: int, final_timestep: int, **learn_kwargs: Any) -> None:
        if isinstance(self._learner, StrategyLearner) and self._learner.rollouts.has_stepped_env:
            self._learner.rollouts.has_stepped_env = False
            self._attach_env()
        train_round(self.gen_algo, step_count, final_timestep, **learn_kwargs)
        self._check_fixed_horizon(self.venv_train.episode_lengths)
        self.venv_train.episode_lengths.clear()

    def train_disc(
        self,
        *,
        expert_samples: Mapping[str, Any] | None = None,
        gen_samples: Mapping[str, Any] | None = None,
    ) -> Mapping[str, float]:
        """Search for rules that lower the discriminator's loss, and update the reward net.

        For a strategy, only `obs` of `gen_samples` is read: the actions are sampled from the
        current policy.
        """
        if expert_samples is None:
            expert = self._learner.sample_expert_steps(self.demo_batch_size)
        else:
            expert = read_env_decisions(self.venv, expert_samples, self._logic_net.vocabulary)
        if gen_samples is None:
            generated = self.venv_train.get_transitions()
        else:
            generated = self._read_samples(to_numpy(gen_samples))
        statistics = self._learner.train_on_batch(expert, generated, self.n_disc_updates_per_round)
        self._update_reward_net()
        for name, value in statistics.items():
            self.logger.record(f"disc/{name}", value)
        return statistics

    def _read_samples(self, samples: Mapping[str, Any]) -> Transitions:
        read_states = partial(restore_batch, self.venv.observation_space)
        if isinstance(self._learner, StrategyLearner):
            return Transitions(read_states(samples["obs"]), *np.empty((3, 0)))
        states, successors = read_states(samples["obs"]), read_states(samples["next_obs"])
        return Transitions(states, samples["acts"], successors, samples["dones"])

    def _compute_policy_rewards(self, *transitions: np.ndarray) -> np.ndarray:
        if isinstance(self._learner, StateRewardLearner):
            return self._learner.compute_policy_rewards(Transitions(*transitions))
        return self._policy_reward.predict_processed(*transitions)

    @property
    def _schedule(self) -> SearchSchedule:
        return self._learner.schedule

    @property
    def _packs_observations(self) -> bool:
        return isinstance(self.gen_algo.observation_space, PackedSpace)

    def _attach_env(self) -> None:
        """Give `gen_algo` the env with the learned reward, and make it reset that env."""
        venv = self.venv_train
        self.gen_algo.set_env(VecPackObservations(venv) if self._packs_observations else venv)

    def _finalize_round(self) -> None:
        if self._learner.is_update_due:
            self.train_disc()
        statistics = self._learner.record_round(
            self.venv_train.get_transitions().states, self.demo_batch_size
        )
        for name, value in {"count": len(self.rules), **statistics}.items():
            self.logger.record(f"rules/{name}", value)
        self.logger.dump(self.gen_algo.num_timesteps)
        if self._schedule.rounds % self.checkpoint_every == 0:
            self._save_checkpoint()

    def _update_reward_net(self) -> None:
        if isinstance(self._logic_net, LogicRewardNet):
            self._logic_net.rules = self.rules
            if isinstance(self.policy, LogicPolicy) and not self.debug_use_ground_truth:
                self.policy.attend(self.rules.atoms)

    def _make_checkpoint(self, directory: AnyPath) -> checkpoint.Checkpoint:
        return checkpoint.Checkpoint(directory, self.gen_algo, self._learner, self._reward_net)

    def _save_checkpoint(self) -> None:
        if self.checkpoint_dir is not None:
            self._make_checkpoint(self.checkpoint_dir).save()

    def _resume_from_checkpoint(self) -> int:
        """Load the checkpoint if there is one, and return its number of completed rounds."""
        if self.checkpoint_dir is not None:
            CHECKPOINT_ARCHIVE.check_writable(self.checkpoint_dir, overwrite=True)
            if CHECKPOINT_ARCHIVE.exists(self.checkpoint_dir):
                self._make_checkpoint(self.checkpoint_dir).load()
                self._update_reward_net()
        return self._schedule.rounds


def _check_count(name: str, value: int | None, default: int | None = None) -> int:
    return check_integer(name, default if value is None else value, 1, _MAX_COUNT)
