"""The steps of the adversarial loop when the rules are a reward over states."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from scipy import special
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor
from torch.nn import functional

from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.nets.shaped import OUTPUT_SCALE, LogicShapedRewardNet
from logic_reward.objectives.regression import Regression
from logic_reward.reward.reward_net import PQRRewardNet, build_state_reward_net
from logic_reward.rules.evaluate import compute_activations, score_actions
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.rule import Rule, list_atoms
from logic_reward.rules.sizes import SizeTable
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import RuleSettings
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.local_search import search_rules
from logic_reward.training.config import STATE_REWARD
from logic_reward.training.policies import predict_distribution
from logic_reward.training.rollouts import Transitions
from logic_reward.training.schedule import SearchSchedule

_N_ITER_NO_CHANGE = 2
# Without a floor, a confidently misclassified transition has an unbounded regression target.
_MIN_CURVATURE = 0.05


class _Samples(NamedTuple):
    """Labelled transitions, each with log π(a|s) under the policy of its own round."""

    states: np.ndarray
    successors: np.ndarray
    terminated: np.ndarray
    log_policy: np.ndarray
    is_expert: np.ndarray


class StateRewardLearner:
    """Trains the discriminator whose logit is g(s) + γ h(s') - h(s) - log π(a|s).

    The rules of g come from a search, and their weights and h from gradient steps. Both use the
    transitions of all rounds, since one round's show only the latest policy's errors.
    """

    is_update_due = True

    def __init__(
        self,
        net: LogicShapedRewardNet,
        demonstrations: DecisionDataset,
        venv: VecEnv,
        algorithm: OnPolicyAlgorithm,
        settings: RuleSettings,
        rng: np.random.Generator,
        make_optimiser: Callable[..., torch.optim.Optimizer],
    ) -> None:
        if not 0 < algorithm.gamma < 1:
            raise ValueError(f"A state reward needs a gamma in (0, 1), got {algorithm.gamma}.")
        has_successor = np.concatenate([batch.has_successor for batch in demonstrations.batches])
        self.demonstrations = demonstrations.select_rows(has_successor)
        self.settings, self.rng = settings, rng
        self.schedule = SearchSchedule(_N_ITER_NO_CHANGE, is_warm_started=True)
        self._net, self._venv, self._algorithm = net, venv, algorithm
        net.gamma = algorithm.gamma
        # The intercept, then the rules' weights. An optimiser keeps its parameters' sizes.
        size = 1 + max(settings.max_rules, len(net.tree))
        self._weights = torch.zeros(size, device=net.device, requires_grad=True)
        self._optimiser = make_optimiser([self._weights, *net.potential.parameters()])
        self._replay: _Samples | None = None
        self._visited = np.empty(0)

    @property
    def tree(self) -> Tree:
        return self._net.tree

    @tree.setter
    def tree(self, tree: Tree) -> None:
        self._net.tree = tree

    def build_size_table(self) -> SizeTable:
        return SizeTable()

    def get_modules(self) -> dict[str, torch.nn.Module]:
        return {}

    def get_optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"discriminator_optimiser": self._optimiser}

    def sample_expert_steps(self, count: int) -> DecisionDataset:
        return self.demonstrations.select_rows(
            self.rng.permutation(len(self.demonstrations)) < count
        )

    def compute_policy_rewards(self, transitions: Transitions) -> np.ndarray:
        """Return the logits, which include the entropy bonus, scaled so that values are small."""
        log_policy = self._compute_log_policy(transitions.states, transitions.actions)
        return (1 - self._net.gamma) * (self._net.predict(*transitions) - log_policy)

    def train_on_batch(
        self, expert: DecisionDataset, generated: Transitions, update_count: int
    ) -> dict[str, float]:
        """Update g and h, and return the discriminator's loss and accuracy on the new samples."""
        self._visited = generated.states
        samples = self._label_samples(expert, generated)
        self._store_samples(samples)
        step_count = update_count * STATE_REWARD.steps_per_update
        self._take_gradient_steps(step_count)
        if self.schedule.rounds % STATE_REWARD.search_interval == 1:
            self._revise_rules(step_count)
        logits = self._compute_logits(samples)
        losses = np.logaddexp(0, np.where(samples.is_expert, -logits, logits))
        return {"disc_loss": float(losses.mean()), "disc_acc": float((losses < np.log(2)).mean())}

    def record_round(self, visited: np.ndarray, expert_step_count: int) -> dict[str, float]:
        """Record whether the policy has the expert's reward, and return the values to log."""
        margin = self._compute_margin()
        self.schedule.record_round(max(0.0, margin - STATE_REWARD.margin_tolerance))
        return {"expert_margin": margin}

    def get_test_reward(self) -> PQRRewardNet:
        """Return g alone, with notes on what the training identified."""
        net, tree = self._net, self.tree
        identified = "Identified: a reward of the state, only where the expert or PPO has been"
        if net.has_seen_termination:
            identified += ", relative to a reward of 0 after termination."
        else:
            identified += ", and up to a constant, which is set to 0."
            tree = replace(tree, intercepts=((tree.actions[0], 0.0),))
        notes = [
            identified,
            "Chosen for simplicity: a rule is added only when PPO earns more than the expert "
            "under the others. Other rewards may explain the expert equally well.",
        ]
        if len(self._visited):
            expert, policy = map(np.mean, self._compute_both_rewards(tree))
            is_behind = self._compute_margin() >= STATE_REWARD.margin_tolerance
            notes.append(
                f"Optimal policy: after {self._algorithm.num_timesteps:,} steps, PPO earns "
                f"{policy:.3g} per step under these rules, and the expert {expert:.3g}."
                + " PPO has not converged, so rules may be missing."
                * is_behind
            )
        return build_state_reward_net(
            self._venv, net.vocabulary, tree, net.gamma, net.probes, tuple(notes)
        )

    def _compute_both_rewards(self, tree: Tree) -> list[np.ndarray]:
        """Return the rewards of the expert's states, and of the policy's latest."""
        batches = self.demonstrations.batches[0].facts.observations, self._visited
        return [score_actions(tree, self._net.state_vocabulary.facts(b))[:, 0] for b in batches]

    def _compute_margin(self) -> float:
        """Return the expert's mean reward minus the policy's, in standard deviations."""
        expert, policy = self._compute_both_rewards(self.tree)
        rewards = np.append(expert, policy)
        return float((expert.mean() - policy.mean()) / rewards.std()) if np.ptp(rewards) else 0.0

    def _compute_log_policy(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        facts = self._net.vocabulary.facts(states)
        distribution, scores = predict_distribution(self._algorithm.policy, facts)
        return distribution.log_prob(scores, distribution.encode_actions(actions))

    def _label_samples(self, expert: DecisionDataset, generated: Transitions) -> _Samples:
        """Return the expert's transitions, then equally many of the policy's."""
        (batch,) = expert.batches
        demonstrated = Transitions(
            batch.facts.observations,
            expert.distribution.decode_actions(batch.actions),
            batch.successors.observations,
            batch.terminated,
        )
        rows = np.resize(self.rng.permutation(len(generated.states)), len(batch))
        generated = Transitions(*(column[rows] for column in generated))
        parts = (
            (states, successors, terminated, self._compute_log_policy(states, actions))
            for states, actions, successors, terminated in (demonstrated, generated)
        )
        columns = map(np.concatenate, zip(*parts, strict=True))
        return _Samples._make([*columns, np.arange(2 * len(batch)) < len(batch)])

    def _store_samples(self, samples: _Samples) -> None:
        net = self._net
        if not net.input_statistics.count:
            features = self._preprocess_samples(samples)[0]
            net.input_statistics.update_stats(features.reshape(len(features), -1))
        if samples.terminated.any():
            net.has_seen_termination.fill_(True)
        parts = zip(self._replay or (column[:0] for column in samples), samples, strict=True)
        self._replay = _Samples._make(map(np.concatenate, parts))
        if len(self._replay.states) > STATE_REWARD.replay_capacity:
            self._replay = self._sample_replay(STATE_REWARD.replay_capacity)

    def _sample_replay(self, count: int) -> _Samples:
        replay = cast(_Samples, self._replay)
        rows = np.resize(self.rng.permutation(len(replay.states)), count)
        return _Samples._make(column[rows] for column in replay)

    def _preprocess_samples(self, samples: _Samples) -> tuple[Tensor, Tensor, Tensor]:
        states, _, successors, terminated = self._net.preprocess(
            samples.states, None, samples.successors, samples.terminated
        )
        return states, successors, terminated

    def _compute_logits(self, samples: _Samples) -> np.ndarray:
        inputs: Any = samples.states, None, samples.successors, samples.terminated
        return self._net.predict(*inputs) - samples.log_policy

    def _revise_rules(self, step_count: int) -> None:
        """Add a rule if the policy earns more than the expert, which refutes the current rules.

        Those are kept. Searched again, they would narrow to where the expert differs from the
        latest policy, and a new policy would rarely find them.
        """
        margin, pins = self._compute_margin(), self.tree.rules
        is_refuted = not pins or margin < -STATE_REWARD.margin_tolerance
        if is_refuted and len(pins) < self.settings.max_rules:
            # h has absorbed part of the missing rule, so the two are fitted in turn.
            for _ in range(STATE_REWARD.searches_per_rule):
                self._search_rules(replace(self.settings, pins=pins, max_rules=len(pins) + 1))
                self._take_gradient_steps(step_count)
        is_behind = margin >= STATE_REWARD.margin_tolerance
        self.schedule.record_search(not pins or is_behind or len(self.tree) > len(pins))

    def _search_rules(self, settings: RuleSettings) -> None:
        """Fit rules to a Newton step of the logistic loss, which is a weighted regression."""
        samples = self._sample_replay(STATE_REWARD.search_size)
        states, vocabulary = samples.states, self._net.state_vocabulary
        probabilities = special.expit(self._compute_logits(samples))
        curvature = np.maximum(probabilities * (1 - probabilities), _MIN_CURVATURE)
        newton_step = (samples.is_expert - probabilities) / curvature
        batch = DecisionBatch.from_transitions(vocabulary.facts(states), np.zeros(len(states), int))
        evaluator = CandidateEvaluator(
            DecisionDataset(vocabulary, (batch,)),
            Regression(self._net.compute_state_rewards(states) + newton_step),
            settings,
            curvature,
            atoms=list_atoms(vocabulary),
        )
        best = search_rules(evaluator, start=[self.tree.rules], proposers=())
        self._set_rules(best.rules, [*best.intercepts.tolist(), *best.weights.tolist()])

    def _take_gradient_steps(self, step_count: int) -> None:
        samples, tree = self._sample_replay(step_count * STATE_REWARD.batch_size), self.tree
        grounded = ground_atoms(self._net.state_vocabulary.facts(samples.states), tree.atoms)
        activations = compute_activations(tree.rules, grounded.patterns)[grounded.pattern]
        arrays = np.insert(activations, 0, 1, axis=1), samples.log_policy, samples.is_expert
        tensors = *map(self._weights.new_tensor, arrays), *self._preprocess_samples(samples)
        values = [tree.intercepts[0][1], *(node.weight for node in tree)]
        self._weights.data[: len(values)] = self._weights.new_tensor(values) / OUTPUT_SCALE
        batches = zip(*(tensor.chunk(step_count) for tensor in tensors), strict=True)
        for features, log_policy, labels, *transitions in batches:
            rewards = OUTPUT_SCALE * features @ self._weights[: len(values)]
            logits = rewards + self._net.compute_shaping(*transitions) - log_policy
            self._optimiser.zero_grad()
            functional.binary_cross_entropy_with_logits(logits, labels).backward()
            self._optimiser.step()
        self._set_rules(tree.rules, (OUTPUT_SCALE * self._weights[: len(values)]).tolist())

    def _set_rules(self, rules: Sequence[Rule], values: Sequence[float]) -> None:
        """Set g from its rules, and from its intercept followed by their weights."""
        self.tree = Tree(tuple(map(Node, rules, values[1:])), ((self.tree.actions[0], values[0]),))
