import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_reward.rules.evaluate import score_actions
from tests.logic_reward.examples import BUILD, GN1, UNSTACK, make_bits_env, run_episodes


@pytest.fixture
def steps(blocks_model):
    """Block 2 is on 1 and belongs on 3, which is in place. Block 1 belongs on 2."""
    env = gym.make("LogicBlocksWorld-v0", size=3)
    seen = [env.reset(options={"start": [0, 1, 0], "goal": [2, 3, 0]})[0]]
    actions = [2 * 4 + 0, 2 * 4 + 3]
    seen += [env.step(action)[0] for action in actions]
    episode = logic_envs.Episode(np.array(seen), np.array(actions), np.zeros(2), False)
    return replace(blocks_model, strategies=((1.0, GN1),)).explain(episode).steps


def test_step_lists_fired_rules_and_runner_up(steps):
    detour, build = steps
    assert (detour.chosen.fired, detour.chosen.energy) == ((UNSTACK,), -3.5)
    assert (build.chosen.fired, build.chosen.energy) == ((BUILD,), -6.5)
    assert str(detour).splitlines() == [
        "step 0: move(2,0), energy -3.5",
        "    -0.5  intercept",
        "      -3  move(X,Y), table(Y), not placed(X)",
        "  move(2,3) is better by 3, so the rules do not explain this step",
        "        +3  move(X,Y), table(Y), not placed(X)   (move(2,3) fails table(Y))",
        "        -6  move(X,Y), goal_on(X,Y), placed(Y)   (move(2,0) fails goal_on(X,Y))",
    ]


def test_why_not_accepts_any_action(steps):
    assert steps[1].why_not("move(1, 2)").splitlines() == [
        "move(1,2) lost by 6",
        "      +6  move(X,Y), goal_on(X,Y), placed(Y)   (move(1,2) fails placed(Y))",
    ]
    assert steps[1].why_not(0).startswith("wait lost by 6.5\n    +0.5  intercept\n")
    assert steps[0].why_not("move(1,2)") == "move(1,2) is illegal"
    with pytest.raises(ValueError, match="no action 'jump'"):
        steps[0].why_not("jump")


@pytest.mark.parametrize("hinge", [True, False])
def test_contributions_sum_to_energy(blocks_model, hinge):
    tree = replace(blocks_model.rules, hinge=hinge)
    model = replace(blocks_model, strategies=((1.0, tree),))
    for episode in logic_envs.demonstrate(gym.make("LogicBlocksWorld-v0", size=12), 3, noise=0.3):
        explanation = model.explain(episode)
        scores = score_actions(tree, model.vocabulary.facts(episode.obs[:-1]))
        assert [step.chosen.action for step in explanation.steps] == episode.acts.tolist()
        for step, row in zip(explanation.steps, scores, strict=True):
            for appraisal in (step.chosen, step.rival):
                assert appraisal.energy == math.fsum(
                    term.energy for term in appraisal.contributions
                )
                assert appraisal.energy == pytest.approx(-row[appraisal.action], abs=1e-12)
        assert str(explanation).startswith(f"{tree}\n\nstep 0: ")


def test_explain_requires_one_episode_of_same_env(blocks_model, blocks_demos):
    with pytest.raises(ValueError, match="one episode, not 2"):
        blocks_model.explain(blocks_demos[:2])
    with pytest.raises(ValueError, match="Episode 0"):
        blocks_model.explain(run_episodes(make_bits_env(), lambda _: 1, 1)[0])
