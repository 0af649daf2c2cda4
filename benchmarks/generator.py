"""Count the rule sets that a search fits, with and without the pretrained generator."""

import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import NamedTuple, cast

import gymnasium as gym
import numpy as np

from benchmarks import planted_experts
from benchmarks.methods import load_optimisers
from benchmarks.structure import PLANTED_EPISODES, PLANTED_SIZES
from benchmarks.tables import print_header, print_row
from logic_envs.pddl.env import PDDLEnv
from logic_envs.registration import ENTRY_POINTS
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.pipelines.warm_start import search_with_generator
from logic_reward.search.config import SEARCH_CONFIG, RuleSettings
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.exchanges import propose_exchanges
from logic_reward.search.generator import TreeGenerator
from logic_reward.search.generator.decoding import decode_tree
from logic_reward.search.generator.features import GAIN_FEATURE
from logic_reward.search.local_search import search_rules

_SEEDS = range(200, 230)
_ARCHIVE = "ipc2023-all"
# The env grounds every action of its largest problem, so it gets the smallest ones.
_PROBLEM_COUNT = 25
# As in the search of a fold, which starts from no rules.
_search_rules = partial(search_rules, size_radius=0)


def _search_from_greedy_tree(evaluator: CandidateEvaluator) -> None:
    (empty,) = evaluator.fit([()])
    decode_tree(evaluator, empty, lambda step: int(step.features[:, GAIN_FEATURE].argmax()))
    _search_rules(evaluator)


def _search_from_predicted_tree(evaluator: CandidateEvaluator) -> None:
    TreeGenerator().predict_tree(evaluator)
    _search_rules(evaluator)


def _search_with_samples(evaluator: CandidateEvaluator) -> None:
    _search_rules(evaluator, proposers=[propose_exchanges, TreeGenerator().propose_trees])


def _sample_without_polish(evaluator: CandidateEvaluator) -> None:
    settings = RuleSettings(polish=False)
    search_with_generator(evaluator, settings, TreeGenerator(), np.random.default_rng(0))


_SEARCHES: dict[str, Callable[[CandidateEvaluator], object]] = {
    "From no rules": _search_rules,
    "From the generator's tree": _search_from_predicted_tree,
    "From a greedy tree": _search_from_greedy_tree,
    "From no rules, with the generator's samples": _search_with_samples,
    "From no rules, without the k-swap": partial(_search_rules, proposers=()),
    "The generator alone": _sample_without_polish,
}


class _Result(NamedTuple):
    mdl_score: float
    candidate_count: int
    """The rule sets that were fitted until the first with the final score."""
    seconds: float


def run_generator(quick: bool, data: Path | None) -> None:
    load_optimisers()
    print_header("Problems", "Search", "Best score found", "Candidates", "Median", "CPU seconds")
    _compare_searches("Planted experts", _iter_planted_experts(_SEEDS[: 1 if quick else None]))
    if data and not quick:
        _compare_searches("Planning domains", _iter_planning_domains(data))


def _compare_searches(name: str, datasets: Iterator[DecisionDataset]) -> None:
    evaluators = (CandidateEvaluator(dataset, ChoiceLikelihood()) for dataset in datasets)
    results = [[_run_search(run, base) for run in _SEARCHES.values()] for base in evaluators]
    scores, counts, seconds = np.transpose(results, (2, 1, 0))
    is_best = scores < scores.min(axis=0) + SEARCH_CONFIG.min_gain
    for row, search in enumerate(_SEARCHES):
        print_row(
            name,
            search,
            f"{is_best[row].sum()} of {len(results)}",
            f"{counts[row].mean():.1f}",
            f"{np.median(counts[row]):.0f}",
            f"{seconds[row].mean():.2f}",
        )


def _run_search(run: Callable[[CandidateEvaluator], object], base: CandidateEvaluator) -> _Result:
    evaluator, start = base.copy_with_weights(base.sample_weight), time.process_time()
    run(evaluator)
    seconds, best = time.process_time() - start, evaluator.best.mdl_score
    scores = np.array([fitted.mdl_score for fitted in evaluator._fitted.values()])
    return _Result(best, int(np.argmax(scores < best + SEARCH_CONFIG.min_gain)) + 1, seconds)


def _iter_planted_experts(seeds: range) -> Iterator[DecisionDataset]:
    envs = [gym.make(env_id, size=PLANTED_SIZES) for env_id in ENTRY_POINTS]
    for env, seed in zip(cycle(envs), seeds):
        tree = planted_experts.sample_tree(env, seed)
        demonstrations = planted_experts.roll_out_tree(env, tree, PLANTED_EPISODES, seed)
        yield cast(DecisionDataset, prepare_inputs(env, demonstrations).decisions)


def _iter_planning_domains(data: Path) -> Iterator[DecisionDataset]:
    with tempfile.TemporaryDirectory() as directory:
        with tarfile.open(data / f"{_ARCHIVE}.tar.xz") as archive:
            members = (member for member in archive if "testing" not in member.name)
            archive.extractall(directory, members, filter="data")
        for training in sorted(Path(directory).glob("*/*/training")):
            env = PDDLEnv(sorted(training.rglob("*.pddl"))[:_PROBLEM_COUNT])
            prepared = prepare_inputs(env, env.read_demonstrations(training), env.vocabulary)
            yield cast(DecisionDataset, prepared.decisions)
