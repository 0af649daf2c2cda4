"""Decision-tree policies: behaviour cloning, and VIPER (Bastani, Pu and Solar-Lezama, 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from imitation.data.types import TrajectoryWithRew
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.agents import Agent, run_episodes

# A seed's training rollouts start after its demonstrations, and before its evaluation episodes.
_FIRST_EPISODE = 10_000
# This bounds the cost of fitting one tree to the aggregated states.
_MAX_SAMPLE_COUNT = 50_000
_FINALIST_COUNT, _FINAL_EPISODE_COUNT = 4, 30


@dataclass(frozen=True)
class TreePolicy:
    """A classification tree for discrete actions, or a regression tree for a Box."""

    tree: DecisionTreeClassifier | DecisionTreeRegressor

    def predict(self, observations: np.ndarray) -> np.ndarray:
        """Return the actions for a batch of observations."""
        # Input validation would take most of the time of a rollout.
        actions = self.tree.predict(np.asarray(observations, np.float32), check_input=False)
        if isinstance(self.tree, DecisionTreeClassifier):
            return actions
        return actions.reshape(len(observations), -1).astype(np.float32)

    @property
    def parameter_count(self) -> int:
        """One number per threshold, and one per leaf and action dimension."""
        leaf_count = int(self.tree.get_n_leaves())
        return leaf_count - 1 + leaf_count * self.tree.n_outputs_


def fit_cloned_tree(
    trajectories: Sequence[TrajectoryWithRew], leaf_count: int, seed: int
) -> TreePolicy:
    """Fit a tree of at most `leaf_count` leaves to the demonstrations, with no query or rollout."""
    actions = np.concatenate([trajectory.acts for trajectory in trajectories])
    return _fit_tree(_stack_states(trajectories), actions, None, leaf_count, seed)


def fit_viper(
    agent: Agent,
    trajectories: Sequence[TrajectoryWithRew],
    leaf_count: int,
    seed: int,
    *,
    rounds: int = 20,
    episodes_per_round: int = 10,
) -> TreePolicy:
    """Run DAgger from the demonstrations, and return the tree with the highest return.

    Each round resamples the aggregated states in proportion to the range of the agent's Q-values
    or logits, which is VIPER's loss, or uniformly if it has none. The cloned tree is a candidate
    too. Unlike the rule learner, this method reads the env's reward, to select among its trees.
    """
    rng, states = np.random.default_rng(seed), _stack_states(trajectories)
    actions, weights = _query_agent(agent, states)
    policies, returns = [fit_cloned_tree(trajectories, leaf_count, seed)], []
    envs = [agent.make_env() for _ in range(max(episodes_per_round, _FINAL_EPISODE_COUNT))]
    for index in range(rounds + 1):
        first_episode = _FIRST_EPISODE + index * episodes_per_round
        episodes = run_episodes(
            envs[:episodes_per_round], policies[-1].predict, seed, first_episode
        )
        returns.append(_sum_rewards(episodes))
        if index == rounds:
            break
        new_states = _stack_states(episodes)
        states, actions, weights = map(
            np.concatenate,
            zip(
                (states, actions, weights),
                (new_states, *_query_agent(agent, new_states)),
                strict=True,
            ),
        )
        counts = rng.multinomial(min(len(states), _MAX_SAMPLE_COUNT), weights / weights.sum())
        rows = np.flatnonzero(counts)
        policies.append(_fit_tree(states[rows], actions[rows], counts[rows], leaf_count, seed))
    # The best of many noisy means is biased, so the finalists run again on common episodes.
    finalists = [policies[index] for index in np.argsort(returns)[::-1][:_FINALIST_COUNT]]
    first_episode += episodes_per_round
    return max(
        finalists,
        key=lambda policy: _sum_rewards(run_episodes(envs, policy.predict, seed, first_episode)),
    )


def _fit_tree(
    states: np.ndarray,
    actions: np.ndarray,
    sample_weight: np.ndarray | None,
    leaf_count: int,
    seed: int,
) -> TreePolicy:
    is_continuous = actions.dtype.kind == "f"
    tree_class = DecisionTreeRegressor if is_continuous else DecisionTreeClassifier
    tree = tree_class(max_leaf_nodes=leaf_count, random_state=seed)
    return TreePolicy(tree.fit(states, actions, sample_weight))


def _query_agent(agent: Agent, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the agent's actions, and the cost of the worst action in each state."""
    if agent.score_actions is None:
        return agent.predict(states), np.ones(len(states))
    scores = agent.score_actions(states)
    return scores.argmax(axis=1), np.ptp(scores, axis=1).astype(float)


def _stack_states(trajectories: Sequence[TrajectoryWithRew]) -> np.ndarray:
    return np.concatenate([np.asarray(trajectory.obs)[:-1] for trajectory in trajectories])


def _sum_rewards(trajectories: Sequence[TrajectoryWithRew]) -> float:
    return float(sum(trajectory.rews.sum() for trajectory in trajectories))
