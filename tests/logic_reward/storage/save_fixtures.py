"""Save a small file of every stored kind with the installed release, and its predictions.

    python -m tests.logic_reward.storage.save_fixtures [NAME...]

Run it once for each release, on the final code. With names, it replaces only those fixtures.
"""

import json
import shutil
import sys
import tempfile
import time
from functools import cache, partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import logic_envs
import logic_reward
from benchmarks.cohorts import generate_visits
from benchmarks.strips_domains import write_problems
from logic_reward import recover_reward
from logic_reward.data.example import example_log
from tests.logic_reward.examples import make_bits_env, make_bits_vocabulary, run_episodes
from tests.logic_reward.log_examples import KEYS
from tests.logic_reward.storage import readings

DIRECTORY = Path(__file__).with_name("release_0_4_0")
# Printed text may be reworded in a later release, unlike the predictions.
PRINTED_OUTPUTS = ("text", "about", "fit", "sizes", "wants", "pays", "settings")


def fit_env(demonstrations, env, **options):
    defaults = {"max_rules": 3, "strategies": 1, "memory": False, "time_limit": 4}
    return logic_reward.fit(
        demonstrations, env, timesteps=2048, progress_bar=False, **defaults | options
    )


@cache
def record_episodes(name, expert=None, count=40):
    env = readings.load_steps(name)[0]
    return logic_envs.demonstrate(env, count, expert=expert, seed=0), env


@cache
def fit_blocks_model():
    return fit_env(*record_episodes("blocks"))


def fit_mixture():
    env = gym.make("LogicBlocksWorld-v0", size=6)
    first, second = (logic_envs.demonstrate(env, 30, expert=x) for x in ("gn1", "unstack-all"))
    return fit_env(first + second, env, strategies=2)


@cache
def record_cart_pole():
    env = gym.make("CartPole-v1", max_episode_steps=100)
    return run_episodes(env, lambda x: x @ [0.1, 0.5, 10, 2] > 0, 8), env


def fit_custom_model():
    env = make_bits_env()
    return fit_env(run_episodes(env, env.answer, 10), env, predicates=make_bits_vocabulary())


def select_with_memory(x, y, _):
    """Take action 2 once x has been high, but only in every other step. Otherwise follow y."""
    actions, has_been_high, holds_since = [0], False, False
    for is_high, is_positive in zip(x > 0.95, y > 0, strict=True):
        has_been_high, holds_since = (
            has_been_high or is_high,
            is_high or (holds_since and is_positive),
        )
        actions.append(1 if holds_since else 2 * (has_been_high and actions[-1] != 2))
    return np.array(actions[1:])


def fit_signal_model(name, select_actions, **options):
    env = readings.make_signal_env(name)
    demonstrations = [
        logic_envs.Episode(states, select_actions(*states[:-1].T), np.zeros(20), False)
        for states in readings.make_observations(env, 40, 21)
    ]
    return fit_env(demonstrations, env, feature_names=["x", "y", "z"], **options)


def fit_table(table, **options):
    return logic_reward.fit(table, max_rules=3, boosting=False, **options)


def fit_generated_table(action, features, **options):
    keys = {"episode": "episode", "time": "step", "action": action}
    columns = [*keys.values(), *features]
    return fit_table(readings.make_table(600)[columns], **keys, **options)


def fit_category_model():
    log = example_log(60).assign(unit=np.resize(["north", "south", "east"], 720))
    return fit_table(
        log.assign(treatment=log["treatment"].mask(log["unit"] == "south", "none")), **KEYS
    )


def fit_goal_model():
    predicates = {"stable": "mean_pressure > 70 and not temperature > 38.5"}
    return fit_table(example_log(60), **KEYS, predicates=predicates, goal="stable")


def fit_planning_model():
    with tempfile.TemporaryDirectory() as root:
        write_problems(Path(root, "training"), "visitall", [1, 2, 3])
        return logic_reward.fit(Path(root, "training"))


def recover_blocks_reward(**options):
    return recover_reward(*record_episodes("blocks", "soft", 100), anchor=0, gamma=0.9, **options)


