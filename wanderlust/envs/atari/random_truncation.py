"""Desynchronises parallel environments whose episodes would all have the same length."""

import numpy as np


class RandomTruncation:
    """Truncates an environment's second episode at a random step, if its first episode had a fixed length.

    Parallel environments start together, and remain synchronised unless their episode lengths differ. In most games,
    life loss varies the lengths. The length counts as fixed if the first episode reached the time limit, or terminated
    in a game without lives. The truncation step is uniform in [1, that length]. Later episodes are unaffected.
    """

    def __init__(self) -> None:
        self._episode_count = 0
        self._has_lives = False
        self._truncation_step = 0  # 0 disables the truncation

    def start_episode(self, life_count: int) -> None:
        """Count an episode that starts with `life_count` lives."""
        self._episode_count += 1
        self._has_lives = life_count > 0

    def record_step(self, step_count: int, game_over: bool, at_time_limit: bool, rng: np.random.Generator) -> bool:
        """Return whether to truncate the episode after `step_count` steps. Call it after every step.

        `game_over` and `at_time_limit` indicate how the first episode ends, and `rng` samples the truncation step.
        """
        if self._episode_count == 1 and (not self._has_lives if game_over else at_time_limit):
            self._truncation_step = int(rng.integers(1, step_count + 1))
        return self._episode_count == 2 and step_count == self._truncation_step

    def state_dict(self) -> dict[str, int]:
        return {"games": self._episode_count, "has_lives": self._has_lives, "cut": self._truncation_step}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._episode_count = state["games"]
        self._has_lives = bool(state["has_lives"])
        self._truncation_step = state["cut"]
