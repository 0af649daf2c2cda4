"""The timed features.

A placeholder is the size `n`, the `seed`, a file of `inputs.py`, or the name of a `fit` feature,
which stands for the directory of the model that its statement fits at the usual size.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Feature:
    """A workload as a command and as a Python statement, either of which may be empty.

    Attributes:
        sizes: The small, usual and tenfold sizes, or only the usual size.
        setup: Untimed code that runs after `PRELUDE` and before `statement`.
        is_slow: Whether `--quick` skips it. If it also has a statement, which shows the growth,
            its command runs only at the usual size.
    """

    title: str
    unit: str = ""
    sizes: tuple[int, ...] = (1,)
    command: str = ""
    statement: str = ""
    setup: str = ""
    is_slow: bool = False


PRELUDE = """
import gymnasium as gym, numpy as np, pandas as pd
from logic_envs import *
from logic_reward import *
def make_blocks(size): return gym.make('LogicBlocksWorld-v0', size=size)
"""
_ROWS, _EPISODES, _PATIENTS = (1_000, 10_000, 100_000), (20, 200, 2_000), (200, 2_000, 20_000)
_MANY_ROWS, _DECISIONS = (10_000, 100_000, 1_000_000), (500, 5_000, 50_000)
_FLAGS = "--episode stay --time hour --action treatment"
_KEYS = "episode='stay', time='hour', action='treatment'"
_FIT_BLOCKS = "fit LogicBlocksWorld-v0 --out run --seed {seed} --noise 0.1 --episodes {n}"
_DEMOS = "env = make_blocks((4, 12)); demos = demonstrate(env, {n}, noise=0.1, seed={seed})"
_BLOCKS_STEPS = """
model, env = load('{fit-blocks}'), make_blocks(8)
demos = demonstrate(env, {n} // 4, seed={seed})
states = np.concatenate([episode.obs[:-1] for episode in demos])[:{n}]
actions = np.concatenate([episode.acts for episode in demos])[:{n}]
"""
_T_MAZE = "from benchmarks.memory_tasks import TMazeEnv, record_expert; env = TMazeEnv(); "
_LOG_MODEL, _PLANNING_MODEL = "model = load('{fit-log}')", "model = load('{fit-planning}')"
_XY = "table = pd.read_csv('{amounts}'); X, y = table.filter(like='x'), table['dose']"

# fmt: off
FEATURES = {
    "help": Feature("`--help`", command="--help"),
    "demo": Feature("`demo`", command="demo", is_slow=True),

    "fit-blocks": Feature(
        "Fit BlocksWorld", "episodes", _EPISODES, _FIT_BLOCKS,
        "model = fit(demos, env, seed={seed})", _DEMOS, is_slow=True),
    "invent": Feature(
        "Fit with invention", "episodes", _EPISODES, "",
        "fit(demos, env, predicates='primitive', seed={seed})", _DEMOS, is_slow=True),
    "fit-mixture": Feature(
        "Fit two experts' episodes", "episodes", (400,), "",
        "fit(demos, env, strategies=2, seed={seed})",
        "env = make_blocks((4, 12)); demos = demonstrate(env, {n} // 2, seed={seed}) + "
        "demonstrate(env, {n} // 2, expert='unstack-all', seed={seed} + 1)", is_slow=True),
    "episodes": Feature(
        "Record, save and load episodes", "episodes", _EPISODES,
        statement=_DEMOS + "; save_episodes('e.json', env, demos); load_episodes('e.json')"),
    "show": Feature("Show a model", command="show {fit-blocks}"),
    "edit": Feature("Edit a model", command="edit {fit-blocks} --rule-count 1 --out run"),
    "export": Feature("Export a picture", command="export {fit-blocks} --out tree.png"),
    "evaluate": Feature(
        "Evaluate on 20 blocks", "episodes", (10, 100, 1_000),
        "evaluate {fit-blocks} --size 20 --episodes {n}",
        "evaluate(model, make_blocks(20), episodes={n})", "model = load('{fit-blocks}')",
        is_slow=True),
    "act": Feature(
        "Act by the policy", "states", _ROWS, "", "policy.predict(states)",
        _BLOCKS_STEPS + "policy = model.policy(env)"),
    "score": Feature(
        "Score steps by the reward net", "steps", _ROWS, "",
        "net.predict(states, actions, states, actions == 0)",
        _BLOCKS_STEPS + "net = model.reward_net(env)"),
    "solve-blocks": Feature(
        "Solve PDDL by the BlocksWorld model", "blocks", (5, 50, 500),
        "solve {fit-blocks} {blocks_problem}"),
    "explain": Feature(
        "Explain an episode", "blocks", (4, 8, 80), "explain {fit-blocks} --size {n}"),
    "record": Feature(
        "Record a GIF", "blocks", (4, 8, 80), "record {fit-blocks} --out run.gif --size {n}"),
    "report": Feature(
        "Report on an env", "episodes", (1, 3, 30), "report {fit-blocks} --out r.html --first {n}"),

    "fit-control": Feature(
        "Fit Pendulum", "episodes", (3, 30, 300), "fit {pendulum} --env Pendulum-v1 --out run",
        "model = fit('{pendulum}', gym.make('Pendulum-v1'))", is_slow=True),
    "evaluate-control": Feature(
        "Evaluate Pendulum's rules", "episodes", (5, 50, 500),
        "evaluate {fit-control} --kind rules --episodes {n}",
        "evaluate(model, gym.make('Pendulum-v1'), kinds='rules', episodes={n})",
        "model = load('{fit-control}')", is_slow=True),
    "rename": Feature("Rename a feature", command="rename {fit-control} obs[2] spin", is_slow=True),
    "fit-memory": Feature(
        "Fit a T-maze, with memory", "episodes", _EPISODES, "", "model = fit(demos, env)",
        _T_MAZE + "demos = record_expert(env, {n}, {seed})", is_slow=True),
    "evaluate-memory": Feature(
        "Evaluate the T-maze's rules", "episodes", (10, 100, 1_000), "",
        "evaluate(model, env, kinds='rules', episodes={n})",
        _T_MAZE + "model = load('{fit-memory}')", is_slow=True),

    "fit-planning": Feature(
        "Fit Gripper, without plans", "problems", (6, 60, 600), "fit {gripper_problems} --out run",
        "model = fit('{gripper_problems}')", is_slow=True),
    "fit-paths": Feature(
        "Fit VisitAll, without plans", "problems", (60,), "", "model = fit('{visitall_problems}')"),
    "solve": Feature(
        "Solve Gripper", "balls", (500, 5_000, 50_000), "solve {fit-planning} {gripper_problem}",
        "assert model.solve('{gripper_problem}')", _PLANNING_MODEL),
    "solve-paths": Feature(
        "Solve VisitAll", "goals", (100, 1_000, 10_000), "",
        "assert model.solve('{visitall_problem}')", "model = load('{fit-paths}')"),
    "evaluate-planning": Feature(
        "Solve a directory of Gripper", "problems", (6, 60, 600),
        "evaluate {fit-planning} {gripper_problems}"),
    "pddl-env": Feature(
        "Evaluate 20 episodes of `LogicPDDL-v0`", "problems", (6, 60, 600), "",
        "evaluate(model, gym.make('LogicPDDL-v0', problems='{gripper_problems}'), episodes=20)",
        _PLANNING_MODEL),

    "fit-log": Feature(
        "Fit a log", "rows", _ROWS, f"fit {{log}} {_FLAGS} --out run",
        f"model = fit('{{log}}', {_KEYS})", is_slow=True),
    "fit-icu": Feature(
        "Fit the real ICU log", "rows", (13_220,),
        "fit {data}/icu-decisions/decisions.csv --episode stay_id --time hour "
        "--action treatment --out run", is_slow=True),
    "fit-alternatives": Feature(
        "Fit choices among 4 offers", "decisions", _DECISIONS,
        "fit {offers} --episode trip --alternative offer --action chosen --out run",
        "model = fit('{offers}', episode='trip', alternative='offer', action='chosen')",
        is_slow=True),
    "fit-outcomes": Feature(
        "Fit a bandit's log, with outcomes", "rows", _DECISIONS,
        "fit {bandit} --episode game --action arm --outcomes payout --out run",
        "fit('{bandit}', episode='game', action='arm', outcomes=['payout'])", is_slow=True),
    "fit-continuous": Feature(
        "Fit continuous actions", "rows", _DECISIONS,
        "fit {amounts} --action dose --action-type continuous --out run",
        "fit('{amounts}', action='dose', action_type='continuous')", is_slow=True),
    "classifier": Feature(
        "Fit and apply `LogicRuleClassifier`", "rows", _DECISIONS, "",
        "LogicRuleClassifier().fit(X, y > y.median()).predict(X)", _XY, is_slow=True),
    "regressor": Feature(
        "Fit and apply `LogicRuleRegressor`", "rows", (5_000,), "",
        "LogicRuleRegressor().fit(X, y).predict(X)", _XY, is_slow=True),
    "predict": Feature(
        "Predict from CSV", "rows", _ROWS, "predict {fit-log} {log}",
        "model.predict_proba('{log}')", _LOG_MODEL),
    "predict-parquet": Feature(
        "Stream predictions from Parquet", "rows", _MANY_ROWS, "predict {fit-log} {parquet}",
        "sum(map(len, model.iter_predictions('{parquet}')))", _LOG_MODEL),
    "predict-excel": Feature(
        "Predict from Excel", "rows", (100, 1_000, 10_000), "",
        "model.predict_proba('{excel}')", _LOG_MODEL),
    "predict-alternatives": Feature(
        "Predict choices among 4 offers", "decisions", _DECISIONS, "",
        "model.predict_proba('{offers}')", "model = load('{fit-alternatives}')", is_slow=True),
    "assess": Feature("Evaluate on a log", "rows", _ROWS, "evaluate {fit-log} {log}"),
    "explain-log": Feature(
        "Explain a log's episode", "rows", _ROWS, "explain {fit-log} {log} --episode 7"),
    "report-log": Feature(
        "Report on a log", "rows", _ROWS, "report {fit-log} {log} --out r.html --first 3"),

    "reward": Feature(
        "Recover Objectworld's reward", "episodes", (32, 64, 640),
        "reward LogicObjectworld-v0 --gamma 0.9", "recover_reward(demos, env, gamma=0.9)",
        "env = gym.make('LogicObjectworld-v0', map_seed={seed}); "
        "demos = demonstrate(env, {n}, seed={seed})", is_slow=True),
    "reward-anchored": Feature(
        "Recover BlocksWorld's, with an anchor", "episodes", (100, 1_000, 10_000), "",
        "recover_reward(demos, env, anchor=0, gamma=0.9)",
        "env = make_blocks(4); demos = demonstrate(env, {n}, expert='soft', seed={seed})",
        is_slow=True),
    "reward-adversarial": Feature(
        "Recover the maze's, adversarially", "episodes", (50,), "",
        "recover_reward(demos, env, gamma=0.9)",
        "from logic_envs.maze.experts import demonstrate; env = gym.make('LogicMaze-v0'); "
        "demos = demonstrate(env, {n}, seed={seed})", is_slow=True),
    "reward-log": Feature(
        "Recover a log's reward", "rows", (200, 2_000, 20_000),
        f"reward {{narrow_log}} {_FLAGS} --gamma 0.9",
        f"recover_reward('{{narrow_log}}', {_KEYS}, gamma=0.9)", is_slow=True),

    "sepsis": Feature(
        "Sepsis table from MIMIC", "stays", _PATIENTS, "sepsis {mimic} --out run"),
    "fit-diagnoses": Feature(
        "Fit diagnoses", "patients", _PATIENTS, "diagnoses fit {visits} --out run",
        "model = fit_diagnoses('{visits}')", is_slow=True),
    "predict-diagnoses": Feature(
        "Predict diagnoses", "patients", _PATIENTS, "diagnoses predict {fit-diagnoses} {visits}"),
    "evaluate-diagnoses": Feature(
        "Evaluate diagnoses", "patients", _PATIENTS, "diagnoses evaluate {fit-diagnoses} {visits}"),
    "show-diagnoses": Feature("Show diagnoses' rules", command="diagnoses show {fit-diagnoses}"),
}
# fmt: on
