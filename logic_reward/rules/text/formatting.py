"""Format trees and rules as text."""

from __future__ import annotations

import json
import math
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from logic_envs.core.vocabulary import VARIABLES
from logic_reward.rules.distributions import Bernoulli, Gaussian
from logic_reward.rules.node import Effect, Head, Node
from logic_reward.rules.predicates.columns import OR_NOT_MEASURED
from logic_reward.rules.predicates.linear import PLAIN_FEATURE
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.text.outline import Branch, Heading, TreeView, build_outline

SIGNIFICANT_DIGITS = 3
NO_RULES = "no rule helps: none explains the choices better than the intercepts alone"
NUMBER = r"[-+]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?"
QUOTED = r'"(?:[^"\\]|\\.)*"'
_WRAP_WIDTH = 68

# Matches names that could be parsed as punctuation, keywords, variables or negations.
_SYNTAX = re.compile(
    rf"""[,"\#:←├└│─] | ^\s | \s$ | \s\s | ^(not|per|where|intercepts)\b | \bweight\s{NUMBER}
    | \(\s?[{VARIABLES}]\s?\) | <= | != | ^$ | <-(\s|$) | ^[|`]-?(\s|$)""",
    re.VERBOSE,
)

_SUMMAND = rf"(?>(?:{NUMBER} \* )?(?:{PLAIN_FEATURE}|{QUOTED})|{NUMBER})"
_FORM = rf"-?{_SUMMAND}(?: [-+] {_SUMMAND})*+"
# These match printed linear predicates, which quote their own features. A threshold on one feature
# does not match.
_LINEAR_CONDITION = re.compile(
    rf"(?!(?:{PLAIN_FEATURE}|{QUOTED}) [<>≤]){_FORM} (?:[<>]=?|≤) {NUMBER}(?:{OR_NOT_MEASURED})?"
)
_LINEAR_TERM = re.compile(rf"(?:clip|min|max)?\({_FORM}(?:, {NUMBER}){{0,2}}\)")

Line = tuple[str, Node | None]


@dataclass(frozen=True)
class Glyphs:
    """The characters that draw a tree. The parser accepts both the Unicode and the ASCII set."""

    arrow: str
    branch: str
    last_branch: str
    stem: str


UNICODE, ASCII = Glyphs("←", "├─ ", "└─ ", "│  "), Glyphs("<-", "|- ", "`- ", "|  ")


def round_weight(weight: float) -> float:
    """Round `weight` to its printed precision, so that the printed tree is the exact model."""
    return float(f"{weight:.{SIGNIFICANT_DIGITS}g}")


def format_name(name: str) -> str:
    """Return `name`, as a JSON string if it would otherwise be parsed ambiguously."""
    unpaired = set("()") & set(re.sub(r"\([^()]*\)", "", name))
    if name.isprintable() and not unpaired and not _SYNTAX.search(name):
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable())


def format_atom(atom: Atom) -> str:
    return str(atom if _is_linear(atom) else replace(atom, name=_format_text(atom.name, atom)))


def format_literal(literal: Literal) -> str:
    """Return `str(literal)`, with an ambiguous name in quotes."""
    if _is_linear(literal.atom):
        return str(literal)
    atom, name = literal.atom, _format_text(literal.atom.name, literal.atom)
    opposite = re.sub("<=|!=", "=", atom.negation or "", count=1)
    is_plain = name == atom.name and _format_text(opposite, atom) == opposite
    negation = atom.negation if is_plain else None
    return str(Literal(replace(atom, name=name, negation=negation), literal.positive))


def format_rule(rule: Rule) -> str:
    return ", ".join([format_atom(rule.action), *map(format_literal, rule.literals)])


def format_head(head: Head) -> str:
    return str(replace(head, predicate=format_name(head.predicate)))


def format_effect(effect: Effect) -> str:
    return f"head follows {effect.follows:.0%} (base {effect.base_rate:.0%})"


def format_node(node: Node, glyphs: Glyphs = UNICODE) -> str:
    """Return `head ← action, literals`, or only the rule if `node` has no effect."""
    rule = format_rule(node.rule)
    return f"{format_head(node.effect.head)} {glyphs.arrow} {rule}" if node.effect else rule


