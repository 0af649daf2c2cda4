"""Render the report template. All values are escaped, and the page can load no resource."""

from __future__ import annotations

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import jinja2

from logic_envs.core import scene
from logic_reward.data.tables.layout import CAVEAT, Layout
from logic_reward.explain.report import charts, summary
from logic_reward.explain.report.episode_trace import EpisodeTrace
from logic_reward.explain.report.formatting import (
    format_action,
    format_count,
    format_interval,
    get_rate_formatter,
)
from logic_reward.explain.report.rule_table import RuleTable
from logic_reward.rules.assessment import BOOSTING, PREVIOUS_ACTION, Assessment, format_loss
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.predicates.columns import NOT_MEASURED
from logic_reward.rules.returns import ReturnSummary
from logic_reward.rules.text.formatting import (
    describe_outputs,
    format_number,
    format_percent,
)
from logic_reward.rules.text.outline import Heading, build_outline


@dataclass(frozen=True)
class Report:
    """The contents of a report.

    Attributes:
        decisions: The number of decisions that `fit` was given, if it is known.
        layout: For a log, the roles of its columns.
        saved_fit: The assessment that the model holds.
        returns: The rules' return in the env, as `fit` measured it.
        given_fit: The assessment on the data that was passed to `Model.report`.
        played: Whether `episodes` are rollouts of the rules.
    """

    title: str
    decisions: int | None
    layout: Layout | None
    strategies: Sequence[RuleTable]
    reward: RuleTable | None
    glossary: dict[str, str]
    saved_fit: Assessment | None
    returns: ReturnSummary | None = None
    given_fit: Assessment | None = None
    episodes: Sequence[EpisodeTrace] = ()
    played: bool = False

    @property
    def has_sequences(self) -> bool:
        """Whether an episode can have several decisions."""
        if fit := self.saved_fit or self.given_fit:
            return not self.layout or fit.episodes < fit.decisions
        return not self.layout or self.layout.episode is not None


def render_html(report: Report) -> str:
    style, script = (
        (files(__package__) / "templates" / name).read_text(encoding="utf-8")
        for name in ("report.css", "report.js")
    )
    policy = (
        f"default-src 'none'; style-src {_hash_source(style)}; script-src {_hash_source(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    page = _build_environment().get_template("report.html")
    return page.render(
        vars(report), sequential=report.has_sequences, style=style, script=script, policy=policy
    )


def _hash_source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@cache
def _build_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": format_percent,
        "counted": format_count,
        "commas": "{:,}".format,
        "loss": format_loss,
        "interval": format_interval,
        "action": format_action,
        "weight": format_number,
        "short": lambda length: f"{round(length, 1):g}",
        "colour": lambda rgb: f"#{bytes(rgb).hex()}",
        "outline": build_outline,
        "output_sentences": describe_outputs,
        "signed": "{:+.4g}".format,
        "term_charts": charts.build_term_charts,
        "rate_formatter": get_rate_formatter,
    }
    environment.tests["heading"] = lambda content: isinstance(content, Heading)
    environment.tests["continuous"] = lambda tree: isinstance(tree.distribution, Gaussian)
    environment.tests["finite"] = math.isfinite
    environment.tests["instance"] = isinstance
    environment.globals |= {
        "BOOSTING": BOOSTING,
        "CAVEAT": CAVEAT,
        "PREVIOUS_ACTION": PREVIOUS_ACTION,
        "NOT_MEASURED": NOT_MEASURED,
        "charts": charts,
        "scene": scene,
        "summary": summary,
    }
    return environment