def recover_machine_reward(**options):
    """A machine wears as it runs, and is more often fixed when it is worn."""
    rng, rows, wear = np.random.default_rng(0), [], 0
    for step in range(1000):
        is_fixed = rng.random() < (0.7 if wear > 2 else 0.1)
        rows.append((step // 50, step % 50, float(wear), "fix" if is_fixed else "run"))
        wear = 0 if is_fixed else min(4, wear + rng.integers(2))
    table = pd.DataFrame(rows, columns=["machine", "month", "wear", "action"])
    keys = {"episode": "machine", "time": "month", "action": "action"}
    return recover_reward(table, **keys, anchor="fix", gamma=0.9, trust_anchor=True, **options)


def recover_unanchored_reward():
    env = gym.make("LogicObjectworld-v0", size=12)
    return recover_reward(logic_envs.demonstrate(env, 32), env, gamma=0.9, max_rules=2)


@cache
def train_shaped_net():
    trainer = readings.make_shaped_trainer(DIRECTORY / "checkpoint-shaped")
    trainer.train(3200)
    return trainer.reward_test


def save_episodes(path):
    demonstrations, env = record_episodes("sorting")
    logic_envs.save_episodes(path, env, demonstrations)


def save_checkpoint(path):
    readings.make_trainer(path.with_name("episodes.json"), path).train(readings.STEPS_PER_ROUND)


# Each returns an object with a `save` method.
FITTERS = {
    "model": fit_blocks_model,
    "invented": lambda: fit_env(*record_episodes("sorting"), predicates="primitive"),
    "mixture": fit_mixture,
    "derived": lambda: fit_env(*record_cart_pole(), linear=False),
    "custom": fit_custom_model,
    "linear": partial(fit_signal_model, "linear", lambda x, y, z: (x - 2 * y > z) * 1),
    "comparison": partial(
        fit_signal_model, "comparison", lambda x, y, _: (x > y) * 1, linear=False
    ),
    "memory": partial(
        fit_signal_model,
        "memory",
        select_with_memory,
        memory=True,
        linear=False,
        pins=[
            "action_1, (y > 0 since x > 0.95)",
            "action_2, once(x > 0.95)",
            "action_0, previous action = action_2",
        ],
    ),
    "control": partial(
        fit_signal_model,
        "control",
        lambda x, y, z: np.c_[x - y, np.where(x + z > 0, y, -z)].clip(-1, 1),
    ),
    "multi-discrete": partial(
        fit_signal_model,
        "multi-discrete",
        lambda x, y, _: np.c_[x > 0, 2 * (y > 0.5)],
        linear=False,
    ),
    "multi-binary": partial(
        fit_signal_model,
        "multi-binary",
        lambda x, y, _: np.int8(np.c_[x > 0, y > 0.5]),
        linear=False,
    ),
    "planning": fit_planning_model,
    "log-model": lambda: fit_table(example_log(60), **KEYS),
    "log-categories": fit_category_model,
    "log-goal": fit_goal_model,
    "log-continuous": partial(fit_generated_table, "amount", "xy", action_type="continuous"),
    "log-ordered": partial(fit_generated_table, "level", "xy", action_type="ordered"),
    "log-outcomes": partial(fit_generated_table, "after_win", ["x", "won"], outcomes=["won"]),
    "log-mixture": partial(fit_generated_table, "by_episode", "xy", strategies=2, history=False),
    "log-wide": partial(
        fit_generated_table,
        "mode",
        [f"{mode}_cost" for mode in readings.MODES],
        alternatives=readings.MODES,
    ),
    "log-long": lambda: fit_table(
        readings.make_long_table(300), episode="index", alternative="offer", action="chosen"
    ),
    "reward-net": lambda: logic_reward.LogicRewardNet.from_env(*record_episodes("sorting")[::-1]),
    "reward-net-linear": lambda: fit_env(*record_cart_pole()).reward_net(record_cart_pole()[1]),
    "reward-rules": partial(recover_blocks_reward, max_rules=2),
    "reward-simulated": partial(recover_blocks_reward, max_rules=1, predicates="primitive"),
    "reward-network": partial(recover_blocks_reward, rules=False),
    "reward-log": recover_machine_reward,
    "reward-table": partial(recover_machine_reward, rules=False),
    "reward-unanchored": recover_unanchored_reward,
    "diagnoses": lambda: logic_reward.fit_diagnoses(generate_visits(100), max_rules=2),
}
WRITERS = {
    "episodes.json": save_episodes,
    "checkpoint": save_checkpoint,
    "checkpoint-shaped": lambda _: train_shaped_net(),
    "reward-shaped": lambda path: train_shaped_net().save(path),
    **{name: lambda path, fit=fit: fit().save(path) for name, fit in FITTERS.items()},
}


def save_fixtures(names):
    DIRECTORY.mkdir(exist_ok=True)
    expected_path = DIRECTORY / "expected.json"
    expected = json.loads(expected_path.read_bytes()) if expected_path.exists() else {}
    for name in names:
        start, path = time.process_time(), DIRECTORY / name
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        WRITERS[name](path)
        outputs = readings.READERS[name](path)
        expected[name] = {x: outputs[x] for x in outputs if x.split()[0] not in PRINTED_OUTPUTS}
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
        expected_path.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
        print(f"{name}: {time.process_time() - start:.1f} s", flush=True)


if __name__ == "__main__":
    save_fixtures(sys.argv[1:] or WRITERS)
