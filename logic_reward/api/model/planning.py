"""A model of a PDDL domain."""

from __future__ import annotations

import html
import json
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from logic_envs import Vocabulary
from logic_envs.core.files import write_atomically
from logic_envs.core.options import check_boolean
from logic_envs.pddl.domains import parse_domain
from logic_envs.pddl.problems import list_problem_files, read_problem
from logic_envs.pddl.sources import Source
from logic_envs.pddl.structures import Domain, Fact, Problem, format_fact
from logic_reward.api.model.base import Model, reject_log_options, validate_episodes
from logic_reward.deadline import limit_time
from logic_reward.planning.goal_tree import GoalTree, PlanTrace, trace_policy
from logic_reward.planning.program import format_facts, format_program
from logic_reward.planning.rules import DecisionList
from logic_reward.planning.search import find_plan
from logic_reward.planning.text import format_policy, parse_policy
from logic_reward.rules.text.spans import RuleSyntaxError
from logic_reward.rules.tree import Tree
from logic_reward.storage.archive import AnyPath
from logic_reward.storage.files import check_new_file
from logic_reward.storage.schema import convert_json

PLANNING_KEY = "planning"
"""The key of `Model.about` that holds the texts of the domain and of the rules."""
SOLVE_TIME_LIMIT = 60.0
_DEFAULT_TRACE_COUNT = 3


@dataclass(frozen=True)
class ProblemResult:
    """The outcome on one problem. `length` and `cost` are None if it was not solved."""

    problem: str
    length: int | None
    cost: float | None
    seconds: float


