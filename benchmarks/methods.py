"""The methods of Table 1, each as a function from a `TrainingSetup` to a `TrainingResult`."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import torch

import logic_reward
from benchmarks.baselines import (
    airl,
    behaviour_cloning,
    deep_pqr,
    gail,
    maxent_irl,
    memnn,
    nlm,
    stock_airl,
)
from benchmarks.baselines.training import TrainingResult, TrainingSetup, make_greedy_actor
from benchmarks.instances import make_rule_actor
from logic_reward import LogicRewardNet
from logic_reward.api.fit_env import ROUND_STEPS

Method = Callable[[TrainingSetup], TrainingResult]

# The original NLM BlocksWorld compares coordinates, which determines these predicates.
_COORDINATE_PREDICATES = ("above", "goal_above")
# With breadth 2, each additional edge of lookahead takes two layers.
_NLM_DEPTH = {"BlocksWorld": 6, "Sorting": 4, "ShortestPath": 8}
_NLM_PRETRAINING_ROUNDS = {"BlocksWorld": 6, "Sorting": 3, "ShortestPath": 0}


def train_logic_reward(setup: TrainingSetup, **options: Any) -> TrainingResult:
    """Run `fit` and return its PPO policy. The validation instances are not used."""
    if setup.max_rounds:
        options["timesteps"] = setup.max_rounds * ROUND_STEPS
    model = logic_reward.fit(
        setup.demonstrations, setup.env, seed=setup.seed, progress_bar=False, **options
    )
    return TrainingResult(make_greedy_actor(model.policy(setup.env).logits, model.vocabulary))


def train_rule_policy(setup: TrainingSetup) -> TrainingResult:
    """Run only the maximum-likelihood search and return the rule policy."""
    net = LogicRewardNet.from_env(setup.env, setup.demonstrations, seed=setup.seed)
    return TrainingResult(make_rule_actor(net.rules, net.vocabulary))


def restrict_to_relations(setup: TrainingSetup) -> TrainingSetup:
    predicates = setup.vocabulary.offered
    names = [
        predicate.name
        for predicate in predicates
        if predicate.primitive or predicate.name in _COORDINATE_PREDICATES
    ]
    return replace(setup, vocabulary=setup.vocabulary.only(names))


def train_deep_nlm(setup: TrainingSetup) -> TrainingResult:
    task = setup.vocabulary.name
    return nlm.train_policy(
        restrict_to_relations(setup), _NLM_DEPTH[task], _NLM_PRETRAINING_ROUNDS[task]
    )


def train_stock_airl(setup: TrainingSetup) -> TrainingResult:
    return stock_airl.train_policy(replace(setup, validation=setup.validation[:1]))


METHODS: dict[str, tuple[str, Method]] = {
    "maxent": ("MaxEnt IRL", maxent_irl.train_policy),
    "pqr": ("Deep PQR", deep_pqr.train_policy),
    "bc": ("Behaviour cloning", behaviour_cloning.train_policy),
    "nlm": ("NLM", partial(nlm.train_policy, depth=1)),
    "airl": ("AIRL", airl.train_policy),
    "gail": ("GAIL", gail.train_policy),
    "rules": ("Ours, rules alone", train_rule_policy),
    "ours": ("Ours", train_logic_reward),
    "ours-relations": ("Ours, from relations", partial(train_logic_reward, predicates="primitive")),
    "nlm-relations": ("NLM, from relations", train_deep_nlm),
    "memnn": (
        "MemNN, from relations",
        lambda setup: memnn.train_policy(restrict_to_relations(setup)),
    ),
    "stock-airl": ("Stock AIRL, raw observations", train_stock_airl),
}
"""The title and training function by method. The first eight read the predefined predicates."""


def time_training(method: str, setup: TrainingSetup) -> tuple[TrainingResult, float]:
    """Train `method`, and return the result and the CPU seconds of training."""
    load_optimisers()
    start = time.process_time()
    result = METHODS[method][1](setup)
    return result, time.process_time() - start - result.excluded_seconds


@cache
def load_optimisers() -> None:
    """Trigger torch's lazy optimiser imports, which take a second, before any timing starts."""
    torch.optim.Adam([torch.zeros(1, requires_grad=True)]).step()
