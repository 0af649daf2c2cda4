"""Saving and resuming a training run between rounds."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from logic_reward.data.dataset import DecisionDataset
from logic_reward.nets.tensors import get_weights, load_weights, to_numpy
from logic_reward.search.config import RuleSettings
from logic_reward.storage.archive import AnyPath, Tensors, add_prefix, select_prefix
from logic_reward.storage.errors import StorageError, wrap_read_errors
from logic_reward.storage.formats import CHECKPOINT_ARCHIVE
from logic_reward.storage.trees import deserialize_tree, serialize_tree
from logic_reward.training.state_reward import StateRewardLearner
from logic_reward.training.strategy import StrategyLearner

_ORIGINAL_SETTINGS = (
    *("max_rules", "max_literals", "pins", "bans", "hinge", "shared_weight"),
    *("polish", "warm_start", "invent", "top_k"),
)
# The stored key of each field of `SearchSchedule`.
_SCHEDULE_KEYS = {
    "patience": "n_iter_no_change",
    "warmed": "is_warm_started",
    "rounds": "rounds",
    "next_search": "next_search",
    "fruitless_searches": "failed_searches",
    "rounds_in_agreement": "low_regret_rounds",
}


@dataclass(frozen=True)
class Checkpoint:
    """The learned state of a run, and the directory in which it is stored.

    Episodes in progress are not saved: a resumed run starts new ones.
    """

    directory: AnyPath
    algorithm: BaseAlgorithm
    learner: StrategyLearner | StateRewardLearner
    reward_net: torch.nn.Module

    def save(self) -> None:
        content = {
            "run": self._describe_run(),
            "tree": serialize_tree(self.learner.tree),
            "schedule": {
                key: getattr(self.learner.schedule, name) for key, name in _SCHEDULE_KEYS.items()
            },
            "timesteps": self.algorithm.num_timesteps,
            "generator": self.learner.rng.bit_generator.state,
        }
        tensors = {"torch_generator": to_numpy(torch.get_rng_state())}
        for name, module in self._get_modules().items():
            tensors |= add_prefix(name, get_weights(module))
        for name, optimiser in self._get_optimisers().items():
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= add_prefix(f"{name}/{index}", to_numpy(state))
        CHECKPOINT_ARCHIVE.write(self.directory, content, tensors, overwrite=True)

    def load(self) -> None:
        content, tensors = CHECKPOINT_ARCHIVE.read(self.directory)
        with wrap_read_errors(self.directory):
            if changed := [
                key for key, value in self._describe_run().items() if content["run"][key] != value
            ]:
                raise StorageError(
                    f"The checkpoint in {self.directory} is from a run with different "
                    f"{changed[0]}. Use another checkpoint_dir, or delete this one to start again."
                )
            for name, module in self._get_modules().items():
                # A migration leaves out the weights of an earlier tree generator.
                if weights := select_prefix(name, tensors):
                    load_weights(module, weights)
            for name, optimiser in self._get_optimisers().items():
                _restore_optimiser(optimiser, select_prefix(name, tensors))
            torch.set_rng_state(torch.tensor(tensors["torch_generator"]))
            self.learner.tree = deserialize_tree(content["tree"])
            self.learner.rng.bit_generator.state = content["generator"]
            self.algorithm.num_timesteps = content["timesteps"]
            for key, name in _SCHEDULE_KEYS.items():
                setattr(self.learner.schedule, name, content["schedule"][key])

    def _get_modules(self) -> Mapping[str, torch.nn.Module]:
        modules = {"policy": self.algorithm.policy, "reward_net": self.reward_net}
        return modules | self.learner.get_modules()

    def _get_optimisers(self) -> Mapping[str, torch.optim.Optimizer]:
        return {"policy_optimiser": self.algorithm.policy.optimizer} | self.learner.get_optimisers()

    def _describe_run(self) -> dict[str, Any]:
        """Return the values that must match for a checkpoint to continue this run."""
        shapes = [list(tensor.shape) for tensor in self.algorithm.policy.parameters()]
        return {
            "demonstrations": _hash_decisions(self.learner.demonstrations),
            "predicates": repr(self.learner.demonstrations.vocabulary),
            "settings": format_settings(self.learner.settings),
            "policy weights": [type(self.algorithm.policy).__name__, shapes],
        }


def format_settings(settings: RuleSettings) -> str:
    """Format `settings` for matching checkpoints, omitting newer fields at their defaults."""
    defaults = vars(RuleSettings())
    fields = {
        name: sorted(value) if name == "bans" else value
        for name, value in vars(settings).items()
        if name in _ORIGINAL_SETTINGS or value != defaults[name]
    }
    return repr(fields)


def _hash_decisions(decisions: DecisionDataset) -> str:
    digest = hashlib.sha256()
    for group in decisions.batches:
        digest.update(group.facts.observations.tobytes() + group.actions.tobytes())
    return digest.hexdigest()


def _restore_optimiser(optimiser: torch.optim.Optimizer, tensors: Tensors) -> None:
    state: dict[int, dict[str, torch.Tensor]] = {}
    for name, array in tensors.items():
        index, key = name.split("/")
        state.setdefault(int(index), {})[key] = torch.tensor(array)
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
