"""The fields and the interface of a model, and the methods that both kinds share."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Unpack, overload

import numpy as np

from logic_envs import Vocabulary
from logic_envs.core.files import write_atomically
from logic_envs.core.options import check_integer
from logic_reward.api.policy_weights import remove_policy_weights
from logic_reward.data.tables.layout import Layout
from logic_reward.rules.assessment import Assessment
from logic_reward.rules.display import format_model_html
from logic_reward.rules.predicates.renaming import rename_in_tree, rename_in_vocabulary
from logic_reward.rules.returns import (
    add_return_comments,
    read_return_summary,
    remove_return_summary,
)
from logic_reward.rules.sizes import SizeTable, collect_evidence
from logic_reward.rules.text.formatting import format_strategies
from logic_reward.rules.tree import Tree
from logic_reward.storage.archive import AnyPath, add_prefix
from logic_reward.storage.files import check_new_file
from logic_reward.storage.formats import MODEL_ARCHIVE
from logic_reward.storage.trees import serialize_size_table, serialize_tree
from logic_reward.storage.vocabularies import serialize_vocabulary

if TYPE_CHECKING:
    import pandas as pd

    from logic_reward.api.rule_policy import RulePolicy
    from logic_reward.data.envs import AnyEnv
    from logic_reward.data.logs import FormatOptions, LogSource
    from logic_reward.explain.episode import Explanation
    from logic_reward.explain.report.page import Report
    from logic_reward.nets.policy import LogicPolicy
    from logic_reward.nets.reward_net import LogicRewardNet
    from logic_reward.reward.reward_net import PQRRewardNet

PolicyKind = Literal["ppo", "rules"]
EpisodeSelection = Sequence[object] | int | None

MAX_REPORT_EPISODES = 100


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Holds rules that explain an expert, and a policy that follows them.

    Every instance is an `EnvModel` or, if it has a `layout`, a `TableModel`. `policy`, `reward_net`
    and `ground_facts` need the first, and `predict`, `predict_proba` and `assess` the second.

    Attributes:
        vocabulary: The predicates and actions that the rules use.
        strategies: A (prior, tree) pair for each strategy, in descending order of prior.
        spaces: The signature of the env's spaces, used to reject an incompatible env.
        reward_rules: The recovered reward as rules, or None.
        policy_weights: The weights of each strategy's PPO-trained `LogicPolicy`.
        probes: Observations on which a custom vocabulary is checked when the model is loaded.
        about: The provenance of the model, as JSON values.
        size_tables: For each strategy, the best tree of every size that the search reached.
        layout: The metadata of the training log, or None for an env's model.
        assessment: The scores against baselines, and the calibration. Editing the rules drops it.
    """

    vocabulary: Vocabulary
    strategies: tuple[tuple[float, Tree], ...]
    spaces: str
    reward_rules: Tree | None = None
    policy_weights: Mapping[str, np.ndarray] = field(default_factory=dict)
    probes: np.ndarray | None = None
    about: Mapping[str, Any] = field(default_factory=dict)
    size_tables: tuple[SizeTable, ...] = ()
    layout: Layout | None = None
    assessment: Assessment | None = None

    _source: ClassVar[str]
    """What the subclass is fitted on: "an env" or "a log"."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Model:
        if cls is not Model:
            return super().__new__(cls)
        arguments = inspect.signature(cls.__init__).bind(None, *args, **kwargs).arguments
        source = "a log" if arguments.get("layout") else "an env"
        return super().__new__(next(sub for sub in cls.__subclasses__() if sub._source == source))

    @property
    def rules(self) -> Tree:
        """The first strategy's tree. `str` formats it, and `len` counts its rules."""
        return self.strategies[0][1]

    def tree(self, strategy: int = 0) -> Tree:
        """Return the tree of the strategy with index `strategy`."""
        return self.strategies[check_integer("strategy", strategy, 0, len(self.strategies) - 1)][1]

    def sizes(self, strategy: int = 0) -> SizeTable:
        """Return each size's held-out loss, and each rule's precision, recall and stability."""
        self.tree(strategy)
        return self.size_tables[strategy] if self.size_tables else SizeTable()

    @overload
    def policy(
        self, env: AnyEnv, kind: Literal["ppo"] = ..., *, strategy: int = ...
    ) -> LogicPolicy: ...
    @overload
    def policy(
        self, env: AnyEnv, kind: PolicyKind, *, strategy: int = ...
    ) -> LogicPolicy | RulePolicy: ...
    def policy(
        self, env: AnyEnv, kind: PolicyKind = "ppo", *, strategy: int = 0
    ) -> LogicPolicy | RulePolicy:
        """Return a policy with SB3's `predict` method, for `env` at its problem size.

        Args:
            env: An env or `VecEnv` of the task that the model was fitted on.
            kind: `"rules"` evaluates the printed rules without torch. `"ppo"` is a `LogicPolicy`,
                which also acts by the rules, or by its network in a model from 0.3.0 or earlier.
                If the model has memory, either is wrapped in a `MemoryPolicy`, whose `predict`
                needs the `state` that its previous call returned.
            strategy: The index of the strategy to follow.
        """
        raise self._make_kind_error("policy")

    def reward_net(self, env: AnyEnv, *, strategy: int = 0) -> LogicRewardNet:
        """Return the rules as an `imitation` reward net. It scores the strategy, not the reward."""
        raise self._make_kind_error("reward_net")

    def strategy_probabilities(
        self, demonstrations: Any, **file_options: Unpack[FormatOptions]
    ) -> Any:
        """Return `[episodes, strategies]` posterior probabilities, given each whole episode.

        The result is an array for demonstrations, and a DataFrame indexed by episode id for a log.
        """
        raise NotImplementedError

    def strategy_of(self, demonstrations: Any, **file_options: Unpack[FormatOptions]) -> Any:
        """Return the index of each episode's most probable strategy, as an array or a Series."""
        raise NotImplementedError

    def predict_proba(self, log: LogSource, **file_options: Unpack[FormatOptions]) -> pd.DataFrame:
        """Return each action's probability for each row of `log`, with a column per action label.

        A row's prediction reads that row's features and its episode's earlier rows. The action may
        be blank in an episode's last row. Several strategies are weighted by their posterior
        probabilities given those earlier rows. For a long table the one column is `probability`.
        """
        raise self._make_kind_error("predict_proba")

    def predict(self, log: LogSource, **file_options: Unpack[FormatOptions]) -> pd.Series:
        """Return each row's most probable action or predicted amount, in the action's type."""
        raise self._make_kind_error("predict")

    def transform(self, log: LogSource, **file_options: Unpack[FormatOptions]) -> pd.DataFrame:
        """Return every input and derived column that rules may read, with a row per decision."""
        raise self._make_kind_error("transform")

    def assess(self, log: LogSource, **file_options: Unpack[FormatOptions]) -> Assessment:
        """Score the rules on `log`, along with the base-rate and previous-action baselines."""
        raise self._make_kind_error("assess")

    def explain(
        self, episode: Any, episode_id: object = None, **file_options: Unpack[FormatOptions]
    ) -> Explanation:
        """Return an episode's tree and, for each step, the rules that fired and the runner-up.

        Args:
            episode: One episode; or for a model of a log, a log.
            episode_id: The id of the episode, if the log has several; without episodes, of a row.
            file_options: As in `fit_log`.
        """
        raise NotImplementedError

    def to_frame(self) -> pd.DataFrame:
        """Return `Tree.to_frame` of all strategies, with `strategy` and `stability` columns."""
        import pandas as pd

        frames = []
        for strategy, (_, tree) in enumerate(self.strategies):
            evidence = collect_evidence(self.sizes(strategy))
            values = [evidence[rule].stability if rule in evidence else None for rule in tree.rules]
            stability = np.array(values, dtype=float)
            frames.append(tree.to_frame().assign(stability=stability, strategy=strategy))
        return pd.concat(frames)

    def with_size(self, size: int, *, strategy: int = 0) -> Model:
        """Return a copy that uses the tree of `size` rules, without that strategy's PPO policy."""
        return self._replace_tree(self.sizes(strategy)[size].tree, strategy)

    def with_rules(self, text: str, *, strategy: int = 0) -> Model:
        """Return a copy with the rules of an edited `str(model.rules)`, and no PPO policy."""
        from logic_reward.rules.text.parsing import parse_tree

        if not isinstance(text, str):
            raise TypeError(f"with_rules takes text, such as str(model.rules), not {text!r}.")
        tree, vocabulary = parse_tree(text, self.vocabulary, self.tree(strategy))
        model = self
        if vocabulary is not self.vocabulary:
            # A policy has one weight per predicate, so it is invalid once a threshold is added.
            model = replace(self, vocabulary=vocabulary, policy_weights={})
        return model._replace_tree(tree, strategy)

    def renamed(self, names: Mapping[str, str]) -> Model:
        """Return a copy with invented predicates or an env's features renamed: `{old: new}`."""
        vocabulary = rename_in_vocabulary(self.vocabulary, names, features=not self.layout)
        # A feature's name is part of the name of every predicate that reads it.
        new_names = dict(zip(self.vocabulary.predicates, vocabulary.predicates, strict=True))

        def apply_names(tree: Tree) -> Tree:
            return rename_in_tree(tree, vocabulary, new_names)

        return replace(
            self,
            vocabulary=vocabulary,
            strategies=tuple((prior, apply_names(tree)) for prior, tree in self.strategies),
            size_tables=tuple(table.mapped(apply_names) for table in self.size_tables),
            reward_rules=None if self.reward_rules is None else apply_names(self.reward_rules),
        )

    def export(self, path: AnyPath, *, strategy: int = 0, overwrite: bool = False) -> None:
        """Write a tree in the suffix's format: .txt, .json, .png, .svg, .py, or .lp for clingo."""
        from logic_reward.explain.export import render_export

        check_new_file(Path(path), overwrite=overwrite)
        write_atomically(
            path, render_export(self.tree(strategy), Path(path), self.vocabulary, self.layout)
        )

    def report(
        self,
        path: AnyPath,
        data: Any = None,
        *,
        episodes: Iterable[object] | int | None = None,
        title: str | None = None,
        overwrite: bool = False,
        **file_options: Unpack[FormatOptions],
    ) -> None:
        """Write a self-contained HTML page with the rules, their fit and episode traces.

        Args:
            path: The .html file to write.
            data: A log or demonstrations, on which the fit is measured too.
            episodes: The episodes to trace: a list of ids, or a count of the first. Only this puts
                a log's rows and ids on the page. For an env, the default is up to 3.
            title: The page's heading.
            overwrite: Replace the file if it exists.
            file_options: As in `fit_log`.
        """
        from logic_reward.explain.report.page import render_html

        self._check_report_path(path, overwrite)
        report = self._build_report(data, validate_episodes(episodes), file_options)
        page = render_html(report if title is None else replace(report, title=title))
        write_atomically(path, page.encode())

    @staticmethod
    def _check_report_path(path: AnyPath, overwrite: bool) -> None:
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The path of a report must end in .html, got {path}.")
        check_new_file(Path(path), overwrite=overwrite)

    def ground_facts(self, observations: Any, *, strategy: int = 0) -> str:
        """Return a batch of observations as ground facts for an exported logic program."""
        raise self._make_kind_error("ground_facts")

    def recover_reward(
        self, demonstrations: Any, *, gamma: float, anchor: Any = None, **options: Any
    ) -> PQRRewardNet:
        """Recover the reward in this model's predicates. See `logic_reward.recover_reward`."""
        raise NotImplementedError

    def save(self, folder: AnyPath, *, overwrite: bool = False) -> None:
        """Write JSON and safetensors files to `folder`. Replacing a model needs `overwrite`."""
        description, probes = serialize_vocabulary(self.vocabulary, self.probes)
        content = {
            "about": dict(self.about),
            "spaces": self.spaces,
            "strategies": [
                {"prior": prior, "tree": serialize_tree(tree)} for prior, tree in self.strategies
            ],
            "size_tables": [serialize_size_table(table) for table in self.size_tables],
            "reward_rules": None
            if self.reward_rules is None
            else serialize_tree(self.reward_rules),
            "vocabulary": description,
            "layout": self.layout and asdict(self.layout),
            "assessment": self.assessment and asdict(self.assessment),
        }
        tensors = add_prefix("policy", self.policy_weights) | add_prefix("probes", probes)
        MODEL_ARCHIVE.write(folder, content, tensors, overwrite=overwrite)

    def __str__(self) -> str:
        return add_return_comments(format_strategies(self.strategies), self.about)

    def __repr__(self) -> str:
        counts = " + ".join(str(len(tree)) for _, tree in self.strategies)
        return f"<Model of {self.vocabulary.name}, {counts} rules>"

    def _repr_html_(self) -> str:
        returns = read_return_summary(self.about)
        notes = [*(returns.describe() if returns else ()), *str(self.layout or "").splitlines()]
        return format_model_html(self.strategies, self.assessment, notes)

    def _replace_tree(self, tree: Tree, strategy: int) -> Model:
        """Return a copy with `tree`, without the assessment and that strategy's trained policy."""
        if tree == self.tree(strategy):
            return self
        strategies, tables = list(self.strategies), list(self.size_tables)
        strategies[strategy] = strategies[strategy][0], tree
        if tables:
            is_row = any(row.tree == tree for row in tables[strategy])
            tables[strategy] = replace(tables[strategy], chosen=len(tree) if is_row else None)
        return replace(
            self,
            strategies=tuple(strategies),
            size_tables=tuple(tables),
            assessment=None,
            about=remove_return_summary(self.about),
            policy_weights=remove_policy_weights(self.policy_weights, strategy),
        )

    def _build_report(
        self, data: Any, selection: EpisodeSelection, options: FormatOptions
    ) -> Report:
        raise NotImplementedError

    def _make_kind_error(self, method: str) -> ValueError:
        alternative = "predict(log)" if self.layout else "policy(env)"
        return ValueError(
            f"This model was fitted on {self._source}, so {method} does not apply to it. "
            f"To get its actions, use model.{alternative}."
        )


def reject_log_options(options: Mapping[str, object]) -> None:
    """Raise if an option for reading a log has a value, where there is no log to read."""
    if names := [name for name, value in options.items() if value is not None]:
        raise ValueError(f"{names[0]} applies to a log, and none is read here.")


def validate_episodes(episodes: Iterable[object] | int | None) -> EpisodeSelection:
    """Return the distinct ids or the count that a report's `episodes` holds."""
    if episodes is None:
        return None
    if not isinstance(episodes, Iterable):
        name = "A count of episodes (ids go in a list)"
        return check_integer(name, episodes, 0, MAX_REPORT_EPISODES)
    ids = [episodes] if isinstance(episodes, str) else list(dict.fromkeys(episodes))
    if len(ids) > MAX_REPORT_EPISODES:
        raise ValueError(
            f"A report shows at most {MAX_REPORT_EPISODES} episodes, not {len(ids):,}."
        )
    return ids
