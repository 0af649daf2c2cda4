"""The logic energy as a torch module, so that it can be trained by gradient descent."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from logic_envs import Vocabulary
from logic_reward.nets.tensors import to_numpy
from logic_reward.rules.distributions import Categorical, OutputDistribution
from logic_reward.rules.evaluate import EPSILON, compute_activations, score_patterns
from logic_reward.rules.patterns import Patterns
from logic_reward.rules.rule import Atom, list_actions, list_atoms
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import MAX_RULES, MAX_TREES, RuleSettings
from logic_reward.storage.migrations import migrate_energy_slopes, migrate_energy_state
from logic_reward.storage.trees import deserialize_tree, serialize_tree

SOFT_RULES_PER_ACTION = 16
# Stock trainers take a few hundred steps at Adam's default rate, 0.001. This makes it act as 0.1.
_PARAMETER_SCALE = 128.0
# Once rules are fitted, the gradient mostly opposes the current policy, so steps must be small.
_FITTED_PARAMETER_SCALE = 1 / 16
_INITIAL_PIN_WEIGHT = 1.0


def make_initial_tree(
    vocabulary: Vocabulary, settings: RuleSettings, distribution: OutputDistribution
) -> Tree:
    """Return the tree before any fitting, which holds only the pinned rules."""
    nodes = tuple(Node(rule, _INITIAL_PIN_WEIGHT) for rule in settings.pins)
    intercepts = tuple((action.name, 0.0) for action in list_actions(vocabulary))
    return Tree(nodes, intercepts, vocabulary.goal, hinge=settings.hinge, distribution=distribution)


class LogicEnergy(nn.Module):
    """The negative energy of each pattern: the rules of a tree, plus trainable soft rules.

    A soft rule has a membership in [0, 1] for each literal. Its weight starts at zero, so the
    energy equals the tree's until the first gradient step.

    Attributes:
        options: The `RuleSettings` fields that the user gave, which constrain the soft rules too.
        is_fitted: Whether the tree has fitted rules, as opposed to none or only untrained pins.
    """

    def __init__(
        self, vocabulary: Vocabulary, distribution: OutputDistribution, rng: np.random.Generator
    ) -> None:
        super().__init__()
        self.atoms = list_atoms(vocabulary)
        self._atom_indices = {atom: index for index, atom in enumerate(self.atoms)}
        self.options: Mapping[str, Any] = {}
        self.tree, self.is_fitted = (
            make_initial_tree(vocabulary, RuleSettings(), distribution),
            False,
        )
        shape = (len(self.tree.intercepts), SOFT_RULES_PER_ACTION)
        # The initial memberships of each soft rule sum to about 1.
        logits = rng.normal(-math.log(len(self.atoms) + 1) - 1, 1.5, (2 * len(self.atoms), *shape))
        self.memberships = nn.Parameter(torch.tensor(logits / self._scale, dtype=torch.float32))
        self.soft_weights = nn.Parameter(torch.zeros(shape))
        self.intercepts = nn.Parameter(torch.zeros(shape[0]))
        # The size fits any searched tree, because an optimiser keeps its parameters.
        self.rule_weights = nn.Parameter(torch.zeros(MAX_RULES * MAX_TREES))

    @torch.no_grad()
    def set_tree(self, tree: Tree, *, is_fitted: bool = True) -> None:
        """Make the energy equal to that of `tree`."""
        previous_scale = self._scale
        self.tree, self.is_fitted = tree, is_fitted and len(tree) > 0
        self.memberships.mul_(previous_scale / self._scale)
        self.soft_weights.zero_()
        self._copy_tree_weights()

    @torch.no_grad()
    def _copy_tree_weights(self) -> None:
        tree = self.tree
        if len(tree) > len(self.rule_weights):
            self.rule_weights.data = self.rule_weights.new_zeros(len(tree))
        weights = torch.tensor([node.weight for node in tree]) / self._scale
        self.rule_weights.zero_()[: len(tree)].copy_(weights)
        self.intercepts.copy_(torch.tensor([value for _, value in tree.intercepts]) / self._scale)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        slopes = state.pop(f"{prefix}steps", None)
        if len(weights := state.get(f"{prefix}rule_weights", ())) > len(self.rule_weights):
            self.rule_weights.data = self.rule_weights.new_zeros(len(weights))
        super()._load_from_state_dict(state, prefix, *rest)
        if slopes is not None:
            scaled = {"rule_weights": self.rule_weights, "intercepts": self.intercepts}
            parameters = {name: self._scale * values for name, values in scaled.items()}
            self.tree = migrate_energy_slopes(
                self.tree, self.atoms, to_numpy(parameters | {"steps": slopes})
            )
            self._copy_tree_weights()

    def get_extra_state(self) -> Tensor:
        """Return the tree and the options as JSON bytes, since the weights depend on both."""
        options = dict(self.options)
        pins = Tree(tuple(Node(rule, 0.0) for rule in options.pop("pins", ())), ())
        state = serialize_tree(self.tree) | {
            "is_fitted": self.is_fitted,
            "pins": serialize_tree(pins),
            "bans": sorted(options.pop("bans", ())),
            "options": options,
        }
        text = json.dumps(state, default=np.generic.item)
        return torch.tensor(list(text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        content = json.loads(bytes(state.tolist()))
        migrate_energy_state(content)
        self.tree, self.is_fitted = deserialize_tree(content), content["is_fitted"]
        pins, bans = deserialize_tree(content["pins"]).rules, frozenset(content["bans"])
        self.options = {**content["options"], "pins": pins, "bans": bans}

    @property
    def is_frozen(self) -> bool:
        """Whether training keeps the tree as it is, because it has terms or several weights a rule.

        A term's weight is in the features' units, which an optimiser's fixed step size ignores.
        """
        return self.is_fitted and any(n.rule.per_unit or n.other_weights for n in self.tree)

    def is_equal_to_tree(self) -> bool:
        """Return whether the energy is exactly that of `tree`."""
        if self.is_frozen:
            return True
        actual = np.append(to_numpy(self.rule_weights)[: len(self.tree)], to_numpy(self.intercepts))
        expected = [node.weight for node in self.tree] + [v for _, v in self.tree.intercepts]
        is_unchanged = np.array_equal(actual, np.array(expected, dtype=np.float32) / self._scale)
        return is_unchanged and not self._has_soft_rules()

    def get_required_atoms(self) -> tuple[Atom, ...]:
        """Return the tree's atoms, after all Boolean atoms if soft rules are active or training."""
        if self.is_frozen or not (torch.is_grad_enabled() or self._has_soft_rules()):
            return self.tree_atoms
        return *self.atoms, *(atom for atom in self.tree.atoms if atom not in self._atom_indices)

    @property
    def tree_atoms(self) -> tuple[Atom, ...]:
        """The tree's atoms in vocabulary order, so that a policy can share their patterns."""
        return tuple(sorted(self.tree.atoms, key=lambda atom: self._atom_indices.get(atom, -1)))

    def forward(self, patterns: Patterns) -> Tensor:
        """Return the `[P]` scores of patterns over `get_required_atoms()`."""
        device = self.intercepts.device
        if self.is_frozen:
            # The product gives a trainer's loss a graph to differentiate.
            fixed = self.intercepts.new_tensor(score_patterns(self.tree, patterns))
            return fixed + 0 * self.intercepts.sum()
        # A projection, unlike a clamp in the graph, keeps the gradient.
        self.soft_weights.data.clamp_(min=0)
        self.rule_weights.data[: len(self.tree)].clamp_(min=self._get_min_weights())
        rule_weights, soft_weights, is_active = self._compute_weights()
        schema = torch.as_tensor(patterns.schema, device=device)
        activations = compute_activations(self.tree.rules, patterns, hinge=self.tree.hinge)
        scores = torch.as_tensor(activations, device=device) @ rule_weights
        if patterns.atoms[: len(self.atoms)] == self.atoms:
            values = torch.as_tensor(patterns.values[: len(self.atoms)].T, device=device)
            terms = self._compute_soft_activations(values, schema) * soft_weights[schema]
            scores = scores + _mask_straight_through(terms, is_active[schema]).sum(dim=1)
        return self._scale * (scores + self.intercepts[schema])

    def _get_min_weights(self) -> Tensor:
        """A positive constant for a discrete action stays positive. Other weights are signed."""
        is_categorical = isinstance(self.tree.distribution, Categorical)
        bounds = [0.0 if is_categorical and node.weight >= 0 else -math.inf for node in self.tree]
        return self.intercepts.new_tensor(bounds)

    def _compute_weights(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return the tree's weights, the soft weights, and the mask of soft rules that count."""
        rule_weights = self.rule_weights[: len(self.tree)]
        soft_weights: Tensor = self.soft_weights
        is_active = soft_weights > 0
        if "max_rules" in self.options:
            budget = max(0, self.options["max_rules"] - len(self.tree))
            is_active &= _mask_top_k(soft_weights.flatten(), budget).view_as(is_active)
        if self.options.get("shared_weight"):
            # A soft rule would enter at the full shared weight, and so outweigh fitted rules.
            is_active &= not self.is_fitted
            active_weights = torch.cat([rule_weights, soft_weights[is_active]])
            shared = active_weights.sum() / max(1, len(active_weights))
            rule_weights = shared.expand(len(self.tree))
            soft_weights = torch.where(is_active, shared, soft_weights)
        return rule_weights, soft_weights, is_active

    def _compute_soft_activations(self, values: Tensor, schema: Tensor) -> Tensor:
        """Return the `[P, SOFT_RULES_PER_ACTION]` activations for `[P, atoms]` truth values."""
        bans = self.options.get("bans", ())
        is_allowed = values.new_tensor([atom.name not in bans for atom in self.atoms] * 2)
        logits = self._scale * self.memberships
        # The cost of violating a literal: -log(1 - membership), or linear as in Eq. 7 as printed.
        costs = -functional.logsigmoid(-logits) if self.tree.hinge else logits.sigmoid() / EPSILON
        costs = costs * is_allowed[:, None, None]
        if "max_literals" in self.options:
            costs = _mask_straight_through(costs, _mask_top_k(costs, self.options["max_literals"]))
        totals = torch.einsum("pl,lsr->psr", torch.cat([1 - values, values], dim=1), costs)
        totals = totals[torch.arange(len(schema), device=schema.device), schema]
        return (-totals).exp() if self.tree.hinge else 1 - totals

    @property
    def _scale(self) -> float:
        return _FITTED_PARAMETER_SCALE if self.is_fitted else _PARAMETER_SCALE

    def _has_soft_rules(self) -> bool:
        return bool(to_numpy(self.soft_weights).max() > 0)


def _mask_top_k(values: Tensor, count: int) -> Tensor:
    """Return the mask of the `count` largest values along the first axis."""
    return values.argsort(dim=0, descending=True, stable=True).argsort(dim=0) < count


def _mask_straight_through(values: Tensor, mask: Tensor) -> Tensor:
    """Zero the values outside `mask` but keep their gradient, so that they can enter it later."""
    return values.where(mask, values - values.detach())
