"""Learn a tree of logic rules, and a policy that follows it, from demonstrations."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logic_envs import Vocabulary
    from logic_reward.api.diagnoses import DiagnosisModel, fit_diagnoses, load_diagnoses
    from logic_reward.api.estimators import LogicRuleClassifier, LogicRuleRegressor
    from logic_reward.api.evaluation import evaluate
    from logic_reward.api.fit import fit
    from logic_reward.api.fit_env import fit_env
    from logic_reward.api.fit_log import fit_log
    from logic_reward.api.fit_problems import fit_problems
    from logic_reward.api.model import EnvModel, Model, TableModel, load
    from logic_reward.api.model.planning import PlanningModel
    from logic_reward.api.reward import recover_reward
    from logic_reward.data.tables.layout import LogWarning
    from logic_reward.data.trajectories.binning import BinnedActions
    from logic_reward.data.trajectories.preparation import check_vocabulary
    from logic_reward.data.trajectories.reader import as_trajectories
    from logic_reward.data.vec_env import LogicVecEnv
    from logic_reward.explain.reward_grid import plot_reward_grid
    from logic_reward.metrics.epic import compute_epic_distance
    from logic_reward.nets.centring import CenteredRewardNet
    from logic_reward.nets.policy import LogicPolicy
    from logic_reward.nets.reward_net import LogicRewardNet
    from logic_reward.nets.shaped import LogicShapedRewardNet
    from logic_reward.reward.anchor import NotIdentifiedError
    from logic_reward.reward.reward_net import PQRRewardNet
    from logic_reward.search.config import RuleSettings
    from logic_reward.training.airl import LogicAIRL

__all__ = [
    "BinnedActions",
    "CenteredRewardNet",
    "DiagnosisModel",
    "EnvModel",
    "LogWarning",
    "LogicAIRL",
    "LogicPolicy",
    "LogicRewardNet",
    "LogicRuleClassifier",
    "LogicRuleRegressor",
    "LogicShapedRewardNet",
    "LogicVecEnv",
    "Model",
    "NotIdentifiedError",
    "PQRRewardNet",
    "PlanningModel",
    "RuleSettings",
    "TableModel",
    "Vocabulary",
    "as_trajectories",
    "check_vocabulary",
    "compute_epic_distance",
    "evaluate",
    "fit",
    "fit_diagnoses",
    "fit_env",
    "fit_log",
    "fit_problems",
    "load",
    "load_diagnoses",
    "plot_reward_grid",
    "recover_reward",
]

# Each name loads on first use, since importing torch is slow and `load` does not need it.
_MODULES = {
    "BinnedActions": "logic_reward.data.trajectories.binning",
    "CenteredRewardNet": "logic_reward.nets.centring",
    "DiagnosisModel": "logic_reward.api.diagnoses",
    "EnvModel": "logic_reward.api.model",
    "LogWarning": "logic_reward.data.tables.layout",
    "LogicAIRL": "logic_reward.training.airl",
    "LogicPolicy": "logic_reward.nets.policy",
    "LogicRewardNet": "logic_reward.nets.reward_net",
    "LogicRuleClassifier": "logic_reward.api.estimators",
    "LogicRuleRegressor": "logic_reward.api.estimators",
    "LogicShapedRewardNet": "logic_reward.nets.shaped",
    "LogicVecEnv": "logic_reward.data.vec_env",
    "Model": "logic_reward.api.model",
    "NotIdentifiedError": "logic_reward.reward.anchor",
    "PQRRewardNet": "logic_reward.reward.reward_net",
    "PlanningModel": "logic_reward.api.model.planning",
    "RuleSettings": "logic_reward.search.config",
    "TableModel": "logic_reward.api.model",
    "Vocabulary": "logic_envs",
    "as_trajectories": "logic_reward.data.trajectories.reader",
    "check_vocabulary": "logic_reward.data.trajectories.preparation",
    "compute_epic_distance": "logic_reward.metrics.epic",
    "evaluate": "logic_reward.api.evaluation",
    "fit": "logic_reward.api.fit",
    "fit_diagnoses": "logic_reward.api.diagnoses",
    "fit_env": "logic_reward.api.fit_env",
    "fit_log": "logic_reward.api.fit_log",
    "fit_problems": "logic_reward.api.fit_problems",
    "load": "logic_reward.api.model",
    "load_diagnoses": "logic_reward.api.diagnoses",
    "plot_reward_grid": "logic_reward.explain.reward_grid",
    "recover_reward": "logic_reward.api.reward",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
