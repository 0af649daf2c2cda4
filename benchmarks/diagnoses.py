"""Table 3: predict each test patient's last diagnoses from their earlier visits.

`--data` is the directory of public data sets, or a full MIMIC-III or MIMIC-IV download. Without it,
or with `--quick`, the patients are synthetic.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import torch
from scipy import sparse

from benchmarks import tables
from benchmarks.baselines.cgl import Cgl
from benchmarks.baselines.chet import Chet
from benchmarks.baselines.concare import ConCare
from benchmarks.baselines.counting import Jittered, MostFrequent, OwnHistory
from benchmarks.baselines.hitanet import HiTaNet
from benchmarks.baselines.nlrl import Nlrl
from benchmarks.baselines.visit_nets import VisitNet, train_network
from benchmarks.baselines.visit_pqr import VisitPqr
from benchmarks.cohorts import PLANTED, SYNPUF_FOLDS, Split, list_cohorts, load_splits
from benchmarks.experiments import Cell, Experiment, Options, make_grid
from logic_reward.api.diagnoses import fit_visits
from logic_reward.applications.diagnoses import metrics
from logic_reward.applications.diagnoses.visits import Visits

OURS = "ours"
METRICS = ("w-F1", "R@10", "R@20")
_QUICK_EPOCHS, _EPOCHS = 8, 100


class Ranker(Protocol):
    def rank(self, histories: Visits, top: int) -> np.ndarray: ...


class FitResult(NamedTuple):
    ranker: Ranker
    seconds: float
    """The CPU time of the selected run, excluding the other learning rates that were tried."""
    details: dict[str, Any]


def _fit_rules(split: Split, seed: int, quick: bool) -> FitResult:
    start = time.process_time()
    model = fit_visits(split.training, seed=seed)
    rules = [f"{node.weight:+g} {node.rule}" for node in model.rules]
    return FitResult(model, time.process_time() - start, {"rules": rules})


def _fit_frequency_baseline(
    ranker_class: Callable[[Visits], Ranker], split: Split, seed: int, quick: bool
) -> FitResult:
    # These baselines have no training phase: `rank` computes the counts.
    return FitResult(ranker_class(split.training), 0.0, {})


def _tune_network(network_class: type[VisitNet], split: Split, seed: int, quick: bool) -> FitResult:
    runs, epochs = [], _QUICK_EPOCHS if quick else _EPOCHS
    for learning_rate in (
        network_class.learning_rates[:1] if quick else network_class.learning_rates
    ):
        torch.manual_seed(seed)
        start = time.process_time()
        net = network_class(split.training)
        details = train_network(net, split.training, split.validation, learning_rate, epochs)
        runs.append(FitResult(net, time.process_time() - start, details))
    return max(runs, key=lambda run: run.details["validation R@20"])


_NETWORKS: dict[str, type[VisitNet]] = {
    "deep-pqr": VisitPqr,
    "nlrl": Nlrl,
    "hitanet": HiTaNet,
    "concare": ConCare,
    "chet": Chet,
    "cgl": Cgl,
}
METHODS: dict[str, Callable[[Split, int, bool], FitResult]] = {
    OURS: _fit_rules,
    "most-frequent": partial(_fit_frequency_baseline, MostFrequent),
    "jittered": partial(_fit_frequency_baseline, Jittered),
    "own-history": partial(_fit_frequency_baseline, OwnHistory),
    **{name: partial(_tune_network, kind) for name, kind in _NETWORKS.items()},
}


def list_cells(options: Options) -> list[Cell]:
    if options.quick or options.data is None:
        return make_grid(patients=[PLANTED], method=METHODS)
    # On the five DE-SynPUF folds, the neural baselines would take most of an hour per seed.
    return [
        cell
        for cell in make_grid(patients=[PLANTED, *list_cohorts(options.data)], method=METHODS)
        if cell["patients"] != SYNPUF_FOLDS or cell["method"] not in _NETWORKS
    ]


def measure_cell(options: Options, seed: int, patients: str, method: str) -> dict[str, Any]:
    splits = load_splits(patients, options.data)
    targets = sparse.vstack([split.test.last for split in splits], format="csr")
    rankings, seconds, fits = [], 0.0, []
    for split in splits:
        result = METHODS[method](split, seed, options.quick)
        start, histories = time.process_time(), split.test.get_histories(split.test.ends - 1)
        rankings.append(result.ranker.rank(histories, metrics.get_required_depth(targets)))
        seconds += result.seconds + time.process_time() - start
        fits.append(result.details)
    ranked = np.vstack(rankings)
    scores = metrics.compute_ranking_metrics(ranked, targets)
    return {
        **scores,
        **_compute_recall_differences(ranked, splits, targets),
        "seconds": seconds,
        "fits": fits,
    }


def _compute_recall_differences(
    ranked: np.ndarray, splits: list[Split], targets: sparse.csr_array
) -> dict[str, float]:
    """Return each R@k minus that of `MostFrequent`, and its standard error over patients."""
    results = {}
    for k in metrics.RECALL_CUTOFFS:
        baseline = np.vstack([MostFrequent(split.training).rank(split.test, k) for split in splits])
        differences = 100 * (
            metrics.compute_recalls(ranked, targets, k)
            - metrics.compute_recalls(baseline, targets, k)
        )
        results[f"lead@{k}"] = differences.mean()
        results[f"error@{k}"] = differences.std(ddof=1) / np.sqrt(len(differences))
    return results


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    titles = [f"R@{k} over most-frequent (s.e.)" for k in metrics.RECALL_CUTOFFS]
    for patients, cohort in results.groupby("patients", sort=False):
        print(f"\n### {patients}")
        tables.print_header("Method", *METRICS, *titles, "CPU s", "Seeds")
        for method, runs in tables.group_runs(cohort, "method", METHODS):
            scores = (tables.format_mean(runs[metric], ".2f") for metric in METRICS)
            means = runs.mean(numeric_only=True)
            differences = (
                f"{means[f'lead@{k}']:+.2f} ({means[f'error@{k}']:.2f})"
                for k in metrics.RECALL_CUTOFFS
            )
            tables.print_row(method, *scores, *differences, f"{means['seconds']:.1f}", len(runs))


EXPERIMENT = Experiment(list_cells, measure_cell, print_report, reads_data=True)
