"""Fitting rules and a policy to demonstrations in an env."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, cast

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from logic_envs.core.demonstrations import MAX_SEED
from logic_envs.core.options import check_boolean, check_integer
from logic_envs.registration import find_id
from logic_reward.api.fit_returns import add_return_summary
from logic_reward.api.isolation import isolate_global_state
from logic_reward.api.model import EnvModel, Model
from logic_reward.api.policy_weights import merge_policy_weights
from logic_reward.api.reference_policies import make_labeller, wrap_function
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.envs import AnyEnv, check_env, vectorize_env
from logic_reward.data.limits import check_trainable
from logic_reward.data.memory_env import augment_env
from logic_reward.data.signature import compute_signature, find_suite_env
from logic_reward.data.trajectories.preparation import Predicates, PreparedInputs
from logic_reward.data.trajectories.reader import read_trajectories
from logic_reward.deadline import is_past_deadline, limit_time, share_remaining_time
from logic_reward.metrics.assessment import assess_fit
from logic_reward.nets.observations import VecPackObservations
from logic_reward.nets.policy import LogicPolicy
from logic_reward.nets.reward_net import LogicRewardNet
from logic_reward.nets.tensors import get_weights
from logic_reward.parallel import check_n_jobs
from logic_reward.pipelines.memory import add_memory
from logic_reward.pipelines.mixture import split_by_strategy
from logic_reward.pipelines.numeric_rules import NumericFit, fit_numeric_rules
from logic_reward.pipelines.preparation import prepare_training_data
from logic_reward.progress import show_activity
from logic_reward.rules.predicates.temporal import list_temporal
from logic_reward.rules.tree import Tree
from logic_reward.search.config import MAX_RULES, MAX_STRATEGIES, RuleSettings, parse_settings
from logic_reward.search.pins import Bans, Pins
from logic_reward.training.airl import LogicAIRL
from logic_reward.training.components import resolve_device

ROUND_STEPS = 2048
_ENV_COUNT = 64
# The normalised reward already ranks the actions in each state, so γ is 0. The reward is never
# positive, so with a high γ the policy would learn to end episodes early.
_PPO_SETTINGS: dict[str, Any] = {
    "gamma": 0.0,
    "learning_rate": 3e-3,
    "n_epochs": 4,
}
_BATCHES_PER_EPOCH = 4
# The policy acts by the rules. Its network is only a starting point for further training.
_MAX_STEPS_AFTER_RULES = 16 * ROUND_STEPS


def fit_env(
    demonstrations: Any,
    env: AnyEnv,
    *,
    predicates: Predicates = None,
    feature_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
    strategies: int | None = None,
    pins: Pins = (),
    bans: Bans = (),
    memory: bool = True,
    expert: Any = None,
    time_limit: float | None = None,
    timesteps: int = 100_000,
    seed: int = 0,
    n_jobs: int | None = None,
    device: str | torch.device = "cpu",
    progress_bar: bool = True,
    **settings: Any,
) -> Model:
    """Learn rules that explain the demonstrations, and a policy. `fit` calls this given an env.

    Args:
        demonstrations: Episodes from `logic_envs.demonstrate`; `imitation` trajectories,
            transitions or a saved dataset's path; a Minari dataset; or an agent to roll out:
            an SB3 policy, or a function of one observation.
        env: The training env: a Gymnasium env, which is copied, or an SB3 `VecEnv`.
        predicates: A `Vocabulary` or, for an env of the suite, `"full"` (its default),
            `"primitive"` (only the observation's relations, with invention) or `"invent"` (full,
            with invention). Any other env by default gets predicates derived from its observations.
        feature_names: For derived predicates, a name for each entry of an observation.
        action_names: For derived predicates, a name for each discrete action, each entry of a
            `Box` or `MultiBinary`, or each dimension (or each value) of a `MultiDiscrete`.
        strategies: The number of strategies. By default it is selected on held-out episodes.
        pins: Rules that every tree must contain, in their printed form. Weights are refitted.
        bans: Predicates or features that no unpinned rule may use.
        memory: Whether derived predicates may include the previous action, `once` and `since`.
            They are added only if the observation alone does not predict the expert's actions.
        expert: An agent, or a function of one observation, to query in the states that the
            rules visit (DAgger). By default it is `demonstrations`, if that is an agent.
        time_limit: The seconds after which every search stops, and the best model so far is
            evaluated and returned. The result then depends on the machine's speed.
        timesteps: The maximum number of env steps per strategy. Training stops on convergence,
            or soon after the rules have converged.
        seed: The random seed. On the CPU, the same seed gives the same model.
        n_jobs: The number of joblib workers for the folds, and for the searches and rollouts of
            linear rules; -1 for every core. The model does not depend on it.
        device: The torch device on which the policy network trains.
        progress_bar: Whether to write progress, and the rules' return, to standard error.
        settings: Fields of `RuleSettings`, such as `max_rules`. Unless that is given, a tree
            has at most 8 rules, or 64 if its episodes fail where the expert's do not.
    """
    if isinstance(demonstrations, AnyEnv):
        raise TypeError("The demonstrations come first: fit(demonstrations, env).")
    check_env(env)
    check_trainable(env.action_space)
    if "max_rules" not in settings:
        settings.setdefault("max_rules_if_failing", MAX_RULES)
    rule_settings = parse_settings(settings)
    check_boolean("memory", memory)
    check_n_jobs(n_jobs)
    check_integer("seed", seed, 0, MAX_SEED - _ENV_COUNT)
    check_integer("timesteps", timesteps, ROUND_STEPS, 2**40)
    if strategies is not None:
        check_integer("strategies", strategies, 1, MAX_STRATEGIES)
    if demonstrations is None:
        raise ValueError("fit needs demonstrations, got None.")
    device = resolve_device(device)
    if callable(demonstrations) and not hasattr(demonstrations, "predict"):
        demonstrations = wrap_function(env, demonstrations)
    if not hasattr(demonstrations, "predict"):
        # They are used twice, and an iterator can be read only once.
        demonstrations = read_trajectories(demonstrations)
    elif expert is None:
        expert = demonstrations
    with limit_time(time_limit), isolate_global_state():
        with show_activity("Finding predicates", progress_bar):
            prepared, rule_settings = prepare_training_data(
                env,
                demonstrations,
                predicates,
                rule_settings,
                feature_names=feature_names,
                action_names=action_names,
                pins=pins,
                bans=bans,
                seed=seed,
            )
            decisions = cast(DecisionDataset, prepared.decisions)
            augmented = add_memory(decisions, rule_settings, seed, search=memory)
        options = _Options(
            rule_settings, strategies, expert, timesteps, seed, n_jobs, device, progress_bar
        )
        model = _fit_model(env, prepared, augmented, options)
        temporal = {label.to_predicate().name for label in list_temporal(model.vocabulary)}
        if temporal and not any(temporal & tree.predicates for _, tree in model.strategies):
            # Unused memory would still deny the model a reward net and a stateless policy.
            model = _fit_model(env, prepared, decisions, options)
    return add_return_summary(model, env, demonstrations, int(seed), progress_bar)


@dataclass(frozen=True)
class _Options:
    """The validated options of `fit_env` that apply once the data is prepared."""

    settings: RuleSettings
    strategies: int | None
    expert: Any
    timesteps: int
    seed: int
    n_jobs: int | None
    device: str | torch.device
    progress_bar: bool


def _fit_model(
    env: AnyEnv, prepared: PreparedInputs, decisions: DecisionDataset, options: _Options
) -> Model:
    """Find linear rules, or else the strategies, and run the adversarial loop on each."""
    settings, seed, numeric = options.settings, options.seed, NumericFit(decisions)
    labeller = make_labeller(env, options.expert, decisions.vocabulary, seed)
    with show_activity("Finding linear rules and strategies", options.progress_bar):
        if options.strategies in (None, 1):
            is_linear = settings.linear and not list_temporal(decisions.vocabulary)
            numeric_settings = replace(settings, linear=is_linear)
            numeric = fit_numeric_rules(
                env, decisions, numeric_settings, seed, labeller, options.n_jobs
            )
        # Linear rules are final, and the network is only a starting point.
        split, timesteps = [(1.0, numeric.dataset)], min(options.timesteps, 2 * ROUND_STEPS)
        if numeric.tree is None:
            timesteps = options.timesteps
            with share_remaining_time(1 / 3):
                split = split_by_strategy(numeric.dataset, settings, options.strategies, seed)
    priors, subsets = zip(*split, strict=True)
    trainers = []
    for subset in subsets:
        trainers.append(trainer := _make_trainer(subset, env, numeric.tree, options))
        if len(subsets) == 1:
            trainer.rollouts.labeller = labeller
        trainer.pretrain(options.n_jobs)
        trainer.train(max(timesteps, trainer.gen_train_timesteps), _StopAfterRules(trainer))
    trees = [trainer.rules for trainer in trainers]
    return EnvModel(
        vocabulary=numeric.dataset.vocabulary,
        strategies=tuple(zip(priors, trees, strict=True)),
        spaces=compute_signature(env, prepared.vocabulary),
        policy_weights=merge_policy_weights([get_weights(trainer.policy) for trainer in trainers]),
        probes=prepared.probes,
        about={
            "env": find_id(find_suite_env(env)),
            "seed": int(seed),
            "demonstrated_steps": len(decisions),
            "timesteps": sum(trainer.gen_algo.num_timesteps for trainer in trainers),
            "converged": all(trainer.converged for trainer in trainers),
            "horizon": asdict(prepared.horizon) | {"time_limits": [*prepared.horizon.time_limits]},
            "policy_follows_rules": True,
            "repaired": any(trainer.rollouts.has_repaired_tree for trainer in trainers),
        },
        size_tables=tuple(
            trainer.size_table() if numeric.tree is None else numeric.size_table
            for trainer in trainers
        ),
        assessment=assess_fit(subsets, trees),
    )


class _StopAfterRules(BaseCallback):
    """Stops `_MAX_STEPS_AFTER_RULES` env steps after the rules converge, or at the deadline."""

    def __init__(self, trainer: LogicAIRL) -> None:
        super().__init__()
        self._trainer, self._last_search_timestep = trainer, 0

    def _on_step(self) -> bool:
        if not self._trainer.rules_converged:
            self._last_search_timestep = self.num_timesteps
        steps_after_rules = self.num_timesteps - self._last_search_timestep
        return steps_after_rules <= _MAX_STEPS_AFTER_RULES and not is_past_deadline()


def _make_trainer(
    decisions: DecisionDataset, env: AnyEnv, tree: Tree | None, options: _Options
) -> LogicAIRL:
    """Build the adversarial trainer for one strategy's decisions, from `tree` if it is given."""
    vocabulary = decisions.vocabulary
    venv = augment_env(vectorize_env(env, _ENV_COUNT), vocabulary)
    steps_per_env = max(1, ROUND_STEPS // _BATCHES_PER_EPOCH // venv.num_envs)
    ppo = PPO(
        LogicPolicy,
        VecPackObservations(venv),
        n_steps=steps_per_env * _BATCHES_PER_EPOCH,
        batch_size=steps_per_env * venv.num_envs,
        policy_kwargs={"vocabulary": vocabulary},
        seed=options.seed,
        device=options.device,
        **_PPO_SETTINGS,
    )
    reward_net = LogicRewardNet(venv.observation_space, env.action_space, vocabulary)
    if tree is not None:
        reward_net.rules = tree
    settings = options.settings
    # After a polished warm start, further searches rarely improve the tree.
    is_polished = settings.warm_start and settings.polish
    return LogicAIRL(
        demonstrations=decisions,
        venv=venv,
        gen_algo=ppo,
        reward_net=reward_net,
        demo_batch_size=ROUND_STEPS // _BATCHES_PER_EPOCH if is_polished else ROUND_STEPS,
        n_disc_updates_per_round=1 if is_polished else 2,
        # Invention has already extended the vocabulary.
        settings=replace(settings, invent=False),
        progress_bar=options.progress_bar,
    )
