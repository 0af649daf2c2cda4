import numpy as np
import pandas as pd
import pytest

import logic_reward


def test_rule_for_rare_action_is_found_among_many_actions():
    rng, rows = np.random.default_rng(0), np.arange(4000)
    frequencies = 1 / np.arange(3, 63)
    actions = rng.choice(60, 4000, p=frequencies / frequencies.sum())
    is_alarm = rng.random(4000) < 0.008
    actions[is_alarm] = 59
    table = pd.DataFrame({"episode": rows // 10, "step": rows % 10, "alarm": is_alarm})
    table["action"] = [f"a{action}" for action in actions]
    model = logic_reward.fit(table, episode="episode", time="step", action="action", history=False)
    assert list(map(str, model.rules.rules)) == ["a59, alarm"]
    expected = table.action[~is_alarm].value_counts(normalize=True)
    actual = model.predict_proba(table)[~is_alarm].mean()
    assert actual[expected.index].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.004)
