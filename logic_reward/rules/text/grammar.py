"""The grammar of all rule text: printed trees, pins and user-defined predicates.

Names may contain spaces and operators, so the grammar only delimits each action and literal.
`Lexicon` resolves them against a vocabulary.
"""

from __future__ import annotations

from functools import cache
from typing import Literal

from lark import Lark, Token, Tree, UnexpectedInput

from logic_reward.rules.text.formatting import NUMBER, QUOTED
from logic_reward.rules.text.spans import Span

# Skipping escaped quotes keeps matching linear after a quote that is never closed. The
# backslash is in a character class, since lark would drop it before a quote.
STRING = rf'{QUOTED}|[\\]"'
_ENCLOSED = rf'{STRING}|\((?:{STRING}|\(X\)|[^()"#←])*+\)'
_ARROW = r"←|\s++<-(?=\s)"
# After two spaces the keyword needs no number, so that a malformed number is reported as such.
_WEIGHT = rf"\s++weight\s++(?={NUMBER}(?:[\s#]|$))|(?<=[^,\s])\s\s++weight\s++(?=[^<>=!])"
_VALUE = r'[^\s,#"()]++'
_WORD = r"[^\W\d](?:[\w.]|\[\d+\])*+"

_GRAMMAR = rf"""
tree_line: _WHERE DEFINITION                      -> definition
         | _BRANCHES? intercepts _COMMENT?
         | _BRANCHES? rule _COMMENT?
         | _BRANCHES? _COMMENT?                   -> blank
intercepts: _INTERCEPTS _action_values
rule: [PHRASE _ARROW] body [_WEIGHT WEIGHT _STATISTICS? [other_weights | REMAINDER]]
other_weights: _ALSO _action_values
_action_values: ACTION_NAME ACTION_VALUE ("," ACTION_NAME ACTION_VALUE)*
body: PHRASE (COMMA PHRASE)* [COMMA]

?linear: _PER_UNIT (form | "(" form ")")          -> term
       | _PER_UNIT FUNCTION "(" form ("," BOUND)+ ")" -> clipped_term
       | [NOT] form INEQUALITY form [OR_MISSING] -> inequality
form: [SIGN] summand (SIGN summand)*
summand: COEFFICIENT                              -> constant
       | [COEFFICIENT "*"] (FEATURE | QUOTED)     -> multiple
       | (FEATURE | QUOTED) SCALING COEFFICIENT   -> scaled

predicate_line: PREDICATE_NAME _COLON [REMAINDER] _COMMENT?
              | _COMMENT?                         -> blank

?condition: conjunction ("or"i conjunction)*
?conjunction: term ("and"i term)*
?term: "not"i term                                -> negation
     | "(" condition ")"
     | words OPERATOR words                       -> comparison
     | words                                      -> reference
words: QUOTED | WORD+

_WHERE.3: /where\s++(?=.*:=)/
_INTERCEPTS.3: /intercepts\s*:/
_ALSO.3: /also\s/
_BRANCHES.3: /(?:[\s├└│─]|[|`]-?(?=\s))++/
_ARROW.3: /{_ARROW}/
_WEIGHT.3: /{_WEIGHT}/
_STATISTICS.3: /\d+%\s+of\s+steps(?:\s*head\s+follows\s+\d+%\s+\(base\s+\d+%\))?/
             | /head\s+follows\s+\d+%\s+\(base\s+\d+%\)/
PHRASE.2: /(?:{_ENCLOSED}|(?!{_ARROW}|{_WEIGHT})\s++|[^\s,#←])++/
ACTION_NAME.2: /(?:{_ENCLOSED}|\s++(?!{_VALUE}\s*+(?:[,#]|$))|[^\s,#])++/
ACTION_VALUE: /{_VALUE}/
WEIGHT: /[^\s#]+/
DEFINITION: /.+/
REMAINDER: /(?=\S)(?:{STRING}|[^#])++/
PREDICATE_NAME: /(?:{STRING}|[^#:])++/
_COLON: /:=?/
_COMMENT: /#.*/

_PER_UNIT.3: /per\b/
NOT.3: /not\b/
OR_MISSING.3: /or\s+not\s+measured/
FUNCTION.3: /(?:clip|min|max)(?=\s*\()/
COEFFICIENT: /{NUMBER}/
BOUND: /{NUMBER}|[-+]?inf/
FEATURE: /{_WORD}(?:\s++(?!or\s+not\s+measured){_WORD})*+(?:\(X\))?/
INEQUALITY: /[<>]=?|[≤≥]/
SIGN.2: /[-+]/
SCALING: /[*\/]/
COMMA: ","

OPERATOR: /[<>!=]=|=[<>]|<>|[<>=≤≥≠]/
QUOTED: /{QUOTED}/ | /'[^']*'/ | /[“„][^“”]*[“”]/
WORD: /[^\s<>=!≤≥≠()"'“„][^\s<>=!≤≥≠()"]*/
%ignore /\s+/
"""

StartSymbol = Literal["tree_line", "predicate_line", "condition", "linear"]

_EXPECTED: dict[StartSymbol, str] = {
    "tree_line": (
        "expected a rule such as `action, condition, condition weight 5`, or a line such as "
        "`intercepts: action 0, action 1`."
    ),
    "predicate_line": "expected `name: condition`, such as `fever: temperature > 38`.",
    "linear": (
        "expected a comparison such as `x - 0.5 * y > 1`, or a term such as `per (x - 0.5 * y)` "
        "or `per clip(x - 0.5 * y, -1, 1)`. Put a name that contains symbols in double quotes."
    ),
    "condition": (
        "expected comparisons such as `temperature > 38`, joined by and, or, not and parentheses. "
        "Put a name that contains parentheses in double quotes."
    ),
}


def parse_span(span: Span, start: StartSymbol) -> Tree:
    """Return the syntax tree of `span` from the start symbol `start`.

    Raises:
        RuleSyntaxError: If `span` does not match, with the line and column.
    """
    try:
        return _build_parser(start).parse(span.text)
    except UnexpectedInput as error:
        raise span.get_slice(error.pos_in_stream or 0).create_error(_EXPECTED[start]) from error


def locate_token(token: Token, span: Span) -> Span:
    """Return the part of `span` that `token` was parsed from."""
    return span.get_slice(token.start_pos or 0, token.end_pos)


@cache
def _build_parser(start: StartSymbol) -> Lark:
    return Lark(_GRAMMAR, start=start, parser="lalr")
