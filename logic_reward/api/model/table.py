"""A model of a table of decisions. Each method imports what it needs, so loading is fast."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from logic_reward.api.model.base import EpisodeSelection, Model, reject_log_options
from logic_reward.data.tables.layout import Layout
from logic_reward.rules.assessment import Assessment
from logic_reward.rules.text.formatting import format_strategies
from logic_reward.rules.tree import Tree

if TYPE_CHECKING:
    import pandas as pd

    from logic_reward.data.logs import FormatOptions, LogSource
    from logic_reward.explain.episode import Explanation
    from logic_reward.explain.report.page import Report
    from logic_reward.reward.reward_net import PQRRewardNet

LOG_SPACES = "a log"


class TableModel(Model):
    """The model of a log. It reads tables with the columns in `layout`, and predicts actions."""

    layout: Layout

    _source = "a log"

    def strategy_probabilities(
        self, demonstrations: LogSource, **file_options: Unpack[FormatOptions]
    ) -> pd.DataFrame:
        from logic_reward.api.logs import EvaluatedLog

        return EvaluatedLog(self, demonstrations, file_options).compute_strategy_probabilities()

    def strategy_of(
        self, demonstrations: LogSource, **file_options: Unpack[FormatOptions]
    ) -> pd.Series:
        probabilities = self.strategy_probabilities(demonstrations, **file_options)
        return probabilities.idxmax(axis=1).rename("strategy")

    def predict_proba(self, log: LogSource, **file_options: Unpack[FormatOptions]) -> pd.DataFrame:
        from logic_reward.api.logs import Predictions

        if self.layout.action_type == "continuous":
            raise ValueError("A continuous action has no probabilities. Use model.predict(log).")
        return Predictions(self, log, file_options).to_frame()

    def predict(self, log: LogSource, **file_options: Unpack[FormatOptions]) -> pd.Series:
        from logic_reward.api.logs import Predictions

        return Predictions(self, log, file_options).to_actions()

    def iter_predictions(
        self, log: LogSource, batch_size: int | None = None, **file_options: Unpack[FormatOptions]
    ) -> Iterator[pd.DataFrame]:
        """Yield the keys and the predictions of consecutive rows, as the command prints them.

        A Parquet file or directory is read in batches of about `batch_size` rows, so it may be
        larger than memory. If the rules read earlier rows, an episode's rows must be adjacent.
        Otherwise, with a warning, and for any other source, there is one batch.
        """
        from logic_reward.api.logs import iter_predictions

        return iter_predictions(self, log, batch_size, file_options)

    def transform(self, log: LogSource, **file_options: Unpack[FormatOptions]) -> pd.DataFrame:
        """Return every input and derived column that rules may read, with a row per decision."""
        from logic_reward.api.logs import compute_feature_frame

        return compute_feature_frame(self, log, file_options)

    def assess(self, log: LogSource, **file_options: Unpack[FormatOptions]) -> Assessment:
        from logic_reward.api.logs import EvaluatedLog

        return EvaluatedLog(self, log, file_options).compute_assessment("this log")

    def explain(
        self, episode: Any, episode_id: object = None, **file_options: Unpack[FormatOptions]
    ) -> Explanation:
        from logic_reward.api.logs import EvaluatedLog

        ids = None if episode_id is None else [episode_id]
        (explanation,) = EvaluatedLog(self, episode, file_options).explain_episodes(ids).values()
        return explanation

    def recover_reward(
        self, demonstrations: Any, *, gamma: float, anchor: Any = None, **options: Any
    ) -> PQRRewardNet:
        from logic_reward.api.reward import recover_for_table_model
        from logic_reward.data.tables.decisions import find_input_columns

        if self.layout.choice_format:
            raise ValueError("recover_reward does not apply to a choice among alternatives.")
        # A reward's state is a row's own columns.
        vocabulary = self.vocabulary.only(
            predicate.name
            for predicate in self.vocabulary.offered
            if self.layout.derived.keys().isdisjoint(
                find_input_columns([predicate.name], self.vocabulary)
            )
        )
        return recover_for_table_model(
            replace(self, vocabulary=vocabulary),
            demonstrations,
            anchor=anchor,
            gamma=gamma,
            **options,
        )

    def __str__(self) -> str:
        return format_table_summary(self.strategies, self.assessment, self.layout)

    def _replace_tree(self, tree: Tree, strategy: int) -> Model:
        from logic_reward.data.tables.annotation import mark_constant_columns

        tree = mark_constant_columns(tree, self.vocabulary, self.layout.constant_columns)
        model = super()._replace_tree(tree, strategy)
        return self if model is self else minimize_model(model)

    def _build_report(
        self, data: Any, selection: EpisodeSelection, options: FormatOptions
    ) -> Report:
        from logic_reward.api.report import build_table_report

        if data is None:
            reject_log_options(options)
        return build_table_report(self, self.layout, data, selection, options)


def format_table_summary(
    strategies: Sequence[tuple[float, Tree]], assessment: Assessment | None, layout: Layout
) -> str:
    """Format the rules, their assessment if there is one, and the excluded columns."""
    return "\n\n".join(map(str, filter(None, [format_strategies(strategies), assessment, layout])))


def minimize_model(model: Model) -> Model:
    """Return a log's model without the categories that its rules do not read."""
    from logic_reward.data.tables.minimization import minimize_size_table, minimize_vocabulary

    vocabulary, trees = model.vocabulary, [tree for _, tree in model.strategies]
    tables = tuple(
        minimize_size_table(table, trees[index], vocabulary)
        for index, table in enumerate(model.size_tables)
    )
    trees += [row.tree for table in tables for row in table]
    used = {name for tree in trees for name in tree.predicates}
    if model.reward_rules is not None:
        used |= model.reward_rules.predicates & vocabulary.predicates.keys()
    return replace(model, vocabulary=minimize_vocabulary(vocabulary, used), size_tables=tables)
