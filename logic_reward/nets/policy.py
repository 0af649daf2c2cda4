"""An SB3 policy whose weights are independent of the problem size."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.vec_env import VecTransposeImage
from torch import Tensor, nn
from torch.nn import functional

from logic_envs import Facts, Vocabulary
from logic_reward.data.action_spaces import (
    build_distribution,
    cast_actions,
    check_outputs,
    decode_actions,
    flatten_action_space,
)
from logic_reward.data.callers import check_calling_env, find_calling_algorithm
from logic_reward.data.checker import check_legal_actions
from logic_reward.data.spaces import (
    PackedSpace,
    check_spaces,
    convert_to_batch,
    convert_to_dict,
    get_fields,
)
from logic_reward.data.wrappers import check_raw_observations
from logic_reward.nets.distributions import build_sb3_distribution, scale_means
from logic_reward.nets.observations import read_batch, restore_layout
from logic_reward.nets.pattern_cache import get_legal_actions
from logic_reward.nets.softmax import LegalSoftmax
from logic_reward.nets.tensors import ILLEGAL_LOGIT, expand_logits, to_numpy
from logic_reward.rules.distributions import Categorical, Gaussian, OutputDistribution
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.patterns import GroundActions, Patterns
from logic_reward.rules.predicates.linear import LinearTerm
from logic_reward.rules.rule import Atom, list_atoms
from logic_reward.rules.tree import Tree

_HIDDEN_WIDTH = 64
_CRITIC_WIDTH = 16
# Relative to half the width of a `Box`.
_INITIAL_LOG_STD = -1.0
# Predicates never read rescaled images, so `normalize_images=False` is satisfied.
_SUPPORTED_OPTIONS = ("optimizer_class", "optimizer_kwargs", "normalize_images")


class LogicPolicy(ActorCriticPolicy):
    """Scores each legal action from its predicates, with weights that all actions share.

    No weight depends on the number of objects, and illegal actions have probability 0.

        PPO(LogicPolicy, venv, policy_kwargs={"vocabulary": logic_envs.vocabulary(env)})

    Args:
        observation_space: The space of the observations that the policy receives.
        action_space: The env's action space.
        lr_schedule: The learning rate as a function of the remaining progress.
        vocabulary: The predicates and action schemas.
        rules: The initial value of the attribute `rules`.
        env_space: The space that the predicates read, if its images are the transposes of those
            in `observation_space`. The default is that of the env passed to the algorithm.
        kwargs: SB3's `optimizer_class` and `optimizer_kwargs`. The architecture is fixed.
    """

    attended: Tensor
    """The `[atoms]` mask of the atoms that the network reads."""
    rules: Tree | None
    """If set, as by `Model.policy`, this tree selects the actions in place of the network: the
    policy is uniform over its top-scoring actions or, in a `Box`, predicts its mean. Set it to
    None to run the network. Training sets it to None, at the first backward pass."""

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        lr_schedule: Schedule,
        *,
        vocabulary: Vocabulary | None = None,
        rules: Tree | None = None,
        env_space: Space | None = None,
        **kwargs: Any,
    ) -> None:
        if not isinstance(vocabulary, Vocabulary):
            raise TypeError(
                "LogicPolicy needs policy_kwargs={'vocabulary': ...}: pass "
                "logic_envs.vocabulary(env), a reward net's .vocabulary, or your own."
            )
        _check_options(kwargs)
        check_spaces(observation_space, action_space)
        check_outputs(vocabulary, action_space)
        flat_space = flatten_action_space(action_space)
        super().__init__(observation_space, flat_space, lr_schedule, **kwargs)
        self.action_space, self._distribution = action_space, build_distribution(action_space)
        self._is_continuous = isinstance(self._distribution, Gaussian)
        self.vocabulary, self.rules = vocabulary, rules
        self.atoms = _list_inputs(vocabulary, self._distribution)
        self.env_space = observation_space if env_space is None else env_space
        algorithm, env_argument = find_calling_algorithm()
        if algorithm is not None:
            _check_buffer_supports(observation_space)
            check_raw_observations(venv := algorithm.env)
            # SB3 wraps an image env itself, after the user has written predicates for that env.
            if env_space is None and type(venv) is VecTransposeImage and venv is not env_argument:
                self.env_space = venv.venv.observation_space
                # `algorithm.load` rebuilds the policy from these, possibly without an env.
                algorithm.policy_kwargs = {**algorithm.policy_kwargs, "env_space": self.env_space}
        self._build_network(lr_schedule)

    def make_features_extractor(self) -> BaseFeaturesExtractor:
        # The predicates replace it, and SB3's default fails on n-d `MultiDiscrete` spaces.
        return BaseFeaturesExtractor(self.observation_space, features_dim=1)

    def _build(self, lr_schedule: Schedule) -> None:
        """Skip SB3's MLP, which `_build_network` replaces."""

    def _build_network(self, lr_schedule: Schedule) -> None:
        self.register_buffer("attended", torch.ones(len(self.atoms), dtype=torch.bool))
        self.reader = nn.Linear(max(len(self.atoms), 1), _HIDDEN_WIDTH)
        self.hidden = nn.Sequential(nn.Tanh(), nn.Linear(_HIDDEN_WIDTH, _HIDDEN_WIDTH), nn.ReLU())
        # Each schema has one logit and the features that the critic pools.
        self.heads = nn.Linear(_HIDDEN_WIDTH, len(self.vocabulary.schemas) * (1 + _CRITIC_WIDTH))
        # The input is the features' mean over the legal actions, and their mean under the policy.
        self.critic = nn.Sequential(
            nn.Linear(2 * _CRITIC_WIDTH, _HIDDEN_WIDTH), nn.Tanh(), nn.Linear(_HIDDEN_WIDTH, 1)
        )
        self.init_weights(self.heads, gain=0.01)
        if self._is_continuous:
            self.log_std = nn.Parameter(
                torch.full((len(self.vocabulary.schemas),), _INITIAL_LOG_STD)
            )
        learning_rate: dict[str, Any] = {"lr": lr_schedule(1)}
        self.optimizer = self.optimizer_class(
            self.parameters(), **learning_rate, **self.optimizer_kwargs
        )

    def _get_constructor_parameters(self) -> dict[str, Any]:
        added = {"vocabulary": self.vocabulary, "rules": self.rules, "env_space": self.env_space}
        return {**super()._get_constructor_parameters(), "net_arch": None, **added}

    def attend(self, atoms: Iterable[Atom]) -> None:
        """Restrict the network's input to these atoms.

        A reward made of rules depends on no other atoms. They would bias the choice among tied
        actions, and would have to be evaluated at every step.
        """
        selected = set(atoms)
        if not selected.issubset(self.atoms):
            # The network has no input for such a numeric atom, and its thresholds stand in for it.
            selected = set(self.atoms)
        self.attended.copy_(torch.tensor([atom in selected for atom in self.atoms]))

    @property
    def attended_atoms(self) -> list[Atom]:
        return list(compress(self.atoms, self.attended.tolist()))

    def pattern_logits(self, patterns: Patterns) -> Tensor:
        """Return the network's `[P]` logits for patterns over the attended atoms."""
        return self._compute_outputs(patterns)[:, 0]

    def logits(self, facts: Facts) -> Tensor:
        """Return the `[N, outputs]` logits, or means in a `Box`, for facts of any problem size."""
        if self.rules is not None:
            scores = compute_greedy_scores(self.rules, facts)
            return torch.as_tensor(scores, dtype=torch.float32, device=self.device)
        return self._expand_outputs(*self._evaluate_patterns(facts))

    def forward(self, obs: Any, deterministic: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        facts = self._read_acting_facts(obs)
        legal, outputs = self._evaluate_patterns(facts)
        softmax = LegalSoftmax(legal, outputs)
        if self._distribution.is_single_choice:
            if deterministic:
                actions = legal.to_dense_scores(to_numpy(outputs[:, 0])).argmax(axis=1)
            else:
                actions = softmax.sample()
            log_probabilities = softmax.compute_log_probabilities(actions)
        else:
            distribution = self._build_factored(facts, legal, outputs)
            sampled = distribution.get_actions(deterministic)
            actions, log_probabilities = to_numpy(sampled), distribution.log_prob(sampled)
        decoded = torch.as_tensor(self._distribution.decode_actions(actions), device=self.device)
        return decoded, self.critic(softmax.pooled), log_probabilities

    def evaluate_actions(self, obs: Any, actions: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        chosen = to_numpy(actions)
        # PPO stores continuous actions before they are clipped, and needs their own density.
        if not self._is_continuous:
            chosen = self._distribution.encode_actions(chosen)
        return self.evaluate_choices(self._read_facts(obs), chosen)

    def evaluate_choices(
        self, facts: Facts, chosen: np.ndarray
    ) -> tuple[Tensor, Tensor, Tensor | None]:
        """As `evaluate_actions`, for facts of any problem size and encoded actions."""
        legal, outputs = self._evaluate_patterns(facts)
        entropy: Tensor | None
        if self._distribution.is_single_choice:
            softmax = LegalSoftmax(legal, _freeze_unchosen_schemas(legal, chosen, outputs))
            log_probabilities, entropy = softmax.compute_log_probabilities(chosen), softmax.entropy
        else:
            softmax = LegalSoftmax(legal, outputs)
            distribution = self._build_factored(facts, legal, outputs)
            log_probabilities = distribution.log_prob(
                outputs.new_tensor(chosen).reshape(len(facts), -1)
            )
            entropy = distribution.entropy()
        if self.rules is not None and log_probabilities.requires_grad:
            # While the rules select the actions, training could never change them.
            log_probabilities.register_hook(lambda _: setattr(self, "rules", None))
        return self.critic(softmax.pooled), log_probabilities, entropy

    def get_distribution(self, obs: Any) -> Distribution:
        return self.build_distribution(self._read_facts(obs))

    def build_distribution(self, facts: Facts) -> Distribution:
        """Return SB3's distribution over encoded actions, for facts of any problem size."""
        logits = self.logits(facts)
        if self.rules is not None and self._distribution.is_single_choice:
            # A finite logit of a legal action could be mistaken for its log-odds.
            logits = logits.masked_fill(logits < logits.amax(dim=1, keepdim=True), -torch.inf)
        return self._wrap_scores(logits)

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        # SB3 mistakes a `Tuple` observation that ends with a dict for the result of `reset`.
        if isinstance(self.env_space, spaces.Tuple) and isinstance(self.env_space[-1], spaces.Dict):
            observation = get_fields(self.env_space, observation)
        return super().predict(observation, state, episode_start, deterministic)

    def predict_values(self, obs: Any) -> Tensor:
        return self.critic(LegalSoftmax(*self._evaluate_patterns(self._read_facts(obs))).pooled)

    def obs_to_tensor(self, observation: Any) -> tuple[Any, bool]:
        # SB3's version fails on nested `Dict` and n-d `MultiDiscrete` spaces.
        batch, is_single = convert_to_batch(
            self.env_space, restore_layout(self.env_space, observation)
        )
        return _convert_to_tensors(convert_to_dict(batch), self.device), not is_single

    def _predict(self, observation: Any, deterministic: bool = False) -> Tensor:
        if self.rules is not None and (deterministic or self._is_continuous):
            facts = self._read_acting_facts(observation)
            actions = self._distribution.mode(score_actions(self.rules, facts))
        elif deterministic:
            facts = self._read_acting_facts(observation)
            actions = self._distribution.mode(to_numpy(self.logits(facts)))
        else:
            return torch.as_tensor(cast_actions(self.action_space, to_numpy(self(observation)[0])))
        return torch.as_tensor(decode_actions(self.action_space, self._distribution, actions))

    def _read_acting_facts(self, observations: Any) -> Facts:
        check_calling_env()
        facts = self._read_facts(observations)
        check_legal_actions(facts)
        return facts

    def _expand_outputs(self, legal: GroundActions, outputs: Tensor) -> Tensor:
        scores = expand_logits(legal, outputs[:, 0])
        distribution = self._distribution
        return scale_means(distribution, scores) if isinstance(distribution, Gaussian) else scores

    def _build_factored(self, facts: Facts, legal: GroundActions, outputs: Tensor) -> Distribution:
        """Return the distribution of actions with several components, or continuous ones."""
        scores = self._expand_outputs(legal, outputs)
        if self.rules is not None:
            # The product keeps the graph, so that a backward pass is possible.
            scores = self.logits(facts) + 0 * scores
        return self._wrap_scores(scores)

    def _wrap_scores(self, scores: Tensor) -> Distribution:
        return build_sb3_distribution(self._distribution, scores, getattr(self, "log_std", None))

    def _read_facts(self, observations: Any) -> Facts:
        if isinstance(self.observation_space, PackedSpace):
            batch = self.observation_space.unpack_batch(to_numpy(observations))
        else:
            batch = read_batch(self.env_space, observations)
        return self.vocabulary.facts(batch)

    def _evaluate_patterns(self, facts: Facts) -> tuple[GroundActions, Tensor]:
        """Return the selectable actions, and `[P, 1 + _CRITIC_WIDTH]` outputs for the patterns."""
        legal = get_legal_actions(facts, self.attended_atoms)
        outputs = self._compute_outputs(legal.patterns)
        if self.rules is None or not self._distribution.is_single_choice:
            return legal, outputs
        kept = compute_greedy_scores(self.rules, facts)[legal.state, legal.action] == 0
        best = replace(
            legal, state=legal.state[kept], action=legal.action[kept], pattern=legal.pattern[kept]
        )
        return best, functional.pad(outputs[:, 1:], (1, 0))

    def _compute_outputs(self, patterns: Patterns) -> Tensor:
        weight, pattern_count = self.reader.weight, len(patterns)
        inputs = np.zeros((pattern_count, weight.shape[1]), dtype=np.float32)
        values, is_numeric = patterns.values.T, [atom.numeric for atom in patterns.atoms]
        # Numeric atoms have arbitrary scales, which would saturate the first layer.
        scaled = (
            np.where(is_numeric, np.arcsinh(values), 2 * values - 1)
            if any(is_numeric)
            else 2 * values - 1
        )
        inputs[:, np.flatnonzero(to_numpy(self.attended))] = scaled
        outputs = self.heads(self.hidden(self.reader(torch.as_tensor(inputs).to(weight))))
        head_rows = np.arange(pattern_count) * len(self.vocabulary.schemas) + patterns.schema
        rows = torch.as_tensor(head_rows, device=weight.device)
        return outputs.view(-1, 1 + _CRITIC_WIDTH).index_select(0, rows)


def _check_options(options: Mapping[str, Any]) -> None:
    """Reject SB3 options that would have no effect. SB3 itself passes some at their defaults."""
    parameters = inspect.signature(ActorCriticPolicy.__init__).parameters
    for name, value in options.items():
        is_unsupported = name in parameters and name not in _SUPPORTED_OPTIONS
        if is_unsupported and value not in (parameters[name].default, None, {}):
            raise TypeError(
                f"LogicPolicy has a fixed architecture and does not support {name}={value!r}. "
                f"Remove {name} from policy_kwargs."
            )


def _check_buffer_supports(space: Space) -> None:
    for part in space.values() if isinstance(space, spaces.Dict) else [space]:
        if isinstance(part, spaces.MultiDiscrete) and part.nvec.ndim > 1:
            raise ValueError(
                f"SB3's rollout buffer cannot store a MultiDiscrete space of shape {part.shape}. "
                "Use logic_reward.fit, or reshape the observations to one dimension."
            )


def _convert_to_tensors(arrays: Any, device: torch.device) -> Any:
    if isinstance(arrays, Mapping):
        return {key: _convert_to_tensors(array, device) for key, array in arrays.items()}
    return torch.tensor(arrays.copy(), device=device)


def _list_inputs(vocabulary: Vocabulary, distribution: OutputDistribution) -> tuple[Atom, ...]:
    """Return the Boolean atoms, and the numeric ones that a fit for `distribution` may use."""
    return tuple(
        atom
        for atom in list_atoms(vocabulary, numeric=True)
        if not (atom.numeric and isinstance(distribution, Categorical))
        or isinstance(vocabulary.predicates[atom.name].label, LinearTerm)
    )


def compute_greedy_scores(tree: Tree, facts: Facts) -> np.ndarray:
    """Return `[N, outputs]` scores under which only the tree's top-scoring actions are sampled."""
    scores, distribution = score_actions(tree, facts), tree.distribution
    if isinstance(distribution, Gaussian):
        return distribution.mode(scores)
    if not isinstance(distribution, Categorical):
        return np.where(scores > 0, -ILLEGAL_LOGIT, ILLEGAL_LOGIT)
    groups = (scores[:, group] for group in distribution.groups)
    is_best = np.hstack([group == group.max(axis=1, keepdims=True) for group in groups])
    return np.where(facts.legal & is_best, 0.0, ILLEGAL_LOGIT)


def _freeze_unchosen_schemas(legal: GroundActions, actions: np.ndarray, outputs: Tensor) -> Tensor:
    """Return `outputs` with no gradient for the logits of schemas that `actions` never chose.

    The only gradient for such a schema is a small one, as from the entropy bonus. Adam normalises
    it to full-size steps of the schema's head, which can displace all other actions in one update.
    """
    schema = legal.patterns.schema
    has_choice = np.bincount(legal.state, minlength=len(actions)) > 1
    is_chosen = np.isin(schema, schema[legal.pattern[legal.find_actions(actions)[0][has_choice]]])
    is_trainable = np.ones(outputs.shape, dtype=bool)
    is_trainable[:, 0] = is_chosen
    return outputs.where(torch.as_tensor(is_trainable, device=outputs.device), outputs.detach())
