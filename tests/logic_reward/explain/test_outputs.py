import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from logic_reward.api.model import Model, load
from logic_reward.data.signature import compute_signature
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.rules.distributions import Bernoulli, Categorical, Gaussian
from tests.logic_reward.linear_rules import make_empty_tree, make_numeric_vocabulary

RULES = """
a, x - y > 0, per (x + y)  weight 2
a, per y                   weight -1
b, x - y <= 0              weight 3
intercepts: a 0.5, b -1
"""
# The scores of (a, b) are (7.5, -1) and then (-1.5, 2).
OBSERVATIONS = np.array([[3, 1], [1, 2], [0, 0]], np.float32)


def make_model(action_space, distribution, outputs=("a", "b")):
    vocabulary, _ = make_numeric_vocabulary(["x", "y"], outputs)
    env = gym.Env()
    env.observation_space, env.action_space = spaces.Box(-9, 9, (2,)), action_space
    tree = make_empty_tree(outputs, distribution)
    return Model(vocabulary, ((1.0, tree),), compute_signature(env, vocabulary)).with_rules(RULES)


def make_box_model():
    return make_model(spaces.Box(-4, 4, (2,)), Gaussian((-4, -4), (4, 4), (1, 1)))


def make_episode(actions):
    return [Trajectory(OBSERVATIONS, np.array(actions), False)]


def test_box_step_adds_up_to_clipped_value(tmp_path):
    make_box_model().save(tmp_path)
    explanation = load(tmp_path).explain(make_episode([[4, -0.5], [-1, 2]]))
    assert str(explanation.steps[0]).splitlines() == [
        "step 0: a = 4, b = -0.5",
        "  a: the rules give 4, clipped from 7.5",
        "        +0.5  intercept",
        "          +8  a, x - y > 0, per (x + y)",
        "          -1  a, per y",
        "  b: the rules give -1",
        "          -1  intercept",
    ]
    assert [output.score for output in explanation.steps[1].outputs] == [-1.5, 2]
    assert len(explanation.subtree) == 3


def test_discrete_components_are_compared_with_first_choice():
    bits = make_model(spaces.MultiBinary(2), Bernoulli(2)).explain(make_episode([[1, 1], [0, 1]]))
    assert [(item.taken, item.predicted) for item in bits.steps[0].outputs] == [(1, 1), (1, 0)]
    model = make_model(spaces.MultiDiscrete([2, 2]), Categorical((2, 2)), "abcd")
    step = model.explain(make_episode([[1, 0], [1, 0]])).steps[0]
    assert step.action_text == "b, c"
    rows = [(item.name, item.taken, item.predicted) for item in step.outputs]
    assert rows == [("a", 0, 1), ("b", 1, 0), ("c", 1, 1)]


@pytest.mark.parametrize(
    ("model", "actions", "expected"),
    [
        (make_box_model(), [[4, -1], [-1.5, 2]], "explain 100% of the variance"),
        (make_model(spaces.MultiBinary(2), Bernoulli(2)), [[1, 1], [0, 1]], "taken 75% of the"),
    ],
)
def test_report_describes_outputs(model, actions, expected, tmp_path):
    model.report(tmp_path / "report.html", make_episode(actions))
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert expected in page
    assert 'Add 2 to <bdi class="action">a</bdi> per unit of <bdi class="name">x + y</bdi>' in page
    assert '<span class="amount">+8</span>' in page
    assert "#calibration" not in page


def test_renamed_feature_changes_only_names(tmp_path):
    model, episode = make_box_model(), make_episode([[4, -0.5], [-1, 2]])
    model.renamed({"y": "cart-pos"}).save(tmp_path)
    renamed = load(tmp_path)
    assert [str(rule) for rule in renamed.rules.rules] == [
        'a, x - "cart-pos" > 0, per (x + "cart-pos")',
        "a, per cart-pos",
        'b, x - "cart-pos" <= 0',
    ]
    assert renamed.with_rules(str(renamed)).rules == renamed.rules
    assert [item.score for item in renamed.explain(episode).steps[0].outputs] == [7.5, -1]
    with pytest.raises(ValueError, match="already defined"):
        model.renamed({"y": "x"})
