"""Define the small envs, rules and datasets that several tests share."""

import re

import gymnasium as gym
import numpy as np

import logic_envs
from logic_envs.core.demonstrations import roll_out
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Node, Tree


def parse_atom(text):
    name, arguments = re.fullmatch(r"(\w+)(?:\((.*)\))?", text).groups()
    return Atom(
        name, tuple("XYZ".index(variable) for variable in (arguments or "").split(",") if variable)
    )


def make_rule(action, *literals):
    return Rule(
        parse_atom(action),
        (
            Literal(parse_atom(text.removeprefix("not ")), not text.startswith("not "))
            for text in literals
        ),
    )


BUILD = make_rule("move(X,Y)", "goal_on(X,Y)", "placed(Y)")
UNSTACK = make_rule("move(X,Y)", "table(Y)", "not placed(X)")
GN1 = Tree((Node(BUILD, 6.0), Node(UNSTACK, 3.0)), (("wait", 0.0), ("move", 0.5)), goal="solved")


def make_dataset(env_id="LogicBlocksWorld-v0", size=8, predicates="full", **options):
    env = gym.make(env_id, size=size)
    demos = logic_envs.demonstrate(env, **options)
    return prepare_inputs(env, demos, logic_envs.vocabulary(env, predicates)).decisions


def compute_success_rate(policy, env, episodes=100):
    recorded = roll_out(env, lambda obs: policy.predict(obs, deterministic=True)[0], episodes, 999)
    return np.mean([env.unwrapped.task.solved(episode.obs).any() for episode in recorded])


class Signals(gym.Env):
    """Samples a random observation each step. The action `answer(observation)` has reward 1.

    With `sudden_death`, any other action terminates the episode, so termination means failure.
    """

    def __init__(self, observation_space, answer, actions=2, sudden_death=False):
        self.observation_space, self.action_space = observation_space, gym.spaces.Discrete(actions)
        self.answer, self.sudden_death = answer, sudden_death

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.steps, self.observation = 0, self.observation_space.sample()
        return self.observation, {}

    def step(self, action):
        is_correct = self.answer is not None and action == self.answer(self.observation)
        self.steps, self.observation = self.steps + 1, self.observation_space.sample()
        terminated = bool(self.sudden_death and not is_correct)
        return self.observation, float(is_correct), terminated, self.steps >= 20, {}


def run_episodes(env, act, episodes, seed=0):
    recorded = []
    for index in range(episodes):
        history, actions, rewards = [env.reset(seed=seed + index)[0]], [], []
        terminated = truncated = False
        while not (terminated or truncated):
            actions.append(int(act(history[-1])))
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            history.append(observation)
            rewards.append(reward)
        if isinstance(history[0], dict):
            history = {
                key: np.array([observation[key] for observation in history]) for key in history[0]
            }
        observations = history if isinstance(history, dict) else np.array(history)
        recorded.append(
            logic_envs.Episode(observations, np.array(actions), np.array(rewards), terminated)
        )
    return recorded


def compute_mean_return(policy, env, episodes=20):
    recorded = run_episodes(
        env, lambda obs: policy.predict(obs, deterministic=True)[0], episodes, seed=500
    )
    return np.mean([episode.rews.sum() for episode in recorded])


def make_bits_env(**settings):
    space = gym.spaces.MultiBinary(3)
    return Signals(space, lambda bits: int(bits[0] and not bits[2]), **settings)


def make_bits_vocabulary(first_bit=0):
    vocabulary = logic_envs.Vocabulary("bits", actions=["rest", "act"])

    @vocabulary.predicate()
    def ready(facts):
        return facts.observations[:, first_bit] == 1

    @vocabulary.predicate()
    def blocked(facts):
        return facts.observations[:, 2] == 1

    return vocabulary
