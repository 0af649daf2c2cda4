"""Find and parse problem files."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from logic_envs.pddl.domains import find_domain, parse_domain, read_domain
from logic_envs.pddl.formulas import TOTAL_COST, FormulaParser, iter_conjuncts
from logic_envs.pddl.sources import Expression, Source, get_section
from logic_envs.pddl.structures import Domain, Fact, Problem, Row

_SECTIONS = (":domain", ":requirements", ":objects", ":init", ":goal", ":metric")


def read_problem(
    path: str | Path,
    domain: str | Path | Domain | None = None,
    *,
    default_domain: Domain | None = None,
) -> Problem:
    """Read a STRIPS problem, and raise `ValueError` with the line of anything unsupported.

    Args:
        path: The problem file.
        domain: The domain, or its file. By default, the `domain.pddl` in or above the problem's
            directory, or else the one in a sibling directory that defines its `:domain`.
        default_domain: The domain to use if there is no such file.
    """
    source = Source.from_file(path)
    _, sections = source.parse_definition("problem", _SECTIONS)
    for keyword in (":domain", ":goal"):
        if len(get_section(sections, keyword)) != 1:
            cause = f"expected one item in ({keyword} ...)"
            raise source.make_error(cause, source.find_line((keyword,)))
    [name], [goal] = get_section(sections, ":domain"), get_section(sections, ":goal")
    if domain is None:
        try:
            domain = parse_domain(find_domain(source, name))
        except FileNotFoundError:
            if (domain := default_domain) is None:
                raise
    elif not isinstance(domain, Domain):
        domain = read_domain(domain)
    if domain.name != name:
        raise source.make_error(
            f"the problem is for domain {name}, but {domain.source.path} defines {domain.name}",
            source.find_line((":domain",)),
        )
    objects = _parse_objects(source, get_section(sections, ":objects"), domain)
    init, values = _parse_init(
        FormulaParser(source, (":init",), domain.predicates, objects),
        get_section(sections, ":init"),
    )
    parser = FormulaParser(source, (":goal",), domain.predicates, objects)
    literals = tuple(dict.fromkeys(map(parser.parse_literal, iter_conjuncts(goal))))
    if (metric := get_section(sections, ":metric")) not in ((), ("minimize", TOTAL_COST)):
        raise source.reject_expression((":metric", *metric), "(:metric minimize (total-cost))")
    return Problem(source, domain, objects, init, literals, values, bool(metric))


def read_problems(paths: Iterable[str | Path], domain: str | Path | None = None) -> list[Problem]:
    """Read the problems in the files and directories `paths`, which must share one domain."""
    problems = [read_problem(file, domain) for path in paths for file in list_problem_files(path)]
    if not problems:
        raise ValueError("problems must name at least one file or directory.")
    first = problems[0].domain
    for problem in problems:
        if problem.domain.source.text.split() != first.source.text.split():
            raise problem.source.make_error(
                f"its domain is {problem.domain.source.path}, but that of "
                f"{problems[0].source.path} is {first.source.path}; use one domain"
            )
    return [replace(problem, domain=first) for problem in problems]


def iter_files(directory: str | Path, suffixes: Sequence[str]) -> Iterator[Path]:
    """Yield the files at any depth that have one of the `suffixes`, in sorted order."""
    directory = Path(directory)
    if not directory.is_dir():
        raise FileNotFoundError(f"{directory}: there is no such directory.")
    for path in sorted(directory.rglob("*")):
        # Editors and archivers leave hidden copies, such as `._p01.plan`.
        is_hidden = any(part.startswith(".") for part in path.relative_to(directory).parts)
        if path.suffix.lower() in suffixes and not is_hidden and not path.is_dir():
            yield path


def list_problem_files(path: str | Path) -> list[Path]:
    """Return the `.pddl` files that are not domains in the directory `path`, or else `path`."""
    if not Path(path).is_dir():
        return [Path(path)]
    paths = [
        file
        for file in iter_files(path, [".pddl"])
        if not Source.from_file(file).find_line(("define", ("domain",)))
    ]
    if not paths:
        raise ValueError(f"{path}: found no *.pddl file that defines a problem.")
    return paths


def _parse_objects(source: Source, words: Expression, domain: Domain) -> dict[str, str]:
    objects: dict[str, str] = {}
    for name, type_name in source.parse_typed_list(words, (":objects",), domain.supertypes):
        if name in objects or domain.constants.get(name, type_name) != type_name:
            raise source.make_error(f"{name} is declared twice", source.find_line((":objects",)))
        objects[name] = type_name
    return domain.constants | objects


def _parse_init(
    parser: FormulaParser, items: Sequence[Expression]
) -> tuple[dict[str, list[Row]], dict[Fact, float]]:
    init: dict[str, list[Row]] = {name: [] for name in parser.predicates}
    values, negated = {}, []
    for item in items:
        if isinstance(item, tuple) and item and (rows := init.get(item[0])) is not None:
            rows.append(item[1:])
            continue
        match item:
            case ("=", (function, *arguments), value):
                values[function, tuple(arguments)] = parser.parse_cost(value, item)
            case _:
                negated.append(parser.parse_literal(item))
    objects = set(parser.terms)
    for name, rows in init.items():
        # Set operations check a whole predicate at once. The slow parser only finds the error.
        has_arity = {len(parser.predicates[name])}.issuperset(map(len, rows))
        if not (has_arity and objects.issuperset(chain.from_iterable(rows))):
            for row in rows:
                parser.parse_literal((name, *row))
    true_rows = {name: set(init[name]) for name in {literal.predicate for literal in negated}}
    for literal in negated:
        if literal.positive or literal.arguments in true_rows[literal.predicate]:
            raise parser.make_error(f"{literal} is ambiguous; list only true facts", ("not",))
    return init, values