def format_number(value: float) -> str:
    """Return a short but exact form of `value`, since an edited weight may have many digits."""
    return f"{value:g}" if float(f"{value:g}") == value else repr(float(value))


def format_percent(share: float) -> str:
    """Format `share` as a percentage, never rounded to 0% or 100%."""
    if 0 < min(share, 1 - share) < 0.001:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}" if 0 < min(share, 1 - share) < 0.02 else f"{share:.0%}"


def format_mean(value: float) -> str:
    """Format a measured `value` to three significant digits, or as an integer if it has more."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def format_intercepts(tree: TreeView) -> str:
    return f"intercepts: {_format_action_values(tree.intercepts)}"


def format_other_weights(node: Node) -> str:
    """Return the text that follows the weight of a rule which has weights for further actions."""
    return f"  also {_format_action_values(node.other_weights)}" if node.other_weights else ""


def _format_action_values(pairs: Sequence[tuple[str, float]]) -> str:
    return ", ".join(f"{format_name(name)} {format_number(value)}" for name, value in pairs)


def format_heading(heading: Heading) -> str:
    """Return a heading such as `start fluids`, or `stop` for a change to the idle action."""
    name = format_name(heading.name)
    return "stop" if heading.stage == "stop" else f"{heading.stage or ''} {name}".lstrip()


def describe_constant_columns(node: Node) -> Iterator[str]:
    """Yield a caveat for each column that the rule reads which is constant within episodes."""
    for column in node.constant_columns:
        yield f"{format_name(column)} is constant within episodes, so it may be an outcome"


def describe_support(node: Node) -> Iterator[str]:
    """Yield the caveats and the statistics of a log's rule, one line each."""
    yield from describe_constant_columns(node)
    if not (support := node.support):
        return
    format_rate = format_percent if support.mean_action is None else format_mean
    rate, low, high = map(format_rate, (support.rate, *support.interval))
    unit = "alternatives" if node.rule.action.arguments else "decisions"
    counts = f"{support.decisions:,} {unit}" + " with a high term" * bool(node.rule.per_unit)
    if support.mean_action is not None:
        counts = f"mean in {counts}"
    else:
        counts = f"taken in {support.followed:,} of {counts}"
    if support.episodes < support.followed:
        counts += f", in {support.episodes:,} episodes"
    counts, matched = f"{counts}: {rate} ({low} to {high})", support.matched
    control = f"against {format_rate(matched.control_rate)} in matched {unit}" if matched else ""
    if not support.decisions:
        yield "its conditions held in no decision"
    elif matched and matched.decisions == support.decisions:
        yield f"{counts}, {control}"
    elif matched:
        yield counts
        matched_rate = format_rate(matched.rate)
        yield f"in the {matched.decisions:,} that have a match: {matched_rate}, {control}"
    elif support.elsewhere is not None:
        yield f"{counts}, against {format_rate(support.elsewhere)} elsewhere"
    else:
        yield counts
    for effect in node.associations:
        yield (
            f"association: {format_head(effect.head)} follows {format_percent(effect.follows)} of "
            f"these, and {format_percent(effect.base_rate)} without the action"
        )


def describe_outputs(tree: TreeView) -> Iterator[str]:
    """Yield sentences on how the scores become an action, unless it is a single choice."""
    distribution, names = tree.distribution, [format_name(name) for name in tree.actions]
    total = "its intercept plus the weights of its rules that fire"
    if any(atom.numeric for atom in tree.atoms):
        total += ", each times its `per` term"
    if isinstance(distribution, Gaussian):
        yield f"An output's value is {total}."
        for name, low, high in zip(names, distribution.low, distribution.high, strict=True):
            if math.isfinite(low) or math.isfinite(high):
                yield f"{name} is then clipped to [{low:.7g}, {high:.7g}]."
    elif not distribution.is_single_choice:
        yield f"An output's score is {total}."
        if isinstance(distribution, Bernoulli):
            yield "An output is 1 if its score, the log-odds, is above 0."
        else:
            for group in distribution.groups:
                yield f"The highest score wins among {', '.join(names[group])}."


