"""The parts of `fit` and `evaluate` that handle PDDL."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logic_reward.cli.logs import filter_given, reject_options
from logic_reward.cli.output import print_json, print_note, print_result
from logic_reward.cli.show import show

if TYPE_CHECKING:
    from logic_reward.api.model.planning import PlanningModel

PDDL_ENV_ID = "LogicPDDL-v0"
NOT_FOR_PDDL = "does not apply to PDDL problems"
ONLY_FOR_PDDL = "applies to a model of PDDL problems"
_FIT_OPTIONS = ("seed", "domain", "max_rules", "time_limit")
_FLAGS = {"pins": "pin", "bans": "ban"}


def is_planning_source(source: str, env: str | None, domain: Path | None) -> bool:
    """Return whether `fit` learns planning rules from `source`.

    Plans that `LogicBlocksWorld-v0` can replay give a model of that env, unless `env` is given.
    """
    from logic_envs.blocks_world.pddl import read_demonstrations
    from logic_envs.pddl.problems import iter_files

    if env is not None:
        return env.lower().removesuffix("-v0") == PDDL_ENV_ID.lower().removesuffix("-v0")
    if not Path(source).is_dir() or not any(iter_files(source, [".pddl"])):
        return False
    try:
        read_demonstrations(source, domain)
    except ValueError:
        return True
    print_note(
        f"Fitting the env that these plans match. For lifted rules, add --env {PDDL_ENV_ID}."
    )
    return False


def fit_planning_model(
    source: str, options: Mapping[str, Any], out: Path, *, overwrite: bool, as_json: bool
) -> None:
    """Fit the directory `source`, save the model and print it. `options` are those of `fit`."""
    from logic_reward.api.fit_problems import fit_problems

    others = {_FLAGS.get(x, x): options[x] for x in options if x not in _FIT_OPTIONS}
    reject_options(others, NOT_FOR_PDDL)
    print_note(f"Learning from the problems in {source}...")
    fit_problems(source, **filter_given(**options)).save(out, overwrite=overwrite)
    print_note(f"Saved the model in {out}.")
    show(out, as_json=as_json)


def evaluate_problems(
    model: PlanningModel, problems: Path | None, options: Mapping[str, Any], *, as_json: bool
) -> None:
    if problems is None:
        raise ValueError("This model was fitted on PDDL problems, so give a file or a directory.")
    results = []
    for result in model.iter_results(problems, **options):
        results.append(result)
        if not as_json:
            outcome = "not solved" if result.cost is None else f"cost {result.cost:,.15g}"
            print_result(f"{result.problem}  {outcome:<12}  {result.seconds:.2f} s")
    solved = sum(result.cost is not None for result in results)
    if as_json:
        print_json({"solved": solved, "results": list(map(asdict, results))})
    else:
        print_result(f"solved {solved:,} of {len(results):,}")
