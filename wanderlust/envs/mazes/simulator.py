"""The `Simulator` implementation for SparseMaze and NoisyMaze."""

import numpy as np

from wanderlust.envs.mazes.sparse_maze import ROOM_SIZE, SWITCH_CHANNEL, SparseMazeBatch


class MazeSimulator:
    """A `Simulator` for the environment at `row` of `batch`.

    A snapshot contains only the agent's position. It omits the noisy TV, which does not affect the dynamics.
    """

    def __init__(self, batch: SparseMazeBatch, row: int) -> None:
        self._batch = batch
        self._dynamics = batch.dynamics
        self._row = row
        self._row_indices = np.array([row])

    def restore_initial_state(self) -> None:
        self._dynamics.reset_agents(self._row)

    def reset_with_noops(self) -> None:
        self.restore_initial_state()  # the mazes have no no-op starts

    def apply_action(self, action: int) -> tuple[float, bool]:
        dynamics = self._dynamics
        row_mask = np.arange(len(dynamics.levels)) == self._row
        move_mask = row_mask & (action != SWITCH_CHANNEL)
        terminated = bool(dynamics.step(np.where(move_mask, action, dynamics.headings), move_mask)[self._row])
        dynamics.step_counts -= 1  # simulator steps do not count towards any environment's time limit
        self._batch.switch_channels(row_mask & ~move_mask)
        return float(terminated), terminated

    def get_lives(self) -> int:
        return 0

    def get_palette_screens(self) -> np.ndarray:
        return self._batch.render_observations(self._row_indices)

    def get_grayscale_screen(self) -> np.ndarray:
        return np.asarray(self.get_palette_screens()[0])

    def save_snapshot(self) -> bytes:
        return self._dynamics.positions[self._row].astype("<i8").tobytes()

    def restore_snapshot(self, snapshot: bytes) -> None:
        self._dynamics.positions[self._row] = np.frombuffer(snapshot, "<i8")

    def start_episode(self) -> np.ndarray:
        self._dynamics.step_counts[self._row] = 0
        return self.get_palette_screens()

    def compute_observation(self) -> np.ndarray:
        return self.get_palette_screens()

    def render_frame(self) -> np.ndarray:
        return np.asarray(self._batch.render()[self._row])

    def get_position(self) -> tuple[int, int, int]:
        y, x = (self._dynamics.positions[self._row] % ROOM_SIZE).tolist()
        return int(self._batch.get_rooms()[self._row]), x, y
