"""Predicting the diagnoses of a patient's next visit, by a few rules that hold for every code."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Unpack

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits

from logic_envs.core.demonstrations import MAX_SEED
from logic_envs.core.options import check_integer
from logic_reward.applications.diagnoses.evidence import VOCABULARY, iter_evidence_batches
from logic_reward.applications.diagnoses.examples import FOLD_COUNT, sample_examples
from logic_reward.applications.diagnoses.metrics import (
    compute_ranking_metrics,
    get_required_depth,
    select_top_codes,
)
from logic_reward.applications.diagnoses.reader import MAX_CODES, read_visits
from logic_reward.applications.diagnoses.statistics import MIN_PATIENTS, Statistics
from logic_reward.applications.diagnoses.visits import Visits
from logic_reward.data.logs import FormatOptions, LogSource
from logic_reward.objectives.multilabel import MultiLabel
from logic_reward.rules.evaluate import compute_activations, score_patterns
from logic_reward.rules.text.formatting import format_literal
from logic_reward.rules.tree import Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.selection.cross_validation import search_and_validate
from logic_reward.storage.archive import AnyPath
from logic_reward.storage.diagnoses import deserialize_statistics, serialize_statistics
from logic_reward.storage.errors import wrap_read_errors
from logic_reward.storage.formats import DIAGNOSES_ARCHIVE
from logic_reward.storage.trees import deserialize_tree, serialize_tree

MAX_RULES = 8
DEFAULT_COLUMNS = {role: role for role in ("patient", "visit", "code", "time")}
"""The default name of each column, which `mimic_diagnoses` also uses."""
_MAX_LITERALS = 3
_MAX_MIN_PATIENTS = 1_000_000
# Among codes with equal scores, the more frequent ranks first.
_TIE_BREAK_WEIGHT = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class DiagnosisModel:
    """Rules that give any code's log-odds at the next visit, and the statistics that they read.

    Attributes:
        rules: A tree with the one action `diagnose(X)`, where X is a code.
        statistics: The totals by code from which the predicates are computed.
        columns: The names of the `patient`, `visit`, `code` and `time` columns of its tables.
        visit_order: How a table's visits are ordered: `inferred` as in `fit_diagnoses`, by the
            `time` column, or `time_then_id`, which also orders equal times by the visit id.
    """

    rules: Tree
    statistics: Statistics
    columns: dict[str, str]
    visit_order: Literal["inferred", "time", "time_then_id"] = "time"

    def predict(
        self,
        table: LogSource,
        top: int = 10,
        *,
        time: str | None = None,
        **options: Unpack[FormatOptions],
    ) -> pd.DataFrame:
        """Return the `top` most probable codes of the visit after each patient's last in `table`.

        The columns are `patient`, `rank`, `code`, `probability` and `rules`, which lists each
        active rule's contribution to the log-odds. `time` overrides the model's time column.
        """
        check_integer("top", top, 1, MAX_CODES)
        histories = self._read_visits(table, time, options)
        frames = []
        for rows, ranked, scores, activations in self._rank_in_batches(histories, top):
            row, rank = np.nonzero(ranked >= 0)
            columns = {
                "patient": histories.patients[rows[row]],
                "rank": rank + 1,
                "code": [histories.codes[index] for index in ranked[row, rank]],
                "probability": expit(scores[row, rank]),
                "rules": self._format_contributions(activations[row, rank]),
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    def evaluate(
        self, table: LogSource, *, time: str | None = None, **options: Unpack[FormatOptions]
    ) -> dict[str, float]:
        """Predict each patient's last visit, and return weighted F1, R@10 and R@20 in percent.

        `time` overrides the model's time column.
        """
        visits = self._read_visits(table, time, options)
        visits = visits.take(visits.lengths > 1)
        if not len(visits):
            raise ValueError("No patient has two visits, so there is nothing to predict.")
        ranked = self.rank(visits.get_histories(visits.ends - 1), get_required_depth(visits.last))
        return compute_ranking_metrics(ranked, visits.last)

    def rank(self, histories: Visits, top: int) -> np.ndarray:
        """Return `[N, top]` indices into `histories.codes`, most probable first, padded with -1."""
        return np.vstack([ranked for _, ranked, _, _ in self._rank_in_batches(histories, top)])

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> None:
        """Write the rules and the totals by code, without patient ids or rows."""
        statistics, tensors = serialize_statistics(self.statistics)
        content = {
            "tree": serialize_tree(self.rules),
            "columns": self.columns,
            "visit_order": self.visit_order,
            **statistics,
        }
        DIAGNOSES_ARCHIVE.write(folder, content, tensors, overwrite=overwrite)

    def __repr__(self) -> str:
        statistics = self.statistics
        header = f"From {statistics.visits:,} visits and {len(statistics.codes):,} codes"
        if statistics.min_patients > 1:
            header += (
                f"; codes and totals of under {statistics.min_patients} patients are suppressed"
            )
        return f"{header}:\n{self.rules}"

    def _read_visits(self, table: LogSource, time: str | None, options: FormatOptions) -> Visits:
        if time is None and self.visit_order != "inferred":
            time = self.columns["time"]
        visits = read_visits(
            table,
            patient=self.columns["patient"],
            visit=self.columns["visit"],
            code=self.columns["code"],
            time=time,
            break_ties_by_id=self.visit_order == "time_then_id",
            is_numbered=self.columns["time"] == self.columns["visit"],
            **options,
        )
        self._check_code_format(visits.codes)
        return visits.reindex_codes(sorted({*visits.codes, *self.statistics.codes}))

    def _check_code_format(self, codes: Sequence[str]) -> None:
        """Reject codes of another coding system. A suppressed code is unknown but valid."""
        known_codes = self.statistics.codes
        formats = {re.sub(r"\d", "0", code) for code in known_codes}
        matching_share = np.mean([re.sub(r"\d", "0", code) in formats for code in codes])
        if formats and matching_share < 0.5 and set(codes).isdisjoint(known_codes):
            raise ValueError(
                f"The model knows none of the codes in column {self.columns['code']!r}. They look "
                f"like {codes[0]!r}, and its own like "
                f"{known_codes[self.statistics.in_visits.argmax()]!r}."
            )

    def _rank_in_batches(self, histories: Visits, top: int) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield `[n]` patient indices, `[n, top]` codes and scores, and their rule activations."""
        statistics = self.statistics.reindex_codes(histories.codes)
        for rows, evidence in iter_evidence_batches(histories, statistics):
            patterns, is_candidate = evidence.build_patterns(self.rules.atoms), evidence.candidates
            scores = score_patterns(self.rules, patterns)
            keys = scores.reshape(is_candidate.shape) + _TIE_BREAK_WEIGHT * evidence.base_rate()
            ranked = select_top_codes(np.where(is_candidate, keys, -np.inf), top)
            indices = np.ravel_multi_index((np.arange(len(rows))[:, None], ranked), keys.shape)
            activations = compute_activations(self.rules.rules, patterns.take(indices.ravel()))
            yield (
                rows,
                np.where(is_candidate.ravel()[indices], ranked, -1),
                scores[indices],
                activations.reshape(*indices.shape, len(self.rules)),
            )

    def _format_contributions(self, activations: np.ndarray) -> list[str]:
        names = [", ".join(map(format_literal, rule.literals)) for rule in self.rules.rules]
        terms = activations * [node.weight for node in self.rules]
        return [
            "; ".join(f"{term:+.2f} {name}" for term, name in zip(row, names, strict=True) if term)
            for row in terms.tolist()
        ]


