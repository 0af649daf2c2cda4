"""The model that `fit` returns. Importing this package defines both subclasses of `Model`."""

from logic_reward.api.model.base import Model
from logic_reward.api.model.env import EnvModel
from logic_reward.api.model.loading import load
from logic_reward.api.model.table import TableModel

__all__ = ["EnvModel", "Model", "TableModel", "load"]
