"""A DataFrame whose columns are named by integers gives the same model as with string names."""

import numpy as np
import pandas as pd

import logic_reward


def test_integer_column_names_match_string_names(tmp_path):
    rows, level = np.arange(200), np.random.default_rng(0).normal(size=200)
    columns = [rows // 10, rows % 10, np.where(level > 0, "up", "down"), level, -level, rows // 20]
    frame = pd.DataFrame(dict(enumerate(columns)))
    options = {"episode": 0, "time": 1, "action": 2, "ignore": 4, "group": 5}
    logic_reward.fit(frame, **options).save(tmp_path)
    expected = logic_reward.fit(
        frame.rename(columns=str), **{key: str(name) for key, name in options.items()}
    )
    model = logic_reward.load(tmp_path)
    assert str(model) == str(expected)
    assert list(model.layout.inputs) == ["3"]
    assert np.mean(model.predict(frame) == frame[2]) > 0.95
