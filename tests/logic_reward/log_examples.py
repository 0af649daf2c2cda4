"""Build small logs for the tests."""

import numpy as np
import pandas as pd

from logic_reward.data.logs import read_log

KEYS = {"episode": "stay", "time": "hour", "action": "treatment"}


def read_example_columns(**columns):
    count = len(next(iter(columns.values())))
    defaults = {"stay": 0, "hour": range(count), "treatment": "none"}
    return read_log(pd.DataFrame({**defaults, **columns}), **KEYS)


def make_ward_log(stays=120, seed=0, noise=0.1):
    """Return a log whose action is fluids if pressure < 66 and lactate > 2.2, with action noise."""
    rng, rows = np.random.default_rng(seed), stays * 10
    frame = pd.DataFrame(
        {
            "stay": [f"s{index // 10:03}" for index in range(rows)],
            "hour": np.arange(rows) % 10,
            "pressure": rng.normal(68, 10, rows).round(1),
            "lactate": rng.normal(2.5, 0.8, rows).round(2),
            "unit": rng.choice(["north", "south"], rows),
        }
    )
    frame["lactate"] = frame["lactate"].mask(rng.random(rows) < 0.2)
    intended = np.where((frame["pressure"] < 66) & (frame["lactate"] > 2.2), "fluids", "none")
    random_actions = rng.choice(["fluids", "none"], rows)
    return frame.assign(treatment=np.where(rng.random(rows) < noise, random_actions, intended))
