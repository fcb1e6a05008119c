"""The interface that Go-Explore uses to save, restore and deterministically step an environment."""

from typing import Protocol

import numpy as np


class Simulator(Protocol):
    """Direct access to one environment of a pool. The pool's next step continues from the state that it leaves."""

    def restore_initial_state(self) -> None:
        """Reset to the deterministic initial state."""

    def reset_with_noops(self) -> None:
        """Reset as the environment does between episodes, including the protocol's random no-ops."""

    def apply_action(self, action: int) -> tuple[float, bool]:
        """Take one step with `action`, without sticky actions or a time limit. Return (raw reward, terminated)."""

    def get_lives(self) -> int:
        """Return the number of remaining lives, which is 0 in an environment without lives."""

    def get_palette_screens(self) -> np.ndarray:
        """Return the step's last screens as palette indices, (screen_count, height, width), without copying them."""

    def get_grayscale_screen(self) -> np.ndarray:
        """Return the last screen as uint8 (height, width)."""

    def save_snapshot(self) -> bytes:
        """Serialise the current state."""

    def restore_snapshot(self, snapshot: bytes) -> None:
        """Restore a `snapshot` that `save_snapshot` returned."""

    def start_episode(self) -> np.ndarray:
        """Start an episode from the current state, and return its first observation.

        This resets the step counter, but not the RNG.
        """

    def compute_observation(self) -> np.ndarray:
        """Advance the frame stack and return the observation. Call it once after every action of the episode."""

    def render_frame(self) -> np.ndarray:
        """Return an RGB image, (height, width, 3)."""

    def get_position(self) -> tuple[int, int, int]:
        """Return the player's (room, x, y), which may be used only for logging."""
