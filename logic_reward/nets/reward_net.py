"""Logic rules as an `imitation` reward net."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import Space, spaces
from imitation.rewards.reward_nets import RewardNet
from imitation.rewards.serialize import reward_registry
from torch import Tensor

from logic_envs import Facts, Vocabulary
from logic_reward.data.action_spaces import build_distribution, check_outputs, list_output_names
from logic_reward.data.callers import (
    check_calling_env,
    find_stepping_algorithm,
    find_stock_trainer_arguments,
)
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.data.envs import AnyEnv, check_env
from logic_reward.data.signature import check_signature, compute_signature
from logic_reward.data.spaces import check_spaces, restore_batch
from logic_reward.data.trajectories.preparation import Predicates
from logic_reward.data.trajectories.reader import unwrap_observations
from logic_reward.nets.centring import compute_advantages
from logic_reward.nets.distillation import distill_tree
from logic_reward.nets.distributions import compute_log_prob
from logic_reward.nets.energy import LogicEnergy, make_initial_tree
from logic_reward.nets.observations import decode_batch, encode_batch, read_batch
from logic_reward.nets.pattern_cache import get_legal_actions
from logic_reward.nets.tensors import (
    ILLEGAL_LOGIT,
    expand_logits,
    get_weights,
    load_weights,
    to_numpy,
)
from logic_reward.pipelines.numeric_rules import fit_numeric_rules
from logic_reward.pipelines.preparation import prepare_training_data
from logic_reward.pipelines.warm_start import make_training_evaluator, run_warm_start
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.evaluate import score_patterns
from logic_reward.rules.predicates.columns import is_in_tails
from logic_reward.rules.tree import Tree
from logic_reward.search.config import RuleSettings, parse_settings
from logic_reward.search.generator import TreeGenerator
from logic_reward.search.pins import Bans, Pins
from logic_reward.selection.rollout_evaluator import RolloutEvaluator
from logic_reward.storage.archive import AnyPath, add_prefix, select_prefix
from logic_reward.storage.errors import wrap_read_errors
from logic_reward.storage.formats import REWARD_NET_ARCHIVE
from logic_reward.storage.trees import deserialize_tree, serialize_tree
from logic_reward.storage.vocabularies import deserialize_vocabulary, serialize_vocabulary

REGISTRY_KEY = "LogicRewardNet"
ILLEGAL_MARGIN = 5.0
"""The reward of an illegal action is this far below the lowest legal one, or below 0 if none."""

_BUFFER_CAPACITY = 4096


class _Batch(NamedTuple):
    states: np.ndarray
    actions: np.ndarray
    successors: np.ndarray
    has_successor: np.ndarray


class LogicRewardNet(RewardNet):
    """The reward f(s, a) = -E(s, a) - log Σ exp(-E(s, a')), summed over the legal actions a'.

    That is the log-probability of the action under the rules, and so it is in a `Box`,
    `MultiDiscrete` or `MultiBinary` space. f measures how well an action follows the expert's
    strategy. It is not the expert's own reward.

    A net without fitted rules fits them to the demonstrations of the trainer that it is passed to.

    Args:
        observation_space: The env's observation space.
        action_space: The env's action space.
        vocabulary: The predicates and action schemas. The default is that of the trainer's env, or
            one derived from its demonstrations.
        normalize: Whether to subtract the log-sum. GAIL needs the plain -E(s, a).
        seed: The seed of the search, and of the soft rules' initial memberships.
    """

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        vocabulary: Vocabulary | None = None,
        *,
        normalize: bool = True,
        seed: int = 0,
    ) -> None:
        check_spaces(observation_space, action_space)
        outputs = vocabulary or Vocabulary("actions", list_output_names(action_space))
        check_outputs(outputs, action_space)
        distribution = build_distribution(action_space)
        if not (normalize or distribution.is_single_choice):
            raise ValueError(f"normalize=False needs a Discrete action space, got {action_space}.")
        super().__init__(observation_space, action_space, normalize_images=False)
        self._vocabulary, self.normalize = vocabulary, normalize
        self.energy = LogicEnergy(outputs, distribution, np.random.default_rng(seed))
        self.probes: np.ndarray | None = None
        """The observations on which `load` checks a custom vocabulary."""
        self.spaces: str | None = None
        """The signature of the env's spaces, by which `load` rejects an incompatible env."""
        self._distilled: Tree | None = None
        self._recent_batches: deque[_Batch] = deque()
        self._fit_arguments: dict[str, Any] | None = {"predicates": vocabulary, "seed": seed}
        """The arguments of `from_env` for a trainer's demonstrations; None if it needs none."""

    @classmethod
    def from_env(
        cls,
        env: AnyEnv,
        demonstrations: Any = None,
        predicates: Predicates = None,
        feature_names: Sequence[str] | None = None,
        *,
        action_names: Sequence[str] | None = None,
        pins: Pins = (),
        bans: Bans = (),
        normalize: bool = True,
        seed: int = 0,
        **settings: Any,
    ) -> LogicRewardNet:
        """Create a reward net for an env or a `VecEnv`. The arguments are those of `fit`.

        Given demonstrations, the net starts from rules fitted to them; otherwise it is fitted
        to the trainer's. With `warm_start=False` it starts from the pins alone. Pins, bans and
        settings stay in force in training, in `rules`, in `LogicAIRL` and after `load`.
        """
        # An iterator could not be read again for a trainer's demonstrations.
        pins = tuple(pins) if isinstance(pins, Iterator) else pins
        bans = tuple(bans) if isinstance(bans, Iterator) else bans
        prepared, rule_settings = prepare_training_data(
            env,
            demonstrations,
            predicates,
            parse_settings(settings),
            feature_names=feature_names,
            action_names=action_names,
            pins=pins,
            bans=bans,
            seed=seed,
        )
        numeric = None
        if prepared.decisions:
            numeric = fit_numeric_rules(env, prepared.decisions, rule_settings, seed)
        net = cls(
            env.observation_space,
            env.action_space,
            numeric.dataset.vocabulary if numeric else prepared.vocabulary,
            normalize=normalize,
            seed=seed,
        )
        net.probes, net.spaces = prepared.probes, compute_signature(env, prepared.vocabulary)
        options = {**settings, "pins": rule_settings.pins, "bans": rule_settings.bans}
        net.energy.options = options | ({"invent": True} if prepared.invent else {})
        initial_tree = make_initial_tree(net.vocabulary, rule_settings, net.rules.distribution)
        net.energy.set_tree(initial_tree, is_fitted=False)
        if numeric and numeric.tree is not None:
            net.rules = numeric.tree
        elif numeric and rule_settings.warm_start:
            net._fit_rules(env, numeric.dataset, rule_settings, seed)
        net._fit_arguments = None
        if demonstrations is None and rule_settings.warm_start:
            names = {"feature_names": feature_names, "action_names": action_names}
            # The thresholds of derived predicates change, so constraints are parsed again.
            constraints = {"pins": pins, "bans": bans, **settings}
            net._fit_arguments = {"predicates": predicates, "seed": seed, **names, **constraints}
        return net

    @property
    def vocabulary(self) -> Vocabulary:
        """The predicates and action schemas."""
        if self._vocabulary is None:
            raise RuntimeError(
                "This LogicRewardNet has no predicates until it is passed to a trainer with "
                "demonstrations. To use it earlier, create it with LogicRewardNet.from_env(venv)."
            )
        return self._vocabulary

    @property
    def has_vocabulary(self) -> bool:
        return self._vocabulary is not None

    def fit_initial_rules(self, env: AnyEnv, demonstrations: Any) -> None:
        """Repeat `from_env` with a trainer's demonstrations, unless the net has learned already."""
        if self._fit_arguments is None or self.energy.is_fitted:
            return
        if self.energy.is_equal_to_tree() and env.observation_space == self.observation_space:
            net = self.from_env(env, demonstrations, **self._fit_arguments)
            self._vocabulary, self.energy = net.vocabulary, net.energy.to(self.device)
            self.probes, self.spaces, self._fit_arguments = net.probes, net.spaces, None

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        # A stock trainer's only call before it collects the parameters is `to(device)`.
        arguments = find_stock_trainer_arguments()
        if arguments and arguments["demonstrations"] is not None:
            self.fit_initial_rules(arguments["venv"], arguments["demonstrations"])
        return super()._apply(*args, **kwargs)

    def _fit_rules(
        self, env: AnyEnv, decisions: DecisionDataset, settings: RuleSettings, seed: int
    ) -> None:
        tree_generator, rng = TreeGenerator(), np.random.default_rng(seed)
        rollouts = RolloutEvaluator(env, decisions.select_rows(~decisions.folds.is_held_out), seed)
        evaluator = make_training_evaluator(decisions, settings)
        self.rules = run_warm_start(evaluator, settings, tree_generator, rollouts, rng).tree

    @property
    def rules(self) -> Tree:
        """The net as a tree. After gradient steps, this is the closest tree that a search finds."""
        if self.energy.is_equal_to_tree():
            return self.energy.tree
        if self._recent_batches:
            transitions, tree = self._get_recent_transitions(), self.energy.tree
            with torch.no_grad():
                logits = self.logits(transitions.batches[0].facts)
            settings = replace(RuleSettings(**self.energy.options), hinge=tree.hinge)
            self._distilled = distill_tree(transitions, to_numpy(logits), tree, settings)
        if self._distilled is None:
            raise RuntimeError(
                "The weights were set by load_state_dict, so the net has no states to distill "
                "rules on. Train it for one step, or transfer it with `save` and `load`."
            )
        return self._distilled

    @rules.setter
    def rules(self, tree: Tree) -> None:
        expected = build_distribution(self.action_space)
        if (
            type(tree.distribution) is not type(expected)
            or tree.distribution.groups != expected.groups
        ):
            raise ValueError(f"The tree's {tree.distribution} does not fit {self.action_space}.")
        self.energy.set_tree(tree)
        self._fit_arguments = None

    def logits(self, facts: Facts) -> Tensor:
        """Return the `[N, actions]` values of -E(s, a) for facts of any problem size."""
        legal = get_legal_actions(facts, self.energy.get_required_atoms())
        return expand_logits(legal, self.energy(legal.patterns))

    def forward(
        self, state: Any, action: Tensor, next_state: Any = None, done: Tensor | None = None
    ) -> Tensor:
        # GAIL's wrapper skips this net's `preprocess` and applies SB3's, also to the actions.
        facts = self.vocabulary.facts(decode_batch(self.observation_space, state))
        distribution = self.energy.tree.distribution
        actions = distribution.encode_actions(decode_batch(self.action_space, action))
        if torch.is_grad_enabled():
            self._record_batch(facts, actions, next_state)
        logits = self.logits(facts)
        if logits.requires_grad and self.energy.is_fitted:
            # Outside the demonstrated range, the gradient only opposes the policy, which would
            # distort the fitted rules.
            is_outside = torch.as_tensor(is_in_tails(facts), device=self.device)
            logits = torch.where(is_outside[:, None], logits.detach(), logits)
        if (
            logits.requires_grad
            and isinstance(distribution, Gaussian)
            and not self.energy.is_fitted
        ):
            warnings.warn(
                "Gradient steps alone rarely find rules for Box actions. Pass demonstrations to "
                "the trainer's constructor or to LogicRewardNet.from_env, with warm_start=True.",
                stacklevel=1,
            )
        if not distribution.is_single_choice:
            return compute_log_prob(distribution, logits, actions)
        is_legal = logits > ILLEGAL_LOGIT
        scores = logits.log_softmax(dim=1) if self.normalize else logits
        lowest = scores.detach().where(is_legal, torch.inf).amin(dim=1, keepdim=True)
        rewards = scores.where(is_legal, lowest.nan_to_num(posinf=0) - ILLEGAL_MARGIN)
        return rewards.gather(1, torch.tensor(actions, device=self.device).long()[:, None])[:, 0]

    def preprocess(
        self, state: Any, action: np.ndarray, next_state: Any = None, done: np.ndarray | None = None
    ) -> tuple[Any, Any, Any, Any]:
        """Convert a batch to tensors. `next_state` and `done` may be None.

        Discrete observations are one-hot encoded and a `Dict` or `Tuple` is flattened, as the
        potential of a `ShapedRewardNet` requires. Images are not rescaled.
        """
        check_calling_env()
        space, device = self.observation_space, self.device
        states, successors = (
            None if batch is None else encode_batch(space, self._read_batch(batch), device)
            for batch in (state, next_state)
        )
        action_batch = restore_batch(self.action_space, np.atleast_1d(to_numpy(action)))
        if isinstance(self.action_space, spaces.Discrete):
            actions = torch.tensor(action_batch, device=device)
        else:
            actions = encode_batch(self.action_space, action_batch, device)
        if done is None:
            return states, actions, successors, None
        dones = torch.tensor(np.array(to_numpy(done), dtype=np.float32), device=device)
        return states, actions, successors, dones

    def predict(
        self, state: Any, action: np.ndarray, next_state: Any = None, done: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the values of `forward`. `next_state` and `done` are not read."""
        check_calling_env()
        # A crisp tree is evaluated in NumPy, because torch is slow on small batches.
        if self.energy.is_equal_to_tree():
            facts = self.vocabulary.facts(self._read_batch(state))
            if len(facts) and facts.legal.any(axis=1).all():
                return self._predict_from_tree(facts, np.asarray(to_numpy(action)))
        return to_numpy(self.predict_th(state, action))

    def predict_processed(
        self,
        state: Any,
        action: np.ndarray,
        next_state: Any = None,
        done: np.ndarray | None = None,
        **kwargs: Any,
    ) -> np.ndarray:
        """Return the values of `predict` or, to an SB3 algorithm with γ > 0, their advantages."""
        algorithm = find_stepping_algorithm()
        if not getattr(algorithm, "gamma", 0):
            return self.predict(state, action)
        facts = self.vocabulary.facts(self._read_batch(state))
        return compute_advantages(self.predict, algorithm, facts, np.asarray(action))

    @torch.no_grad()
    def predict_th(
        self, state: Any, action: np.ndarray, next_state: Any = None, done: np.ndarray | None = None
    ) -> Tensor:
        # The inherited method fails on `Dict` observations.
        return self(*self.preprocess(state, action))

    def _predict_from_tree(self, facts: Facts, actions: np.ndarray) -> np.ndarray:
        tree, legal = self.energy.tree, get_legal_actions(facts, self.energy.tree_atoms)
        actions = tree.distribution.encode_actions(actions)
        scores = score_patterns(tree, legal.patterns)[legal.pattern]
        if not tree.distribution.is_single_choice:
            return tree.distribution.log_prob(scores.reshape(legal.shape), actions).astype(
                np.float32
            )
        starts = np.searchsorted(legal.state, np.arange(len(facts)))
        pairs, is_legal = legal.find_actions(actions)
        lowest = np.minimum.reduceat(scores, starts)
        rewards = np.where(is_legal, scores[pairs], lowest - ILLEGAL_MARGIN)
        if self.normalize:
            rewards -= np.logaddexp.reduceat(scores, starts)
        return rewards.astype(np.float32)

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> None:
        """Write the net as JSON and safetensors."""
        description, probe_tensors = serialize_vocabulary(self.vocabulary, self.probes)
        content = {
            "vocabulary": description,
            "rules": serialize_tree(self.rules),
            "normalize": self.normalize,
            "spaces": self.spaces,
        }
        tensors = add_prefix("probes", probe_tensors) | add_prefix(
            "energy", get_weights(self.energy)
        )
        REWARD_NET_ARCHIVE.write(folder, content, tensors, overwrite=overwrite)

    @classmethod
    def load(
        cls, folder: AnyPath, env: AnyEnv, predicates: Vocabulary | None = None
    ) -> LogicRewardNet:
        """Load a saved net for `env`. A custom vocabulary must be passed again as `predicates`."""
        check_env(env)
        content, tensors = REWARD_NET_ARCHIVE.read(folder)
        with wrap_read_errors(folder):
            vocabulary, probes = deserialize_vocabulary(
                content["vocabulary"], select_prefix("probes", tensors), predicates
            )
            rules, normalize = deserialize_tree(content["rules"]), content["normalize"]
        if content["spaces"]:
            check_signature(content["spaces"], env, vocabulary)
        net = cls(env.observation_space, env.action_space, vocabulary, normalize=normalize)
        net.spaces = content["spaces"]
        with wrap_read_errors(folder):
            load_weights(net.energy, select_prefix("energy", tensors))
        net.probes, net._distilled, net._fit_arguments = probes, rules, None
        return net

    def _read_batch(self, observations: Any) -> np.ndarray:
        return read_batch(self.observation_space, unwrap_observations(observations))

    def _record_batch(self, facts: Facts, actions: np.ndarray, next_state: Any) -> None:
        """Keep the latest training transitions that have a legal action, for distillation."""
        states = successors = facts.observations
        if next_state is not None:
            successors = decode_batch(self.observation_space, next_state)
        columns = states, actions, successors, np.full(len(states), next_state is not None)
        batches, has_legal_action = self._recent_batches, facts.legal.any(axis=1)
        if has_legal_action.any():
            batches.append(_Batch(*(column[has_legal_action] for column in columns)))
        while sum(len(batch.actions) for batch in islice(batches, 1, None)) >= _BUFFER_CAPACITY:
            batches.popleft()

    def _get_recent_transitions(self) -> DecisionDataset:
        batch = _Batch(*map(np.concatenate, zip(*self._recent_batches, strict=True)))
        facts = self.vocabulary.facts(batch.states)
        group = DecisionBatch.from_transitions(facts, batch.actions, batch.successors)
        groups = (replace(group, has_successor=batch.has_successor),)
        return DecisionDataset(self.vocabulary, groups, distribution=self.energy.tree.distribution)


def _load_for_registry(path: AnyPath, venv: AnyEnv, predicates: Vocabulary | None = None) -> Any:
    return LogicRewardNet.load(path, venv, predicates).predict


reward_registry.register(key=REGISTRY_KEY, value=_load_for_registry)
