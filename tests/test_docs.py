"""The documentation matches the code, and its snippets produce the documented results."""

import ast
import re
import shlex

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import logic_envs
import logic_reward
from benchmarks import drop_in, runner
from benchmarks.__main__ import BENCHMARKS
from benchmarks.snippets import ROOT, read_python_blocks, run_blocks
from docs.generate import api, commands
from docs.generate.pages import make_anchor, read_page
from logic_reward.cli import app
from tests.logic_reward.examples import compute_success_rate

PAGES = ["README.md", "CONTRIBUTING.md", *(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_stock_airl_page_solves_task_with_benchmark_settings():
    namespace = run_blocks(read_python_blocks("docs/airl.md#stock-airl"))
    assert compute_success_rate(namespace["ppo"], gym.make("LogicBlocksWorld-v0")) >= 0.95
    assert {
        name: getattr(namespace["ppo"], name) for name in drop_in.PPO_SETTINGS
    } == drop_in.PPO_SETTINGS
    assert namespace["ppo"].num_timesteps == drop_in.STEPS


def test_logic_airl_page_finds_sorting_rule_and_maze_goal():
    namespace = run_blocks(read_python_blocks("docs/airl.md#logicairl"))
    states = np.float32([[0, 0.6], [0, -0.3], [0.7, 0.1], [-0.7, 0.6]])
    goal, *others = namespace["maze_trainer"].reward_test.predict(states, np.zeros((4, 2)))
    assert goal > 2 + max(others)
    trainer = namespace["trainer"]
    assert trainer.converged
    assert [str(rule) for rule in trainer.rules.rules] == [
        "swap(X,Y), same_rank(X,Y), left_placed(Y)"
    ]


def test_own_vocabulary_reaches_expert_return():
    taxi = read_python_blocks("docs/predicates.md#your-own-vocabulary")
    namespace = run_blocks(taxi)
    policy_return, expert_return = (
        evaluate_policy(policy, make_vec_env(namespace["env"].spec.id, 100, seed=0), 100)[0]
        for policy in (namespace["model"].policy(namespace["env"]), namespace["Driver"]())
    )
    assert policy_return >= 0.95 * expert_return > 6


def test_invention_page_prints_invented_predicate(capsys):
    run_blocks(read_python_blocks("docs/invention.md"))
    assert "where on_the_way(X) := by edge(X,Y), X is nearer" in capsys.readouterr().out


def test_logs_page_shows_actual_output(capsys):
    namespace = run_blocks(read_python_blocks("docs/logs.md"))
    output, page_text = capsys.readouterr().out, (ROOT / "docs/logs.md").read_text("utf-8")
    count_lines = [line for line in output.splitlines() if "# taken in" in line]
    assert len(count_lines) == 3
    assert all(line in page_text for line in count_lines)
    assert namespace["probabilities"].shape == (3600, 3)


@pytest.mark.parametrize("reference", [api, commands], ids=["api", "commands"])
def test_generated_reference_is_current(reference):
    is_current = read_page(reference.PAGE) == reference.render_page()
    assert is_current, "run python -m docs.generate api commands"


def test_api_reference_lists_every_public_name():
    documented = re.findall(r"^### (\w+)$", read_page(api.PAGE), flags=re.MULTILINE)
    assert set(documented) >= {*logic_envs.__all__, *logic_reward.__all__}


def test_command_reference_lists_every_help_option(capsys):
    def find_options(text):
        return set(re.findall(r"--[a-z][\w-]*", text))

    sections = dict(
        re.findall(r"^## (.*)\n((?:(?!##).*\n)*)", read_page(commands.PAGE), re.MULTILINE)
    )
    for name, _ in commands.iter_subcommands(app):
        app.help_print(name.split())
        shared = [
            text for title, text in sections.items() if f"#{make_anchor(title)})" in sections[name]
        ]
        documented = find_options("".join([sections[name], *shared]))
        assert find_options(capsys.readouterr().out) - {"--help"} <= documented, name


def iter_documented_commands(program):
    """Yield each documented call of `program`, from code blocks, comments and prose."""
    for page in PAGES:
        if page != commands.PAGE:
            for arguments in re.findall(
                rf"(?:^|`|# ){program} ([^`\n]+)", read_page(page), re.MULTILINE
            ):
                # Strip the brackets around optional arguments, and any shell redirection.
                yield page, shlex.split(re.sub(r"[][]| > .*", "", arguments), comments=True)


def test_documented_commands_parse():
    placeholders = {"G": "0.9", "N": "1"}
    calls = [call for call in iter_documented_commands("logic-reward") if len(call[1]) > 1]
    assert len(calls) > 40
    for page, tokens in calls:
        try:
            app.parse_args(
                [placeholders.get(token, token) for token in tokens], exit_on_error=False
            )
        except Exception as error:
            pytest.fail(f"{page}: {' '.join(tokens)}: {error}")


def test_documented_benchmarks_and_make_targets_exist():
    calls = list(iter_documented_commands("python -m benchmarks"))
    assert len(calls) > 5
    for page, tokens in calls:
        assert set(runner._build_parser(BENCHMARKS).parse_args(tokens).benchmarks) <= {
            *BENCHMARKS,
            "NAME",
        }, page
    targets = set(re.findall(r"^([\w-]+):", read_page("Makefile"), flags=re.MULTILINE))
    assert (
        {"demo", "test"} <= {tokens[0] for _, tokens in iter_documented_commands("make")} <= targets
    )


def test_every_python_block_has_a_test():
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/*.py"))
    sections = set(re.findall(r'(?:python_blocks|run_page)\("([^"]+)"', tests))
    tested = {code for section in sections for code in read_python_blocks(section)}
    # tests/test_examples.py checks the README's blocks, of which a page may repeat one.
    tested |= set(read_python_blocks("README.md"))
    for page in PAGES:
        assert set(read_python_blocks(page)) <= tested, page


def test_method_page_covers_every_equation_figure_and_table():
    rows = re.findall(
        r"^\| ([^|]+) \|.*\]\(\.\./.*\.py\)", read_page("docs/method.md"), re.MULTILINE
    )
    covered = set()
    for kind, first, last in re.findall(r"(Eq\.|Fig\.|Table) (\d+)(?: to (\d+))?", " ".join(rows)):
        covered |= {(kind, number) for number in range(int(first), int(last or first) + 1)}
    counts = {"Eq.": 13, "Fig.": 4, "Table": 3}
    assert covered == {(kind, n + 1) for kind, count in counts.items() for n in range(count)}


def iter_defined_names(node):
    """Yield the names that a module or class defines, including class members."""
    for child in node.body:
        if isinstance(child, ast.Assign):
            yield from map(ast.unparse, child.targets)
        elif isinstance(child, ast.AnnAssign):
            yield ast.unparse(child.target)
        elif isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield child.name
            if isinstance(child, ast.ClassDef):
                yield from (f"{child.name}.{name}" for name in iter_defined_names(child))


@pytest.mark.parametrize("page", PAGES)
def test_referenced_code_exists(page):
    for name, target in re.findall(r"\[`([\w.]+)`\]\(([^)]+\.py)\)", read_page(page)):
        source = ((ROOT / page).parent / target).read_text("utf-8")
        assert name in iter_defined_names(ast.parse(source)), target
    for path in re.findall(r"`(\w+/[\w/]*(?:\.py|/))`", read_page(page)):
        is_project_path = (
            path.startswith(("benchmarks/", "docs/", "tests/", "search/")) or ".py" in path
        )
        if is_project_path:
            assert (ROOT / path).exists() or (ROOT / "logic_reward" / path).exists(), path


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_link_targets_exist(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", read_page(page), flags=re.DOTALL)
    for target, fragment in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if fragment:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), flags=re.MULTILINE)
            assert fragment in map(make_anchor, headings), f"{target}#{fragment}"


def test_readme_lists_every_page():
    top_level_pages = {page for page in PAGES if page.count("/") == 1}
    assert top_level_pages <= set(re.findall(r"\]\((docs/[\w-]+\.md)", read_page("README.md")))