class PlanningModel(Model):
    """The model of a PDDL domain. It is saved as the text of its domain and of its rules."""

    _source = "PDDL problems"

    @classmethod
    def from_policy(cls, policy: DecisionList, domain: Domain, **about: Any) -> PlanningModel:
        texts = {"domain": domain.source.text, "rules": format_policy(policy, domain)}
        tree = Tree((), tuple((name, 0.0) for name in domain.actions))
        vocabulary = Vocabulary(domain.name, domain.actions)
        return cls(vocabulary, ((1.0, tree),), cls._source, about={**about, PLANNING_KEY: texts})

    @cached_property
    def rules(self) -> GoalTree:  # type: ignore[override]
        """The goal tree. `str` formats it, and `len` counts its rules."""
        texts = convert_json(self.about[PLANNING_KEY], dict[str, str])
        domain = parse_domain(Source(Path("the model's domain"), texts["domain"]))
        return GoalTree(parse_policy(texts["rules"], domain), domain)

    def solve(
        self,
        problem: AnyPath,
        domain: AnyPath | None = None,
        *,
        search: bool = False,
        time_limit: float | None = SOLVE_TIME_LIMIT,
    ) -> list[str] | None:
        """Return the lines of a valid plan, or None if none is found.

        Args:
            problem: The problem file.
            domain: The domain file. By default, the one near the problem, or else the model's.
            search: Where the rules get stuck, use them to guide a bounded search.
            time_limit: The seconds after which to give up.
        """
        _, plan = self.find_plan(problem, domain, search=search, time_limit=time_limit)
        return None if plan is None else list(map(format_fact, plan))

    def find_plan(
        self, path: AnyPath, domain: AnyPath | None, *, search: bool, time_limit: float | None
    ) -> tuple[Problem, list[Fact] | None]:
        """Return the parsed problem, and the steps that `solve` formats."""
        with limit_time(time_limit):
            policy, problem = self._read_problem(path, domain)
            return problem, find_plan(policy, problem, search=check_boolean("search", search))

    def iter_results(
        self,
        problems: AnyPath,
        domain: AnyPath | None = None,
        *,
        search: bool = False,
        time_limit: float | None = SOLVE_TIME_LIMIT,
        n_jobs: int | None = None,
    ) -> Iterator[ProblemResult]:
        """Solve each problem in a directory, or one file, with the options of `solve`.

        joblib solves `n_jobs` problems at once. The results come in the order of the files.
        """
        from joblib import Parallel, delayed

        from logic_reward.parallel import check_n_jobs

        def solve_file(path: Path) -> ProblemResult:
            start = time.process_time()
            problem, plan = self.find_plan(path, domain, search=search, time_limit=time_limit)
            length, cost = (None, None) if plan is None else (len(plan), problem.compute_cost(plan))
            return ProblemResult(str(path), length, cost, time.process_time() - start)

        check_n_jobs(n_jobs)
        jobs = map(delayed(solve_file), list_problem_files(Path(problems)))
        return Parallel(n_jobs, return_as="generator")(jobs)

    def policy(self, env: Any, kind: str = "rules", *, strategy: int = 0) -> Any:
        from logic_reward.api.planning_policy import PlanningPolicy

        self.tree(strategy)
        if kind != "rules":
            raise ValueError(f"A model of PDDL problems only has kind='rules', got {kind!r}.")
        return PlanningPolicy(env, self._bind_rules)

    def explain(self, episode: Any, episode_id: object = None, **file_options: Any) -> PlanTrace:  # type: ignore[override]
        """Return the steps of the rules on the problem file `episode`, each with its match."""
        reject_log_options({"episode_id": episode_id, **file_options})
        return trace_policy(*self._read_problem(episode))

    def ground_facts(self, observations: Any, *, strategy: int = 0) -> str:
        """Return the problem file `observations` as facts for an exported logic program."""
        self.tree(strategy)
        return format_facts(self._read_problem(observations)[1])

    def with_rules(self, text: str, *, strategy: int = 0) -> PlanningModel:
        self.tree(strategy)
        if not isinstance(text, str):
            raise TypeError(f"with_rules takes text, such as str(model.rules), not {text!r}.")
        return self.from_policy(parse_policy(text, self.rules.domain), self.rules.domain)

    def export(self, path: AnyPath, *, strategy: int = 0, overwrite: bool = False) -> None:
        """Write the rules in the suffix's format: .txt, .json, or .lp for clingo."""
        self.tree(strategy)
        formats = {
            ".txt": f"{self.rules}\n",
            ".json": json.dumps(self.rules.to_json(), indent=2) + "\n",
            ".lp": format_program(self.rules.policy, self.rules.domain),
        }
        if (text := formats.get(Path(path).suffix.lower())) is None:
            raise ValueError(f"Cannot export to {path}: PDDL rules need {', '.join(formats)}.")
        check_new_file(Path(path), overwrite=overwrite)
        write_atomically(path, text.encode())

    def report(
        self,
        path: AnyPath,
        data: Any = None,
        *,
        episodes: Iterable[object] | int | None = None,
        title: str | None = None,
        overwrite: bool = False,
        **file_options: Any,
    ) -> None:
        """Write an HTML page with the rules and their results on the problems in `data`.

        `episodes` selects the problems whose steps are listed: their indices, or a count.
        """
        from logic_reward.explain.planning_report import render_planning_report

        reject_log_options(file_options)
        self._check_report_path(path, overwrite)
        files = [] if data is None else list_problem_files(data)
        selection = validate_episodes(_DEFAULT_TRACE_COUNT if episodes is None else episodes)
        selection = range(len(files))[:selection] if isinstance(selection, int) else selection or ()
        known = {str(index): index for index in range(len(files))}
        if unknown := [index for index in selection if str(index) not in known]:
            raise ValueError(f"There is no problem {unknown[0]} among the {len(files)} given.")
        traces = list(map(self.explain, files))
        page = render_planning_report(
            self.rules,
            title or f"Rules for {self.rules.domain.name}",
            traces,
            [traces[known[str(index)]] for index in selection],
            Counter(step.weight for trace in traces for step in trace.steps),
        )
        write_atomically(path, page.encode())

    def renamed(self, names: Mapping[str, str]) -> Model:
        raise self._make_kind_error("renamed")

    def recover_reward(self, demonstrations: Any, **options: Any) -> Any:
        raise self._make_kind_error("recover_reward")

    def to_frame(self) -> Any:
        import pandas as pd

        return pd.DataFrame(self.rules.to_json()["rules"])

    def __str__(self) -> str:
        return str(self.rules)

    def __repr__(self) -> str:
        return f"<Model of the PDDL domain {self.rules.domain.name}, {len(self.rules)} rules>"

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"

    def _read_problem(
        self, path: AnyPath, domain: AnyPath | None = None
    ) -> tuple[DecisionList, Problem]:
        problem = read_problem(
            Path(path), Path(domain) if domain else None, default_domain=self.rules.domain
        )
        return self._bind_rules(problem.domain), problem

    def _bind_rules(self, domain: Domain) -> DecisionList:
        """Return the rules, after checking their names and arities against `domain`."""
        if domain.source.text == self.rules.domain.source.text:
            return self.rules.policy
        try:
            return parse_policy(str(self.rules), domain)
        except RuleSyntaxError as error:
            raise ValueError(
                f"The rules were learned for domain {self.rules.domain.name}, and do not fit "
                f"{domain.source.path}: {error}"
            ) from None

    def _make_kind_error(self, method: str) -> ValueError:
        return ValueError(
            f"This model was fitted on {self._source}, so {method} does not apply to it. "
            "To get its actions, use model.solve(problem)."
        )
