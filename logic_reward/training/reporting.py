"""The logger and the callbacks of a training run."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from imitation.util.logger import HierarchicalLogger
from stable_baselines3.common import logger as sb3_logger
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.utils import get_latest_run_id

from logic_reward.storage.archive import AnyPath

RoundCallback = Callable[[int], object]
Callbacks = RoundCallback | BaseCallback | Sequence[RoundCallback | BaseCallback] | None

_RUN_NAME = "LogicAIRL"


def make_logger(
    algorithm: BaseAlgorithm, custom: sb3_logger.Logger | None, tensorboard_dir: AnyPath | None
) -> HierarchicalLogger:
    """Return a logger with only the requested outputs. `imitation`'s creates a directory."""
    if custom is None and algorithm._custom_logger:
        custom = algorithm.logger
    outputs: list[sb3_logger.KVWriter] = []
    if custom is None and algorithm.verbose:
        outputs.append(sb3_logger.HumanOutputFormat(sys.stdout))
    if root := algorithm.tensorboard_log:
        run_directory = Path(root) / f"{_RUN_NAME}_{get_latest_run_id(root, _RUN_NAME) + 1}"
        outputs.append(sb3_logger.TensorBoardOutputFormat(str(run_directory)))
    if tensorboard_dir is not None:
        outputs.append(sb3_logger.TensorBoardOutputFormat(str(tensorboard_dir)))
    base = custom or sb3_logger.Logger(None, [])
    logger = base if isinstance(base, HierarchicalLogger) else HierarchicalLogger(base, ())
    logger.default_logger.output_formats += outputs
    return logger


class StepCallbacks(CallbackList):
    """A list of SB3 callbacks that records whether one of them stopped training."""

    stopped = False

    def _on_step(self) -> bool:
        self.stopped = not super()._on_step()
        return not self.stopped


def split_callbacks(callbacks: Callbacks) -> tuple[StepCallbacks, list[RoundCallback]]:
    """Return the SB3 callbacks, which run at every step, and the functions, which run per round."""
    items = callbacks if isinstance(callbacks, Sequence) else [callbacks] if callbacks else []
    step_callbacks = [item for item in items if isinstance(item, BaseCallback)]
    functions = [item for item in items if not isinstance(item, BaseCallback)]
    if invalid := [item for item in functions if not callable(item)]:
        raise TypeError(f"callback must be a function or an SB3 BaseCallback, got {invalid[0]!r}.")
    return StepCallbacks(step_callbacks), functions