def fit_diagnoses(
    table: LogSource,
    *,
    patient: str = "patient",
    visit: str = "visit",
    code: str = "code",
    time: str | None = None,
    max_rules: int = MAX_RULES,
    min_patients: int = MIN_PATIENTS,
    seed: int = 0,
    **options: Unpack[FormatOptions],
) -> DiagnosisModel:
    """Learn which codes a patient's next visit will have, from one row per diagnosis.

    Args:
        table: A DataFrame, or a CSV, gzipped CSV, Parquet or Excel file.
        patient: The column of patient ids.
        visit: The column that identifies a patient's visits.
        code: The column of codes, as text.
        time: The column that orders a patient's visits. The default is the column named `time`, or
            else `visit` if it holds dates, years or each patient's visit numbers.
        max_rules: The maximum number of rules.
        min_patients: The model omits every code and total that fewer patients contribute to.
        seed: The random seed. The same seed gives the same model.
        options: For an ambiguous file; see `FormatOptions`.
    """
    visits = read_visits(table, patient=patient, visit=visit, code=code, time=time, **options)
    names = map(str, (patient, visit, code, visits.time_column))
    return replace(
        fit_visits(visits, max_rules=max_rules, min_patients=min_patients, seed=seed),
        columns=dict(zip(DEFAULT_COLUMNS, names, strict=True)),
        visit_order="inferred" if time is None else "time",
    )


def fit_visits(
    visits: Visits, *, max_rules: int = MAX_RULES, min_patients: int = MIN_PATIENTS, seed: int = 0
) -> DiagnosisModel:
    """Fit a model to `visits`. The other parameters are those of `fit_diagnoses`."""
    constraints = Constraints(max_rules=max_rules, max_literals=_MAX_LITERALS)
    rng = np.random.default_rng(check_integer("seed", seed, 0, MAX_SEED))
    min_patients = check_integer("min_patients", min_patients, 1, _MAX_MIN_PATIENTS)
    required_count = max(FOLD_COUNT, min_patients)
    if (returning_count := int((visits.lengths > 1).sum())) < required_count:
        raise ValueError(
            f"Fitting with min_patients={min_patients} needs {required_count} patients with two or "
            f"more coded visits, and there are {returning_count}."
        )
    with threadpool_limits(1):
        examples = sample_examples(visits, rng, min_patients)
        objective = MultiLabel(examples.labels, examples.sampling_probabilities)
        dataset = examples.decisions.assign_folds(seed=seed)
        evaluator = CandidateEvaluator(dataset, objective, constraints)
        tree = evaluator.arrange_tree(search_and_validate(evaluator, dataset.folds).tree)
        statistics = Statistics.from_visits(visits, min_patients).drop_suppressed_codes()
    definitions = tuple(f"{atom} := {VOCABULARY.predicates[atom.name].doc}" for atom in tree.atoms)
    return DiagnosisModel(replace(tree, definitions=definitions), statistics, dict(DEFAULT_COLUMNS))


def load_diagnoses(folder: AnyPath) -> DiagnosisModel:
    """Load a model that `DiagnosisModel.save` wrote to `folder`."""
    content, tensors = DIAGNOSES_ARCHIVE.read(folder)
    with wrap_read_errors(folder):
        return DiagnosisModel(
            deserialize_tree(content["tree"]),
            deserialize_statistics(content, tensors),
            content["columns"],
            content["visit_order"],
        )