def format_footer(tree: TreeView) -> list[str]:
    """Return the lines that follow the rules: the intercepts and the definitions."""
    definitions = (f"where {definition}" for definition in tree.definitions)
    return [*([] if tree.nodes else [NO_RULES]), format_intercepts(tree), *definitions]


def format_tree(tree: TreeView) -> str:
    """Format `tree` with one line per rule, under the goal or else under the rule's action."""
    glyphs = select_glyphs()
    lines = [line for root in build_outline(tree) for line in _iter_lines(root, "", "", glyphs)]
    # A form that is too long to wrap does not push the other rules' weights to the right.
    widths = [len(text) for text, node in lines if node]
    width = max(widths, default=0)
    if any(map(_is_linear, tree.atoms)):
        width = max((width for width in widths if width <= _WRAP_WIDTH), default=0)
    rows = [
        f"{text:<{width}}   {_format_statistics(node)}{format_other_weights(node)}"
        if node
        else text
        for text, node in lines
    ]
    comments = (f"# {sentence}" for sentence in describe_outputs(tree))
    return "\n".join([*comments, *rows, *format_footer(tree)])


def format_strategies(strategies: Sequence[tuple[float, object]]) -> str:
    """Format one value per strategy, each under its prior if there are several."""
    if len(strategies) == 1:
        return str(strategies[0][1])
    return "\n\n".join(
        f"# strategy {number}: {prior:.0%} of episodes\n{value}"
        for number, (prior, value) in enumerate(strategies)
    )


def _format_text(text: str, atom: Atom) -> str:
    """Format the name or the negation of `atom`. An inline variable needs no quotes."""
    bare = text.replace("(X)", "") if atom.has_inline_variable else text
    return text if format_name(bare) == bare else format_name(text)


def _is_linear(atom: Atom) -> bool:
    pattern = _LINEAR_TERM if atom.numeric else _LINEAR_CONDITION
    texts = [atom.name] if atom.numeric else [atom.name, atom.negation or ""]
    return (not atom.arguments or atom.has_inline_variable) and all(
        text.isprintable() and pattern.fullmatch(text) for text in texts
    )


def select_glyphs() -> Glyphs:
    """Select ASCII if stdout is not Unicode, as redirected output on Windows may not be."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return UNICODE if encoding.lower().startswith("utf") else ASCII


def _iter_lines(branch: Branch, lead: str, indent: str, glyphs: Glyphs) -> Iterator[Line]:
    if isinstance(content := branch.content, Heading):
        yield lead + format_heading(content), None
    else:
        stem = glyphs.stem if branch.children else "   "
        *first_lines, last_line = _wrap_node(content, lead, f"{indent}{stem} ", glyphs)
        yield from ((line, None) for line in first_lines)
        yield last_line, content
        # The statistics are comments, so that the text still parses.
        yield from ((f"{indent}  # {line}", None) for line in describe_support(content))
    for child in branch.children:
        last = child is branch.children[-1]
        fork, stem = (glyphs.last_branch, "   ") if last else (glyphs.branch, glyphs.stem)
        yield from _iter_lines(child, indent + fork, indent + stem, glyphs)


def _wrap_node(node: Node, lead: str, indent: str, glyphs: Glyphs) -> list[str]:
    """Return the lines of `node`. A long rule with a linear form continues after a comma."""
    literals = node.rule.literals
    if not any(_is_linear(literal.atom) for literal in literals):
        return [lead + format_node(node, glyphs)]
    lines = [lead + format_node(replace(node, rule=Rule(node.rule.action, literals[:1])), glyphs)]
    for text in map(format_literal, literals[1:]):
        if len(joined := f"{lines[-1]}, {text}") <= _WRAP_WIDTH:
            lines[-1] = joined
        else:
            lines[-1:] = [f"{lines[-1]},", indent + text]
    return lines


def _format_statistics(node: Node) -> str:
    text = f"weight {format_number(node.weight):<5}"
    if node.support:
        return text.rstrip()
    # A rule that was added by editing has no statistics.
    text = f"{text} {node.share:4.0%} of steps" if node.share else text.rstrip()
    return f"{text}   {format_effect(node.effect)}" if node.effect else text
