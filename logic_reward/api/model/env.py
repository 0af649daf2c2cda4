"""A model of demonstrations in an env. Each method imports what it needs, so loading is fast."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from logic_reward.api.model.base import EpisodeSelection, Model, PolicyKind, reject_log_options
from logic_reward.rules.predicates.temporal import check_memoryless

if TYPE_CHECKING:
    from logic_reward.data.envs import AnyEnv
    from logic_reward.data.logs import FormatOptions
    from logic_reward.explain.episode import Explanation
    from logic_reward.explain.report.page import Report
    from logic_reward.nets.reward_net import LogicRewardNet
    from logic_reward.reward.reward_net import PQRRewardNet


class EnvModel(Model):
    """The model of demonstrations in an env. It reads observations, and gives policies."""

    _source = "an env"

    def policy(self, env: AnyEnv, kind: PolicyKind = "ppo", *, strategy: int = 0) -> Any:
        from logic_reward.api.policies import make_policy

        return make_policy(self, env, kind, strategy)

    def reward_net(self, env: AnyEnv, *, strategy: int = 0) -> LogicRewardNet:
        from logic_reward.api.policies import make_reward_net

        return make_reward_net(self, env, strategy)

    def strategy_probabilities(
        self, demonstrations: Any, **file_options: Unpack[FormatOptions]
    ) -> np.ndarray:
        from logic_reward.api.episodes import compute_episode_probabilities

        reject_log_options(file_options)
        return compute_episode_probabilities(self, demonstrations)

    def strategy_of(self, demonstrations: Any, **file_options: Unpack[FormatOptions]) -> np.ndarray:
        return self.strategy_probabilities(demonstrations, **file_options).argmax(axis=1)

    def explain(
        self, episode: Any, episode_id: object = None, **file_options: Unpack[FormatOptions]
    ) -> Explanation:
        from logic_reward.api.episodes import read_model_decisions
        from logic_reward.explain.episode import explain

        reject_log_options({"episode_id": episode_id, **file_options})
        return explain(self.strategies, read_model_decisions(self, episode))

    def ground_facts(self, observations: Any, *, strategy: int = 0) -> str:
        from logic_reward.api.episodes import read_model_facts
        from logic_reward.explain.program import ground_facts

        return ground_facts(self.tree(strategy), read_model_facts(self, observations))

    def recover_reward(
        self, demonstrations: Any, *, gamma: float, anchor: Any = None, **options: Any
    ) -> PQRRewardNet:
        from logic_reward.api.reward import recover_for_env_model

        check_memoryless(self.vocabulary, "recover_reward")
        return recover_for_env_model(self, demonstrations, anchor=anchor, gamma=gamma, **options)

    def _build_report(
        self, data: Any, selection: EpisodeSelection, options: FormatOptions
    ) -> Report:
        from logic_reward.api.report import build_env_report

        reject_log_options(options)
        return build_env_report(self, data, selection)
