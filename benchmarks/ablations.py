"""Ablate one setting at a time on noisy demonstrations, and evaluate at size 80."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import pandas as pd

import logic_envs
from benchmarks import tables
from benchmarks.baselines.adversarial import ENV_COUNT, ROUND_STEPS, make_logic_ppo
from benchmarks.baselines.training import TrainingSetup, make_greedy_actor
from benchmarks.experiments import Cell, Experiment, Options, make_grid
from benchmarks.instances import TASKS, make_rule_actor
from benchmarks.methods import load_optimisers
from benchmarks.protocol import Protocol
from logic_envs.core.task import Actor
from logic_reward import LogicAIRL, LogicPolicy, LogicRewardNet
from logic_reward.data.envs import vectorize_env
from logic_reward.rules.tree import Tree
from logic_reward.search.config import RuleSettings

ROUNDS = 20


@dataclass(frozen=True)
class Variant:
    title: str
    adversarial: bool = False
    """If true, evaluate the policy after a fixed number of adversarial steps, not the rules."""
    episodes: int | None = None
    noise: float = 0.1
    predicates: str = "full"
    normalize: bool = True
    gamma: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)


VARIANTS = {
    "rules": Variant("Rules alone, no adversarial phase"),
    "printed": Variant("Rules, energy as printed", settings={"hinge": False}),
    "bare": Variant("Rules, `primitive` without invention", predicates="bare"),
    "primitive": Variant("Rules, `primitive`", predicates="primitive"),
    "invent": Variant("Rules, `invent`", predicates="invent"),
    **{f"noise-{n}": Variant(f"Rules, {n}% noise", noise=n / 100) for n in (0, 30, 50)},
    **{f"episodes-{n}": Variant(f"Rules, {n:,} episodes", episodes=n) for n in (5, 20, 1000)},
    "loop": Variant("The loop", True),
    "cold": Variant("The loop, no warm start", True, settings={"warm_start": False}),
    "k-3": Variant("The loop, K = 3", True, settings={"top_k": 3}),
    "raw": Variant("The loop, not normalised", True, normalize=False),
    "far": Variant("The loop, γ = 0.99", True, gamma=0.99),
    "raw-far": Variant("The loop, γ = 0.99, not normalised", True, normalize=False, gamma=0.99),
}
_QUICK_VARIANTS = ("bare", "raw-far")


def list_cells(options: Options) -> list[Cell]:
    if options.quick:
        return make_grid(task=TASKS[-1:], variant=_QUICK_VARIANTS)
    return make_grid(task=TASKS, variant=VARIANTS)


def measure_cell(options: Options, seed: int, task: str, variant: str) -> dict[str, Any]:
    protocol, config = Protocol.from_options(options, task, seed), VARIANTS[variant]
    setup = protocol.make_training_setup(config.episodes, config.noise)
    load_optimisers()
    start = time.process_time()
    tree, act = (_train_adversarially if config.adversarial else _fit_rules)(setup, config)
    seconds = round(time.process_time() - start, 2)
    return {"rules": len(tree), "seconds": seconds, **protocol.evaluate_actor(act)}


def _fit_rules(setup: TrainingSetup, variant: Variant) -> tuple[Tree, Actor]:
    # Passing a `Vocabulary` object disables predicate invention.
    primitives = logic_envs.vocabulary(setup.env, "primitive")
    predicates = primitives if variant.predicates == "bare" else variant.predicates
    net = LogicRewardNet.from_env(
        setup.env, setup.demonstrations, predicates, seed=setup.seed, **variant.settings
    )
    return net.rules, make_rule_actor(net.rules, net.vocabulary)


def _train_adversarially(setup: TrainingSetup, variant: Variant) -> tuple[Tree, Actor]:
    env, vocabulary, venv = setup.env, setup.vocabulary, vectorize_env(setup.env, ENV_COUNT)
    trainer = LogicAIRL(
        demonstrations=setup.demonstrations,
        venv=venv,
        gen_algo=make_logic_ppo(vocabulary, venv, setup.seed, gamma=variant.gamma),
        reward_net=LogicRewardNet(
            env.observation_space, env.action_space, vocabulary, normalize=variant.normalize
        ),
        settings=RuleSettings(**variant.settings),
        progress_bar=False,
    )
    trainer.train((setup.max_rounds or ROUNDS) * ROUND_STEPS, stop_on_convergence=False)
    return trainer.rules, make_greedy_actor(cast(LogicPolicy, trainer.policy).logits, vocabulary)


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    titles = {name: variant.title for name, variant in VARIANTS.items()}
    tables.print_pivot(
        tables.apply_titles(results, "variant", titles), "variant", "task", _format_cell, TASKS
    )


def _format_cell(runs: pd.DataFrame) -> str:
    outcome = tables.format_outcome(runs["solved"], runs["moves"])
    return f"{outcome}; {tables.format_range(runs['rules'], 'd')}; {runs['seconds'].mean():.1f} s"


EXPERIMENT = Experiment(list_cells, measure_cell, print_report)
