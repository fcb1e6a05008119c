"""The environment `Maze`: the partially observable maze of PAIRED (Dennis et al., arXiv 2012.02096)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.envs.batch import SKIP_RESET
from wanderlust.envs.buffers import NO_ROOM, StepBuffers
from wanderlust.envs.mazes.dynamics import CELL_ENCODINGS, MazeDynamics
from wanderlust.envs.mazes.levels import Level, sample_level
from wanderlust.envs.mazes.rendering import render_level

ACTION_NAMES = ["left", "right", "forward", *["wait"] * 4]
FORWARD = 2
MAX_STEPS = 250
_HEADING_DELTAS = np.array([-1, 1, 0, 0, 0, 0, 0])  # for each action
_SCALED_ENCODINGS = CELL_ENCODINGS / 10
_ONE_HOT_HEADINGS = np.eye(4, dtype=np.float32)


@dataclass(frozen=True)
class PartialMazeConfig:
    size: int = 13  # the height and width of a random level, in cells
    walls: int = 25  # the number of walls sampled for a random level, with replacement
    view: int = 5  # the height and width of the agent's view, in cells
    level: Level | None = None  # a fixed level for every episode
    horizon: int = 0  # the time limit in the reward formula, if that exceeds `max_steps`

    @property
    def observation_space(self) -> gym.spaces.Box:
        """The view's cell encodings divided by 10, in row-major order, followed by the one-hot heading."""
        return gym.spaces.Box(0, 1, (3 * self.view**2 + 4,), np.float32)


class PartialMazeBatch:
    """A vectorised `EnvBatch` with one maze per row of `buffers`, whose episodes last at most `max_steps` steps.

    Each episode samples a new level, unless `config.level` or `set_levels` fixes the levels.
    """

    action_space: gym.spaces.Discrete[np.int64] = gym.spaces.Discrete(len(ACTION_NAMES))

    def __init__(self, config: PartialMazeConfig, max_steps: int | None, buffers: StepBuffers) -> None:
        env_count = len(buffers.actions)
        self._config = config
        self._buffers = buffers
        self._max_steps = max_steps or MAX_STEPS
        # A level is a function of the environment's seed and episode count, so these are the entire random state.
        self._seeds = np.random.default_rng().integers(2**63, size=env_count)
        self._episode_counts = np.zeros(env_count, np.int64)
        self._has_fixed_levels = config.level is not None
        self._dynamics = MazeDynamics([config.level or self._sample_level(0)] * env_count, config.view)
        buffers.outcomes["room"] = NO_ROOM

    def reset_with_seeds(self, seeds: Sequence[int | None]) -> None:
        for row, seed in enumerate(seeds):
            if seed not in (None, SKIP_RESET):
                self._seeds[row] = seed
                self._episode_counts[row] = 0
        self._start_episodes(np.flatnonzero([seed != SKIP_RESET for seed in seeds]))

    def set_levels(self, levels: Sequence[Level]) -> None:
        """Restart each environment on its entry of `levels`, which it then uses for every episode."""
        self._has_fixed_levels = True
        for row, level in enumerate(levels):
            self._dynamics.set_level(row, level)
        self._write_observations()

    def step(self) -> None:
        buffers = self._buffers
        dynamics = self._dynamics
        headings = (dynamics.headings + _HEADING_DELTAS[buffers.actions]) % 4
        terminated = dynamics.step(headings, buffers.actions == FORWARD)
        done = terminated | (dynamics.step_counts >= self._max_steps)
        rewards = terminated * (1 - 0.9 * dynamics.step_counts / max(self._config.horizon, self._max_steps))
        outcomes = buffers.outcomes
        outcomes["score"] = rewards
        outcomes["reward"] = rewards
        outcomes["terminated"] = terminated
        outcomes["truncated"] = done & ~terminated
        outcomes["game_over"] = done
        self._write_observations()
        if len(done_rows := np.flatnonzero(done)):
            buffers.final_observations[done_rows] = buffers.observations[done_rows]
            self._start_episodes(done_rows)

    def render(self) -> list[Any]:
        dynamics = self._dynamics
        states = zip(dynamics.levels, dynamics.positions.tolist(), dynamics.headings.tolist(), strict=True)
        return [render_level(level, (y, x), heading, self._config.view) for level, (y, x), heading in states]

    def save_env_states(self) -> list[Any]:
        state_rows = np.stack(self._get_state_arrays(), axis=1).tolist()
        return [
            [str(level), self._has_fixed_levels, state_row]
            for level, state_row in zip(self._dynamics.levels, state_rows, strict=True)
        ]

    def load_env_states(self, states: Sequence[Any]) -> None:
        level_texts, fixed_level_flags, state_rows = zip(*states, strict=True)
        self.set_levels([Level.from_text(text) for text in level_texts])
        self._has_fixed_levels = fixed_level_flags[0]
        for array, values in zip(self._get_state_arrays(), np.array(state_rows).T, strict=True):
            array[:] = values

    def close(self) -> None:
        """Do nothing, because the batch holds no resources."""

    def _get_state_arrays(self) -> list[np.ndarray]:
        """Return writable views of the integer state, each of shape (env_count,), in checkpoint order."""
        dynamics = self._dynamics
        return [*dynamics.positions.T, dynamics.headings, dynamics.step_counts, self._seeds, self._episode_counts]

    def _start_episodes(self, rows: np.ndarray) -> None:
        if self._has_fixed_levels:
            self._dynamics.reset_agents(rows)
        else:
            self._episode_counts[rows] += 1
            for row in rows.tolist():
                self._dynamics.set_level(row, self._sample_level(row))
        self._write_observations()

    def _sample_level(self, row: int) -> Level:
        rng = np.random.default_rng([self._seeds[row], self._episode_counts[row]])
        return sample_level(self._config.size, self._config.walls, rng)

    def _write_observations(self) -> None:
        observations = self._buffers.observations
        observations[:, :-4] = _SCALED_ENCODINGS.take(self._dynamics.get_views(), axis=0).reshape(len(observations), -1)
        observations[:, -4:] = _ONE_HOT_HEADINGS[self._dynamics.headings]
