"""The level editor, which is the environment of PAIRED's adversary."""

import gymnasium as gym
import numpy as np

from wanderlust.envs.buffers import BufferStorage
from wanderlust.envs.mazes.dynamics import CELL_ENCODINGS, FLOOR, GOAL, WALL
from wanderlust.envs.mazes.levels import Level

_AGENT_TYPE = 10  # MiniGrid encodes the agent's cell as (10, 0, heading)


class LevelEditor:
    """Builds `env_count` levels of `size` × `size` cells in `edit_count` steps, with the step interface of `EnvPool`.

    An action is a row-major cell index. Step 0 sets the goal, step 1 the heading (action mod 4), and step 2 the start,
    which is sampled uniformly from the other cells if the action selects the goal. Each later step toggles a wall,
    except at the goal and the start.

    An observation concatenates the grid's encoding, the one-hot step index, and `noise_size` uniform samples, which
    are resampled at every step. `zero_noise` replaces the samples with zeros.
    """

    def __init__(self, env_count: int, size: int, edit_count: int, noise_size: int, zero_noise: bool = False) -> None:
        self.env_count = env_count
        self.groups = [slice(0, env_count)]
        self.observation_shape = (3 * size**2 + edit_count + noise_size,)
        observation_space = gym.spaces.Box(0, _AGENT_TYPE, self.observation_shape, np.float32)
        action_space = gym.spaces.Discrete(size**2)
        self.buffers = BufferStorage(env_count, observation_space, action_space, shared=False).create_views()
        self._size = size
        self._edit_count = edit_count
        self._noise_size = noise_size
        self._zero_noise = zero_noise
        self._rows = np.arange(env_count)

    def reset(self, seed: int) -> None:
        """Clear all levels, and seed the random generator with `seed`."""
        self._rng = np.random.default_rng(seed)
        self._step_index = 0
        self._grids = np.full((self.env_count, self._size**2), FLOOR)
        self._goals = np.zeros(self.env_count, np.int64)
        self._headings = np.zeros(self.env_count, np.int64)
        self._starts = np.zeros(self.env_count, np.int64)
        self._write_observations()

    def set_actions(self, rows: slice, actions: np.ndarray) -> None:
        """Write `actions` to `rows` of `buffers`."""
        self.buffers.actions[rows] = actions

    def start_step(self, group: int) -> None:
        """Apply one edit to every level. `group` is ignored, because there is only one."""
        cells = self.buffers.actions.copy()
        if self._step_index == 0:
            self._goals = cells
            self._grids[self._rows, cells] = GOAL
        elif self._step_index == 1:
            self._headings = cells % 4
        elif self._step_index == 2:
            other_cells = (cells + self._rng.integers(1, self._size**2, self.env_count)) % self._size**2
            self._starts = np.where(cells == self._goals, other_cells, cells)
        else:
            rows = np.flatnonzero((cells != self._goals) & (cells != self._starts))
            self._grids[rows, cells[rows]] = WALL + FLOOR - self._grids[rows, cells[rows]]
        self._step_index += 1
        self.buffers.outcomes["terminated"] = self._step_index == self._edit_count
        self._write_observations()
        self.buffers.final_observations[:] = self.buffers.observations

    def finish_step(self, group: int) -> None:
        """Do nothing, because `start_step` is synchronous."""

    def get_levels(self) -> list[Level]:
        """Return the levels in their current state."""
        fields = self._grids == WALL, self._starts, self._headings, self._goals
        return [
            Level.from_flat_indices(self._size, np.flatnonzero(wall_mask).tolist(), int(start), int(heading), int(goal))
            for wall_mask, start, heading, goal in zip(*fields, strict=True)
        ]

    def _write_observations(self) -> None:
        encodings = CELL_ENCODINGS[self._grids]
        if self._step_index > 2:
            encodings[self._rows, self._starts, 0] = _AGENT_TYPE
            encodings[self._rows, self._starts, 2] = self._headings
        one_hot_step = np.arange(self._edit_count) == self._step_index
        one_hot_steps = np.broadcast_to(one_hot_step, (self.env_count, self._edit_count))
        noise = self._rng.random((self.env_count, self._noise_size)) * (not self._zero_noise)
        self.buffers.observations[:] = np.hstack([encodings.reshape(self.env_count, -1), one_hot_steps, noise])
