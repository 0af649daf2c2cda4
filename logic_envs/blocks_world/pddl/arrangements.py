"""Partial block arrangements, as specified by a list of PDDL facts."""

from dataclasses import dataclass

import numpy as np

from logic_envs.blocks_world.dynamics import TABLE

UNSPECIFIED = -1


@dataclass(frozen=True, eq=False)
class Arrangement:
    """A consistent, possibly partial, description of m blocks."""

    supports: np.ndarray
    """`[m]`: the support of each of blocks 1..m, or `UNSPECIFIED`."""
    clear: list[int]
    """The blocks that must be clear."""

    def is_satisfied_by(self, supports: np.ndarray) -> np.ndarray:
        """Return whether each full arrangement in `supports`, `[..., m]`, matches this one."""
        matches = (supports == self.supports) | (self.supports == UNSPECIFIED)
        return (matches & ~np.isin(supports, self.clear)).all(axis=-1)

    def complete_supports(self, current: np.ndarray) -> np.ndarray:
        """Return the matching full arrangement, `[m]`, that is the fewest moves from `current`.

        A block with an unspecified support keeps it, unless that support is reserved or a block
        below must move. It then goes on the table, where it obstructs no other block.
        """
        supports = np.where(self.supports == UNSPECIFIED, TABLE, self.supports)
        reserved = {*self.clear, *self.supports.tolist()} - {TABLE}
        above = {support: block for block, support in enumerate(current.tolist(), start=1)}
        for base in np.flatnonzero(current == TABLE) + 1:
            block, support = int(base), TABLE
            while block:
                required = self.supports[block - 1]
                if required != support and (required != UNSPECIFIED or support in reserved):
                    break
                supports[block - 1] = support
                block, support = above.get(block, 0), block
        return supports
