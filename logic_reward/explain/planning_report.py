"""The HTML report of a planning model."""

from collections import Counter
from collections.abc import Sequence
from importlib.resources import files

import jinja2

from logic_reward.planning.goal_tree import GoalTree, PlanTrace
from logic_reward.planning.text import format_rule, iter_footer_lines, iter_tree_rows


def render_planning_report(
    tree: GoalTree,
    title: str,
    results: Sequence[PlanTrace],
    traces: Sequence[PlanTrace],
    step_counts: Counter[int],
) -> str:
    """Return a page with the tree, a row for each of `results`, and the steps of `traces`."""
    rows = [
        (lead, format_rule(tree.policy.rules[index]), len(tree) - index)
        for lead, index in iter_tree_rows(tree.policy, tree.domain)
    ]
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return environment.get_template("planning.html").render(
        title=title,
        style=(files(__package__) / "report/templates/report.css").read_text(encoding="utf-8"),
        rows=rows,
        footer=iter_footer_lines(tree.policy, tree.domain),
        results=results,
        traces=traces,
        step_counts=step_counts,
    )
