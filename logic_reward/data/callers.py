"""Inspect the SB3 or `imitation` code that is calling a policy or a reward net.

Neither library passes the env, the policy or the demonstrations to a network, and `VecNormalize`
changes observations without changing their space. The call stack is the only evidence of them.
SB3 is not imported, so that the rule policy can use this module.
"""

from __future__ import annotations

import sys
import traceback
from collections.abc import Iterator, Mapping
from types import FrameType
from typing import Any
from weakref import WeakSet

from logic_reward.data.wrappers import check_raw_observations, has_vec_normalize

_LIBRARIES = ("logic_reward.", "torch.", "stable_baselines3.", "sb3_contrib.", "imitation.")
_ALGORITHM_MODULE = "stable_baselines3.common.base_class"
_NETWORK_MODULE = "torch.nn.modules.module"
# The check runs at every step, and finding Gymnasium wrappers may query worker processes.
_checked_envs: WeakSet[Any] = WeakSet()


def check_calling_env() -> None:
    """Raise `ValueError` if the library code that calls a network has a normalising `VecEnv`."""
    for variables in _iterate_library_frames():
        owner = getattr(variables.get("self"), "__dict__", {})
        for venv in (variables.get("venv"), variables.get("env"), owner.get("venv")):
            if hasattr(type(venv), "env_is_wrapped"):
                if venv not in _checked_envs or has_vec_normalize(venv):
                    check_raw_observations(venv)
                    _checked_envs.add(venv)
                return


def find_calling_algorithm() -> tuple[Any, Any]:
    """Return the algorithm that is building a policy, and the `env` argument that it was given."""
    frames = [
        variables
        for variables in _iterate_library_frames()
        if _has_base_in(variables.get("self"), _ALGORITHM_MODULE)
    ]
    if not frames:
        return None, None
    algorithm = frames[0]["self"]
    return algorithm, next((frame["env"] for frame in frames if "env" in frame), algorithm.env)


def find_stepping_algorithm() -> Any:
    """Return the algorithm whose training env is being stepped, or None."""
    # The user's own wrappers may stand between the algorithm and the reward.
    owners = [frame.f_locals.get("self") for frame, _ in traceback.walk_stack(sys._getframe())]
    algorithm = next((owner for owner in owners if _has_base_in(owner, _ALGORITHM_MODULE)), None)
    # An evaluation callback steps another env.
    return algorithm if algorithm and any(owner is algorithm.env for owner in owners) else None


def find_stock_trainer_arguments() -> Mapping[str, Any] | None:
    """Return the arguments of `imitation`'s `AIRL` or `GAIL`, if its constructor is the caller."""
    from imitation.algorithms.adversarial.common import AdversarialTrainer

    code, frames = AdversarialTrainer.__init__.__code__, traceback.walk_stack(sys._getframe())
    return next((frame.f_locals for frame, _ in frames if frame.f_code is code), None)


def _iterate_library_frames() -> Iterator[Mapping[str, Any]]:
    """Yield each calling frame's locals, up to user code, which may pass raw observations.

    A user's subclass of an algorithm or of a network counts as library code.
    """
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        is_library = frame.f_globals.get("__name__", "").startswith(_LIBRARIES)
        variables = frame.f_locals
        if not (
            is_library or _has_base_in(variables.get("self"), _ALGORITHM_MODULE, _NETWORK_MODULE)
        ):
            return
        yield variables
        frame = frame.f_back


def _has_base_in(instance: object, *module_names: str) -> bool:
    return any(base.__module__ in module_names for base in type(instance).__mro__)
