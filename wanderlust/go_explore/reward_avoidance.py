"""Reward avoidance: exploration that minimises how often one reward value is collected.

A reward can have a cost that the score does not show, as when a door gives points and consumes a key. The trajectory
with the highest score may then be impossible to continue.
"""

import collections
from collections.abc import Iterable
from typing import Any

_TIMEOUT_STEPS = 300_000  # steps without progress, after which the schedule selects the next reward value


class AvoidedRewardSchedule:
    """Selects `avoided_reward`, the reward value that exploration currently avoids.

    It cycles in ascending order through positive reward values of the best trajectory, and then returns to 0 (avoid
    nothing). A value must occur at least twice, since a cost matters only if the resource has competing uses. The
    resource is assumed to give a smaller reward when it is collected, so the smallest value is never avoided.
    """

    def __init__(self) -> None:
        self.avoided_reward = 0.0
        self._progress = 0.0
        self._last_progress_step: int | None = None  # None until the schedule has started

    def check_progress_timeout(self, step: int, progress: float) -> bool:
        """Return whether `select_next_reward` should be called at `step`: the schedule has not started, or `progress`
        has not changed for `_TIMEOUT_STEPS`."""
        if self._last_progress_step is None:
            return True
        if progress != self._progress:
            self._progress = progress
            self._last_progress_step = step
        return step - self._last_progress_step >= _TIMEOUT_STEPS

    def select_next_reward(self, step: int, rewards: Iterable[float]) -> None:
        """Advance `avoided_reward` at `step`, given the per-step `rewards` of the best trajectory."""
        counts = collections.Counter(reward for reward in rewards if reward > 0)
        candidates = [reward for reward in sorted(counts)[1:] if reward > self.avoided_reward and counts[reward] > 1]
        self.avoided_reward = min(candidates, default=0.0)
        self._last_progress_step = step

    def state_dict(self) -> dict[str, Any]:
        return {"shunned": self.avoided_reward, "progress": self._progress, "since": self._last_progress_step}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.avoided_reward = state["shunned"]
        self._progress = state["progress"]
        self._last_progress_step = state["since"]
