"""Vectorised maze dynamics. The environments that use them define the observations, actions and rewards."""

from collections.abc import Sequence

import numpy as np

from wanderlust.envs.mazes.levels import HEADING_OFFSETS, Level

FLOOR, WALL, GOAL = range(3)
CELL_ENCODINGS = np.array([(1, 0, 0), (2, 5, 0), (8, 1, 0)], np.float32)  # MiniGrid's encoding of each cell type
_OFFSETS = np.array(HEADING_OFFSETS)


class MazeDynamics:
    """Simulates one agent in each of `levels`, which must have the same shape and are padded with walls.

    `view_size` is the height and width of an agent's egocentric view, in cells.
    """

    def __init__(self, levels: Sequence[Level], view_size: int = 1) -> None:
        env_count = len(levels)
        height, width = levels[0].shape
        padding = max(view_size - 1, 1)
        self._padding = padding
        self._grids = np.full((env_count, height + 2 * padding, width + 2 * padding), WALL, np.uint8)
        self._strides = np.array([self._grids.shape[2], 1])
        # The flat index in `_grids` of each level's cell (0, 0).
        self._origins = np.arange(env_count) * self._grids[0].size + padding * self._strides.sum()
        # For each heading, the flat offsets from the agent to the cells of its view: (4, view_size²).
        radius = view_size // 2
        forward, right = (axis.ravel() for axis in np.mgrid[view_size - 1 : -1 : -1, -radius : radius + 1])
        forward_strides = _OFFSETS @ self._strides
        self._view_offsets = forward_strides[:, None] * forward + np.roll(forward_strides, -1)[:, None] * right

        self.levels = list(levels)
        self.positions = np.zeros((env_count, 2), np.int64)  # (y, x)
        self.headings = np.zeros(env_count, np.int64)
        self.step_counts = np.zeros(env_count, np.int64)
        self._start_positions = self.positions.copy()
        self._start_headings = self.headings.copy()
        for row, level in enumerate(levels):
            self.set_level(row, level)

    def set_level(self, row: int, level: Level) -> None:
        """Load `level` into the environment at `row`, and reset its agent."""
        grid = self._grids[row, self._padding : -self._padding, self._padding : -self._padding]
        grid[:] = FLOOR
        for cell in level.walls:
            grid[cell] = WALL
        grid[level.goal] = GOAL
        self.levels[row] = level
        self._start_positions[row] = level.start
        self._start_headings[row] = level.heading
        self.reset_agents(row)

    def reset_agents(self, rows: np.ndarray | slice | int) -> None:
        """Restore the start position and heading of the agents at `rows`, and zero their step counts."""
        self.positions[rows] = self._start_positions[rows]
        self.headings[rows] = self._start_headings[rows]
        self.step_counts[rows] = 0

    def step(self, headings: np.ndarray, move_mask: np.ndarray) -> np.ndarray:
        """Set the agents' `headings`, and move those in `move_mask` forward by one cell unless a wall blocks them.

        Return whether each agent is at its goal. All three arrays have shape (env_count,).
        """
        self.headings = headings
        offsets = _OFFSETS[headings]
        is_free = self._grids.take(self._to_flat_indices(self.positions + offsets)) != WALL
        self.positions += offsets * (move_mask & is_free)[:, None]
        self.step_counts += 1
        return self._grids.take(self._to_flat_indices(self.positions)) == GOAL

    def get_views(self) -> np.ndarray:
        """Return the cell types in each agent's view, (env_count, view_size²), in row-major order.

        The first row is the farthest from the agent, which is at the centre of the last row.
        """
        return self._grids.take(self._to_flat_indices(self.positions)[:, None] + self._view_offsets[self.headings])

    def _to_flat_indices(self, positions: np.ndarray) -> np.ndarray:
        return self._origins + positions @ self._strides
