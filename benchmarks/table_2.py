"""The paper's Table 2: the error of the recovered reward, in BlocksWorld at sizes 10 to 50."""

import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd

import logic_envs
from benchmarks import tables
from benchmarks.baselines import nlm, stock_airl
from benchmarks.baselines.training import TrainingSetup, compute_logits, concatenate_steps
from benchmarks.experiments import Cell, Experiment, Options, make_grid
from benchmarks.methods import load_optimisers
from benchmarks.reward_recovery import GAMMA, Trial
from logic_envs.core.soft import soft_expert
from logic_envs.core.state_space import compute_successors
from logic_envs.core.task import WAIT, get_task

SIZES, STEPS = (10, 20, 30, 40, 50), 2_000
NLM_ROUNDS, AIRL_ROUNDS = 6, 50


def _predict_with_rules(trial: Trial, quick: bool) -> np.ndarray:
    return trial.recover_with_rules().rewards(trial.states, trial.actions)


def _predict_with_deep_pqr(trial: Trial, quick: bool) -> np.ndarray:
    return trial.recover_without_rules().rewards(trial.states, trial.actions)


def _predict_with_nlm(trial: Trial, quick: bool) -> np.ndarray:
    """Derive a reward from NLM's policy with the simulator, since NLM learns no reward."""
    vocabulary, (states, actions) = (
        logic_envs.vocabulary(trial.env),
        concatenate_steps(trial.demonstrations),
    )
    machine = nlm.fit_calibrated_machine(
        vocabulary.facts(states), actions, 1 if quick else NLM_ROUNDS, trial.seed
    )
    return compute_implied_rewards(
        trial,
        lambda states: compute_logits(machine, vocabulary.facts(states)).log_softmax(1).numpy(),
    )


def compute_implied_rewards(
    trial: Trial, log_policy: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Apply Eq. 13 with known dynamics. `wait` is a no-op, so V = -log π(wait) / (1 - γ)."""
    log_probabilities = log_policy(trial.states)
    next_log_probabilities = log_policy(
        compute_successors(get_task(trial.env), trial.states, trial.actions)
    )
    chosen = log_probabilities[np.arange(len(log_probabilities)), trial.actions]
    return chosen - (log_probabilities[:, WAIT] - GAMMA * next_log_probabilities[:, WAIT]) / (
        1 - GAMMA
    )


def _predict_with_stock_airl(trial: Trial, quick: bool) -> np.ndarray:
    vocabulary = logic_envs.vocabulary(trial.env)
    setup = TrainingSetup(trial.env, trial.demonstrations, vocabulary, trial.seed, validation=())
    net = stock_airl.train_reward(setup, GAMMA, 1 if quick else AIRL_ROUNDS)
    dones = np.zeros(len(trial.states), dtype=bool)
    return _calibrate_scores(trial, net.predict(trial.states, trial.actions, trial.states, dones))


def _predict_with_optimal_airl(trial: Trial, quick: bool) -> np.ndarray:
    """Use the expert's log π, to which AIRL's f converges."""
    log_policy = soft_expert(trial.env).log_policy(trial.states)
    return _calibrate_scores(trial, log_policy[np.arange(len(log_policy)), trial.actions])


def _calibrate_scores(trial: Trial, scores: np.ndarray) -> np.ndarray:
    """Fit the least-squares scale and offset, with 0 for `wait`, since AIRL identifies neither."""
    features = np.column_stack([scores, np.ones(len(scores))]) * (trial.actions != WAIT)[:, None]
    return features @ np.linalg.lstsq(features, trial.true_rewards, rcond=None)[0]


_METHODS = {
    "ours": ("Ours", _predict_with_rules),
    "nlm": ("NLM", _predict_with_nlm),
    "pqr": ("Deep PQR", _predict_with_deep_pqr),
    "airl-optimum": ("AIRL's optimum", _predict_with_optimal_airl),
    "stock-airl": ("Stock AIRL", _predict_with_stock_airl),
}


def list_cells(options: Options) -> list[Cell]:
    return make_grid(size=(6,) if options.quick else SIZES, method=_METHODS)


def measure_cell(options: Options, seed: int, size: int, method: str) -> dict[str, float]:
    trial = _make_trial(size, STEPS // 4 if options.quick else STEPS, seed)
    load_optimisers()
    start = time.process_time()
    error = np.mean((_METHODS[method][1](trial, options.quick) - trial.true_rewards) ** 2)
    seconds = round(time.process_time() - start, 2)
    return {"mse": error, "nmse": error / trial.true_rewards.var(), "seconds": seconds}


@lru_cache(maxsize=1)
def _make_trial(size: int, steps: int, seed: int) -> Trial:
    return Trial.from_settings(size, 0.0, None, steps, seed)


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    runs = tables.apply_titles(
        results, "method", {name: method[0] for name, method in _METHODS.items()}
    )
    runs["size"] = runs["size"].map("Size {}".format)
    sizes = [f"Size {size}" for size in sorted(set(results["size"]))]
    for title, format_cell in (
        ("MSE", lambda group: tables.format_mean(group["mse"], ".3g")),
        ("MSE over the reward's variance", lambda group: f"{group['nmse'].mean():.2g}"),
        ("CPU seconds", lambda group: f"{group['seconds'].mean():.1f}"),
    ):
        print(f"\n### {title}")
        tables.print_pivot(runs, "method", "size", format_cell, sizes)


EXPERIMENT = Experiment(list_cells, measure_cell, print_report)
