"""A domain-independent STRIPS plan validator.

It shares no code and no parser with the library, so that it can check the library's plans.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

Fact = tuple[str, ...]


def validate_plan(
    domain_path: str | Path, problem_path: str | Path, plan_lines: Iterable[str]
) -> None:
    """Raise ValueError unless every step is applicable and the goal holds after the last."""
    domain, problem = _read_definition(domain_path), _read_definition(problem_path)
    actions = {
        part[1]: dict(zip(part[2::2], part[3::2], strict=True))
        for part in domain
        if part[0] == ":action"
    }
    parents = _parse_typed_list(_get_section(domain, ":types"))
    objects = _parse_typed_list(_get_section(domain, ":constants")) | _parse_typed_list(
        _get_section(problem, ":objects")
    )
    state = {tuple(fact) for fact in _get_section(problem, ":init") if fact[0] != "="}
    state |= {("=", name, name) for name in objects}
    for number, step in enumerate(_parse_expressions("\n".join(plan_lines)), start=1):
        if not step or not isinstance(step, list) or not all(isinstance(x, str) for x in step):
            raise ValueError(f"Step {number} is not a ground action: {step}.")
        location = f"Step {number}, ({' '.join(step)})"
        if step[0] not in actions:
            raise ValueError(f"{location}: the domain has no such action.")
        action, arguments = actions[step[0]], step[1:]
        parameters = _parse_typed_list(action.get(":parameters", []))
        if len(arguments) != len(parameters):
            raise ValueError(f"{location}: the action takes {len(parameters)} arguments.")
        for argument, type_name in zip(arguments, parameters.values(), strict=True):
            if argument not in objects or type_name not in _list_supertypes(
                objects[argument], parents
            ):
                raise ValueError(f"{location}: {argument} is not a declared {type_name}.")
        binding = dict(zip(parameters, arguments, strict=True))
        _check_literals(_iter_literals(action.get(":precondition", []), binding), state, location)
        effects = list(_iter_literals(action.get(":effect", []), binding))
        state -= {fact for fact, is_positive in effects if not is_positive}
        state |= {fact for fact, is_positive in effects if is_positive}
    _check_literals(_iter_literals(["and", *_get_section(problem, ":goal")], {}), state, "The goal")


def _parse_expressions(text: str) -> list[Any]:
    """Parse S-expressions into nested lists of lower-case tokens."""
    stack: list[list[Any]] = [[]]
    for token in re.findall(r"[()]|[^\s()]+", re.sub(r";.*", "", text.lower())):
        if token == "(":
            stack.append([])
        elif token != ")":
            stack[-1].append(token)
        elif len(stack) > 1:
            closed = stack.pop()
            stack[-1].append(closed)
        else:
            raise ValueError("A closing parenthesis has no opening one.")
    if len(stack) > 1:
        raise ValueError("A parenthesis is never closed.")
    return stack[0]


def _read_definition(path: str | Path) -> list[Any]:
    [[_define, *parts]] = _parse_expressions(Path(path).read_text(encoding="utf-8-sig"))
    return parts


def _get_section(parts: list[Any], keyword: str) -> list[Any]:
    return next((part[1:] for part in parts if part[0] == keyword), [])


def _parse_typed_list(tokens: list[str]) -> dict[str, str]:
    """Parse `a b - block c` into `{a: block, b: block, c: object}`."""
    if "-" not in tokens:
        return dict.fromkeys(tokens, "object")
    dash = tokens.index("-")
    return dict.fromkeys(tokens[:dash], tokens[dash + 1]) | _parse_typed_list(tokens[dash + 2 :])


def _list_supertypes(type_name: str, parents: dict[str, str]) -> list[str]:
    return (
        [type_name]
        if type_name == "object"
        else [type_name, *_list_supertypes(parents.get(type_name, "object"), parents)]
    )


def _iter_literals(formula: list[Any], binding: dict[str, str]) -> Iterator[tuple[Fact, bool]]:
    """Yield each ground fact of a conjunction with its polarity."""
    if not formula or formula[0] == "and":
        for operand in formula[1:]:
            yield from _iter_literals(operand, binding)
        return
    if formula[:2] == ["increase", ["total-cost"]]:
        return
    is_positive = formula[0] != "not"
    atom = formula if is_positive else formula[1]
    if not all(isinstance(token, str) for token in atom):
        raise ValueError(f"Only STRIPS is supported, not {atom[0]!r}.")
    yield tuple(binding.get(token, token) for token in atom), is_positive


def _check_literals(literals: Iterable[tuple[Fact, bool]], state: set[Fact], location: str) -> None:
    for fact, is_positive in literals:
        if (fact in state) != is_positive:
            raise ValueError(f"{location}: ({' '.join(fact)}) must be {str(is_positive).lower()}.")
