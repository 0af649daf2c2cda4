"""Gymnasium 1.0's NumPy 2 fixes, backported to Gymnasium 0.29, which `imitation` pins.

Without them, Acrobot, continuous LunarLander and CarRacing raise on their first step. The fixes
are applied as each module is imported, so no file changes and Box2D loads only on use.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

# Module name to (source text, replacement). Line numbers are preserved for tracebacks.
_REPLACEMENTS = {
    # NumPy 2 removed this alias.
    "gymnasium.envs.classic_control.acrobot": ("np.float_)", "np.float64)"),
    # NumPy 2 no longer promotes float32 scalars to float64, and Box2D rejects them.
    "gymnasium.envs.box2d.lunar_lander": (
        "np.clip(action, -1, +1).astype(np.float32)",
        "np.clip(action, -1, +1).astype(np.float64)",
    ),
    "gymnasium.envs.box2d.car_racing": (
        "self.car.steer(-action[0])",
        "action = np.asarray(action, np.float64); self.car.steer(-action[0])",
    ),
}


def install_backports() -> None:
    """Apply the fixes to later imports. A repeated call has no effect."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


class _BackportLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Bypasses the bytecode cache, which belongs to the unmodified file.
        source = (self.get_source(fullname) or "").replace(*_REPLACEMENTS[fullname])
        return compile(source, self.path, "exec", dont_inherit=True)


class _BackportFinder:
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname not in _REPLACEMENTS:
            return None
        spec = PathFinder.find_spec(fullname, path)
        if spec is not None and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _BackportLoader(fullname, spec.loader.path)
        return spec


_FINDER = _BackportFinder()
