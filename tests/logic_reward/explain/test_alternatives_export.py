"""The Python export of a choice among alternatives gives the model's probabilities."""

import runpy

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from logic_reward import fit

MODES = ["bus", "car", "rail"]
RULES = """
choose(X), per price(X) weight -0.2
choose(X), lowest price(X) weight 0.7
choose(X), {identity}(X) = car, income > 5 weight 1.1
choose(X), previous choice(X) weight 0.9
choose(X), per times chosen(X) weight 0.3
choose(X), {identity}(X) = bus, per mean chosen price weight 0.15
choose(X), highest mean rating when chosen(X) weight 0.4
"""


@pytest.mark.parametrize("is_long", [True, False])
def test_export_matches_probabilities(is_long, tmp_path):
    rng, count = np.random.default_rng(0), 120
    wide = pd.DataFrame({"person": np.arange(count) // 6, "trip": np.arange(count) % 6})
    wide["income"], wide["rating"] = rng.integers(10, size=(2, count))
    wide["taken"] = rng.choice(MODES, count)
    for mode in MODES:
        wide[f"price_{mode}"] = rng.integers(1, 9, count)
        wide[f"av_{mode}"] = ((rng.random(count) < 0.8) | (wide["taken"] == mode)).astype(int)
    table, options = wide, {"alternatives": MODES}
    if is_long:
        table = pd.wide_to_long(wide, ["price", "av"], ["person", "trip"], "mode", "_", r"\w+")
        table, options = table.reset_index(), {"alternative": "mode"}
        table["taken"] = table["taken"] == table["mode"]
    keys = {"episode": "person", "time": "trip", "action": "taken", "outcomes": "rating"}
    model = fit(table, **keys, **options, available="av", max_rules=1, boosting=False)
    model = model.with_rules(RULES.format(identity="mode" if is_long else "alternative"))
    model.export(tmp_path / "policy.py")
    module = runpy.run_path(str(tmp_path / "policy.py"))
    decisions = [
        rows.to_dict("records") if is_long else rows.to_dict("records")[0]
        for _, rows in table.groupby(["person", "trip"])
    ]
    calls = [(item, decisions[index - index % 6 : index]) for index, item in enumerate(decisions)]
    scores = np.array([module["compute_scores"](*call) for call in calls])
    uniform = np.isfinite(scores) / np.isfinite(scores).sum(axis=1, keepdims=True)
    actual = (1 - model.rules.noise) * softmax(scores, axis=1) + model.rules.noise * uniform
    expected = model.predict_proba(table).to_numpy().reshape(count, -1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)
    selected = [module["select_action"](*call) for call in calls]
    assert selected == [MODES[index] for index in scores.argmax(axis=1)]
