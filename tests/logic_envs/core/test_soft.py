import gymnasium as gym
import numpy as np
import pytest
from scipy.special import logsumexp

from logic_envs import demonstrate
from logic_envs.core.soft import DerivedExpert, SolvedExpert, soft_expert
from logic_envs.core.state_space import TooManyStatesError, list_states
from logic_envs.core.task import get_task


def compute_bellman_residual(env, expert, state, gamma, slip):
    """Return the maximum soft Bellman residual in `state`, computed by stepping the env."""
    task, log_policy = get_task(env), expert.log_policy(state[None])[0]

    def compute_value(observation):
        return -expert.log_policy(observation[None])[0, 0] / (1 - gamma)

    residuals = []
    for action in np.flatnonzero(np.isfinite(log_policy)):
        env.reset(options=task.to_options(state))
        next_state, _, terminated, _, _ = env.step(action)
        next_value = slip * compute_value(state) + (1 - slip) * (
            0 if terminated else compute_value(next_state)
        )
        q = expert.reward(state[None], np.array([action]))[0] + gamma * next_value
        residuals.append(q - compute_value(state) - log_policy[action])
    return np.abs(residuals).max()


@pytest.mark.parametrize(("size", "expert_class"), [(4, SolvedExpert), (13, DerivedExpert)])
def test_expert_is_soft_optimal_for_its_reward(env_id, size, expert_class):
    expert = soft_expert(gym.make(env_id, size=size, slip=0.2), gamma=0.8)
    deterministic_env = gym.make(env_id, size=size)
    state = deterministic_env.reset(seed=0)[0]
    assert isinstance(expert, expert_class)
    assert logsumexp(expert.log_policy(state[None])) == pytest.approx(0, abs=1e-9)
    assert expert.reward(state[None], np.array([0])) == pytest.approx(0, abs=1e-9)
    assert compute_bellman_residual(deterministic_env, expert, state, gamma=0.8, slip=0.2) < 1e-7


def test_custom_reward_gives_analytic_policy():
    # Either swap ends the episode, so e^V = e^(V/2) + 2e^r, which r = 0 solves with e^V = 4.
    env = gym.make("LogicSorting-v0", size=2)
    options = {"expert": "soft", "reward": lambda facts: 0 * facts.legal, "gamma": 0.5}
    actions = np.array([episode.acts[0] for episode in demonstrate(env, 2000, **options)])
    assert np.bincount(actions) / 2000 == pytest.approx([0.5, 0.25, 0.25], abs=0.03)


def test_all_arrangements_are_listed():
    env = gym.make("LogicBlocksWorld-v0", size=3)
    start = env.reset(options={"start": [0, 0, 0], "goal": [0, 1, 2]})[0]
    # 3 blocks have 13 arrangements, and all are reachable without passing through the goal.
    space = list_states(get_task(env), start[None], max_values=10_000)
    assert (len(space.states), space.solved.sum()) == (13, 1)
    with pytest.raises(TooManyStatesError, match="too many states to list at size 3"):
        list_states(get_task(env), start[None], max_values=100)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expert": "soft", "gamma": 1}, "gamma must be in"),
        ({"expert": "soft", "reward": lambda facts: facts["placed"]}, "a number per state and"),
        ({"expert": "soft", "reward": lambda facts: facts.legal * np.nan}, "not finite"),
        ({"gamma": 0.5}, "only apply to expert='soft'"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        demonstrate(gym.make("LogicBlocksWorld-v0", size=3), 2, **options)
