"""An adapter that gives any MiniGrid env a full observation and a relational vocabulary."""

from logic_envs.minigrid.observation import GridObservation

__all__ = ["GridObservation"]
