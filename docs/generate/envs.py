"""Generate each relational task's section of the envs' page, and its GIF, from its code."""

import importlib
import inspect
import json
import re
from types import ModuleType
from typing import Any

import gymnasium as gym

import logic_envs
from docs.generate.pages import ROOT, append_generated_text, save_page
from logic_envs.core.animation import save_gif
from logic_envs.core.simulator import GOAL_REWARD, STEP_REWARD
from logic_envs.core.task import Task, get_task
from logic_envs.registration import ENTRY_POINTS

PAGE = "docs/envs.md"
EXAMPLE_SIZE = 4
GIF_SIZE = 10

SECTION_TEMPLATE = """\
## {name}

{summary} {picture}

![The default expert solves an instance of size {gif_size}](images/{stem}.gif)

| | |
|---|---|
| Make | `gym.make("{env_id}", size={size})`, with a size from {min_size} to {max_size:,} |
{arguments}\
| Observation | An `{space.dtype}` `Box`. {layout} |
| Actions | {encoding} {legal} |
| Goal | {goal} |
| Reward | {goal_reward:+g} at the goal, {step_reward:g} on every other step |
| Step limit | {steps_per_object} × size |
| Random instances | {sample} |
| `reset` options | {from_options} For example, `{options}` |

| Predicate | Primitive | True when |
|---|:-:|---|
{predicates}

| Expert, the default first | Strategy, with ties broken at random |
|---|---|
{experts}"""


def write_page() -> None:
    save_page(PAGE, render_page())
    for env_id in ENTRY_POINTS:
        _write_gif(env_id)


def render_page() -> str:
    return append_generated_text(PAGE, map(_render_section, ENTRY_POINTS))


def _render_section(env_id: str) -> str:
    env, example = gym.make(env_id), gym.make(env_id, size=EXAMPLE_SIZE)
    task = get_task(env)
    state = _find_longest_episode(example).obs[0]
    summary, _, arguments = (inspect.getdoc(type(env.unwrapped)) or "").partition("\n\nArgs:\n")
    own_arguments = re.findall(r"(\w+): (.+)", arguments)
    dynamics = inspect.getdoc(_import_task_module(env_id, "dynamics")) or ""
    _, layout, encoding = (" ".join(paragraph.split()) for paragraph in dynamics.split("\n\n"))
    return SECTION_TEMPLATE.format(
        env_id=env_id,
        stem=_get_package_name(env_id),
        name=task.vocabulary.name,
        summary=summary,
        gif_size=GIF_SIZE,
        picture=_get_docstring(_import_task_module(env_id, "render")),
        size=env.reset(seed=0)[0][0],
        min_size=task.size_limits[0],
        max_size=task.size_limits[1],
        space=env.observation_space,
        goal_reward=GOAL_REWARD,
        step_reward=STEP_REWARD,
        goal=task.vocabulary.predicates[str(task.vocabulary.goal)].doc,
        steps_per_object=task.steps_per_object,
        arguments="".join(
            f"| `{name}=` | {description} |\n" for name, description in own_arguments
        ),
        layout=layout,
        encoding=encoding,
        legal=_get_docstring(task.legal),
        sample=_get_docstring(task.sample),
        from_options=_get_docstring(task.from_options),
        options=json.dumps(task.to_options(state)),
        predicates=_format_predicate_rows(task),
        experts=_format_expert_rows(task),
    )


def _format_predicate_rows(task: Task) -> str:
    return "\n".join(
        f"| `{predicate}` | {'✓' * predicate.primitive} | {predicate.doc} |"
        for predicate in task.vocabulary.offered
    )


def _format_expert_rows(task: Task) -> str:
    names: dict[str, list[str]] = {}
    for name, expert in task.experts.items():
        strategy = (inspect.getdoc(getattr(expert, "acceptable", expert)) or "").splitlines()[0]
        names.setdefault(strategy, []).append(f"`{name}`")
    if soft := getattr(task.experts, "soft", None):
        basis = f"[Soft-optimal](reward.md#soft-experts), exactly up to size {soft.max_exact_size}"
        names[f"{basis}. {_get_docstring(soft.score_actions)}"] = ["`soft`"]
    return "\n".join(
        f"| {' or '.join(aliases)} | {strategy} |" for strategy, aliases in names.items()
    )


def _write_gif(env_id: str) -> None:
    env = gym.make(env_id, size=GIF_SIZE)
    episode, vocabulary = _find_longest_episode(env), logic_envs.vocabulary(env)
    object_count = vocabulary.facts(episode.obs).object_count
    captions = [f"next: {vocabulary.action_text(action, object_count)}" for action in episode.acts]
    save_gif(
        env,
        episode.obs,
        [*captions, "solved"],
        ROOT / "docs" / "images" / f"{_get_package_name(env_id)}.gif",
    )


def _find_longest_episode(env: gym.Env) -> logic_envs.Episode:
    return max(logic_envs.demonstrate(env, 5), key=len)


def _get_package_name(env_id: str) -> str:
    """Return the name of the task's package."""
    return ENTRY_POINTS[env_id].split(".")[1]


def _import_task_module(env_id: str, name: str) -> ModuleType:
    return importlib.import_module(f"logic_envs.{_get_package_name(env_id)}.{name}")


def _get_docstring(documented: Any) -> str:
    """Return the docstring as one line."""
    return " ".join((inspect.getdoc(documented) or "").split())
