"""SparseMaze and NoisyMaze: mazes with one distant reward, observed as a top-down image of the current room."""

import zlib
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.envs.batch import SKIP_RESET
from wanderlust.envs.buffers import StepBuffers
from wanderlust.envs.mazes.dynamics import MazeDynamics
from wanderlust.envs.mazes.levels import Level

ACTION_NAMES = ["east", "south", "west", "north", "switch"]
SWITCH_CHANNEL = 4  # the action that resamples the noisy TV's image, if the agent is in the TV's room
MAX_STEPS = 100
ROOM_SIZE = 8  # the height and width of a room, in cells
_CELL_PIXELS = 4  # the height and width of a cell, in pixels
_FRAME_SIZE = ROOM_SIZE * _CELL_PIXELS
_GOAL_INTENSITY = 200
_AGENT_INTENSITY = 255


def _split_into_room_images(cell_values: np.ndarray) -> np.ndarray:
    """Upsample `cell_values`, (height, width), to one image per room, (room_count, 32, 32), in row-major room order."""
    pixels = cell_values.repeat(_CELL_PIXELS, axis=0).repeat(_CELL_PIXELS, axis=1)
    tiles = pixels.reshape(-1, _FRAME_SIZE, pixels.shape[1] // _FRAME_SIZE, _FRAME_SIZE).swapaxes(1, 2)
    return tiles.reshape(-1, _FRAME_SIZE, _FRAME_SIZE)


class SparseMazeBatch:
    """A vectorised `EnvBatch` with a copy of `level` per row of `buffers`. Episodes last at most `max_steps` steps."""

    observation_space = gym.spaces.Box(0, 255, (1, _FRAME_SIZE, _FRAME_SIZE), np.uint8)
    action_space: gym.spaces.Discrete[np.int64] = gym.spaces.Discrete(len(ACTION_NAMES))

    def __init__(self, level: Level, max_steps: int | None, buffers: StepBuffers) -> None:
        env_count = len(buffers.actions)
        self.dynamics = MazeDynamics([level] * env_count)
        self._buffers = buffers
        self._all_rows = np.arange(env_count)
        self._max_steps = max_steps or MAX_STEPS
        self._room_column_count = level.shape[1] // ROOM_SIZE

        intensities = np.zeros(level.shape, np.uint8)
        tv_mask = np.zeros(level.shape, bool)
        for cell in level.walls:  # pseudo-random wall intensities make the rooms visually distinct, as in Atari games
            intensities[cell] = 32 + zlib.crc32(str(cell).encode()) % 128
            tv_mask[cell] = cell in level.tv_cells
        intensities[level.goal] = _GOAL_INTENSITY
        self._backgrounds = _split_into_room_images(intensities)
        self._tv_masks = _split_into_room_images(tv_mask)
        self._room_has_tv = self._tv_masks.any(axis=(1, 2))
        # A TV image is a function of the environment's seed and switch count, so these are the entire random state.
        self._seeds = np.random.default_rng().integers(2**63, size=env_count)
        self._switch_counts = np.zeros(env_count, np.int64)
        self._tv_images = np.zeros((env_count, _FRAME_SIZE, _FRAME_SIZE), np.uint8)

    def reset_with_seeds(self, seeds: Sequence[int | None]) -> None:
        rows = np.flatnonzero([seed != SKIP_RESET for seed in seeds])
        for row, seed in enumerate(seeds):
            if seed not in (None, SKIP_RESET):
                self._seeds[row] = seed
                self._switch_counts[row] = 0
        self.dynamics.reset_agents(rows)
        self._sample_tv_images(rows)
        self._write_outcomes(np.zeros(len(seeds), bool), np.zeros(len(seeds), bool))
        self._buffers.observations[:, 0] = self.render_observations(self._all_rows)

    def step(self) -> None:
        buffers = self._buffers
        dynamics = self.dynamics
        move_mask = buffers.actions != SWITCH_CHANNEL
        terminated = dynamics.step(np.where(move_mask, buffers.actions, dynamics.headings), move_mask)
        truncated = ~terminated & (dynamics.step_counts >= self._max_steps)
        self.switch_channels(~move_mask)
        self._write_outcomes(terminated, truncated)
        if len(done_rows := np.flatnonzero(terminated | truncated)):
            buffers.final_observations[done_rows, 0] = self.render_observations(done_rows)
            dynamics.reset_agents(done_rows)
        buffers.observations[:, 0] = self.render_observations(self._all_rows)

    def render(self) -> list[Any]:
        upscaled_frames = self.render_observations(self._all_rows).repeat(8, axis=1).repeat(8, axis=2)
        return list(upscaled_frames[..., None].repeat(3, axis=3))

    def save_env_states(self) -> list[Any]:
        return np.stack(self._get_state_arrays(), axis=1).tolist()

    def load_env_states(self, states: Sequence[Any]) -> None:
        for array, values in zip(self._get_state_arrays(), np.array(states).T, strict=True):
            array[:] = values
        self._sample_tv_images(self._all_rows)

    def close(self) -> None:
        """Do nothing, because the batch holds no resources."""

    def get_rooms(self) -> np.ndarray:
        """Return the row-major index of each agent's room, (env_count,)."""
        room_rows, room_columns = (self.dynamics.positions // ROOM_SIZE).T
        return room_rows * self._room_column_count + room_columns

    def switch_channels(self, mask: np.ndarray) -> None:
        """Resample the TV image of each environment in `mask`, bool (env_count,), whose agent is in the TV's room."""
        rows = np.flatnonzero(mask & self._room_has_tv[self.get_rooms()])
        self._switch_counts[rows] += 1
        self._sample_tv_images(rows)

    def render_observations(self, rows: np.ndarray) -> np.ndarray:
        """Return the frames of the environments at the indices `rows`, as uint8 (len(rows), 32, 32)."""
        rooms = self.get_rooms()[rows]
        frames = np.where(self._tv_masks[rooms], self._tv_images[rows], self._backgrounds[rooms])
        y, x = (self.dynamics.positions[rows] % ROOM_SIZE).T
        cell_view = frames.reshape(-1, ROOM_SIZE, _CELL_PIXELS, ROOM_SIZE, _CELL_PIXELS)
        cell_view[np.arange(len(rows)), y, :, x] = _AGENT_INTENSITY
        return frames

    def _get_state_arrays(self) -> list[np.ndarray]:
        """Return writable views of the state, each of shape (env_count,), in checkpoint order."""
        dynamics = self.dynamics
        return [*dynamics.positions.T, dynamics.headings, dynamics.step_counts, self._seeds, self._switch_counts]

    def _sample_tv_images(self, rows: np.ndarray) -> None:
        for row in rows:
            rng = np.random.default_rng([self._seeds[row], self._switch_counts[row]])
            self._tv_images[row] = rng.integers(256, size=(_FRAME_SIZE, _FRAME_SIZE), dtype=np.uint8)

    def _write_outcomes(self, terminated: np.ndarray, truncated: np.ndarray) -> None:
        outcomes = self._buffers.outcomes
        outcomes["score"] = terminated
        outcomes["reward"] = terminated
        outcomes["terminated"] = terminated
        outcomes["truncated"] = truncated
        outcomes["game_over"] = terminated | truncated
        outcomes["room"] = self.get_rooms()
        outcomes["y"], outcomes["x"] = (self.dynamics.positions % ROOM_SIZE).T
