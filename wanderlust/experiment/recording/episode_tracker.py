"""Tracks training episodes across rollouts, for episodes.csv, restarts.csv, rooms.csv and visits.csv."""

import collections
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np

from wanderlust.envs.buffers import NO_ROOM
from wanderlust.experiment.episode_accumulator import EpisodeAccumulator
from wanderlust.experiment.recording.info_columns import InfoColumns
from wanderlust.storage.log_writer import LogRow
from wanderlust.utils.run_format import SCORE_WINDOW


class EpisodeTracker:
    """Converts the rollouts of `env_count` environments into log rows, a mean score and visit counts.

    Set `has_positions` for environments that report x and y but no room. Their visits are counted in room 0.
    """

    def __init__(self, env_count: int, has_positions: bool = False) -> None:
        self._has_positions = has_positions
        self._info_columns = InfoColumns({})
        self._accumulator = EpisodeAccumulator(env_count)
        self._discovered_rooms: set[int] = set()
        self._visit_counts: collections.Counter[tuple[int, int, int]] = collections.Counter()  # by (room, x, y)
        self._recent_scores: collections.deque[float] = collections.deque(maxlen=SCORE_WINDOW)

    @property
    def score(self) -> float | None:
        """The mean score of the last `SCORE_WINDOW` episodes, or None if no episode has ended."""
        return statistics.fmean(self._recent_scores) if self._recent_scores else None

    @property
    def window_is_full(self) -> bool:
        return len(self._recent_scores) == SCORE_WINDOW

    @property
    def room_count(self) -> int | None:
        return len(self._discovered_rooms) or None

    def get_summary(self, step: int, seconds: float) -> dict[str, Any]:
        """Return the progress fields of meta.json after `step` steps and `seconds` of training."""
        return {"step": step, "seconds": round(seconds, 2), "score": self.score, "rooms": self.room_count}

    def process_rollout(
        self,
        outcomes: np.ndarray,
        intrinsic_rewards: np.ndarray,
        start_step: int,
        seconds: float,
        final_infos: Sequence[Sequence[LogRow]] = (),
    ) -> dict[str, list[LogRow]]:
        """Return the rows, by log name, of the episodes that ended and the rooms that were discovered in a rollout.

        `outcomes` and `intrinsic_rewards` have shape (T, N). `start_step` is the step count before the rollout, and
        `seconds` the training time after it. `final_infos[n]` has the numeric `info` values of each episode that
        environment n completed. An episode that started from a snapshot goes to `restarts`, and is excluded from
        `score`.
        """
        info_iterators = [iter(env_infos) for env_infos in final_infos]
        rows: dict[str, list[LogRow]] = {"episodes": [], "restarts": [], "rooms": []}
        for time_index, step_outcomes in enumerate(outcomes.copy()):
            step = start_step + (time_index + 1) * len(step_outcomes)
            # A resumed run that has logged rooms continues to log them, as room 0 if the environment reports none.
            if step_outcomes["room"][0] != NO_ROOM or self._discovered_rooms:
                step_outcomes["room"] = step_outcomes["room"].clip(0)
                for room in step_outcomes["room"].tolist():
                    if room not in self._discovered_rooms:
                        self._discovered_rooms.add(room)
                        rows["rooms"].append({"step": step, "room": room})
            self._accumulator.add_step(step_outcomes, intrinsic_rewards=intrinsic_rewards[time_index])
            for env_index in np.flatnonzero(step_outcomes["game_over"]).tolist():
                totals = self._accumulator.pop_totals(env_index)
                row: dict[str, Any] = {
                    "step": step,
                    "seconds": seconds,
                    "env": env_index,
                    "score": totals.score,
                    "reward": totals.reward,
                    "intrinsic": totals.intrinsic_reward,
                    "length": totals.length,
                    "rooms": totals.room_count or None,
                    "truncated": int(step_outcomes["truncated"][env_index]),
                }
                if info_iterators:
                    row |= self._info_columns.rename_keys(next(info_iterators[env_index]))
                if step_outcomes["restored"][env_index]:
                    rows["restarts"].append(row)
                else:
                    rows["episodes"].append(row)
                    self._recent_scores.append(totals.score)
        if self._discovered_rooms or self._has_positions:
            coordinates = outcomes["room"].clip(0), outcomes["x"], outcomes["y"]
            self._visit_counts.update(zip(*(values.ravel().tolist() for values in coordinates), strict=True))
        return rows

    def get_visit_counts(self) -> np.ndarray:
        """Return an array (positions, 4) with the columns room, x, y and step count."""
        rows = [(*position, step_count) for position, step_count in sorted(self._visit_counts.items())]
        return np.array(rows, np.int64).reshape(-1, 4)

    def discard_partial_episodes(self) -> None:
        """Discard the totals of the episodes in progress. Call it whenever the environments are reset."""
        self._accumulator.reset()

    def state_dict(self) -> dict[str, Any]:
        return {
            **self._accumulator.state_dict(),
            "all_rooms": sorted(self._discovered_rooms),
            "visits": self.get_visit_counts(),
            "recent": list(self._recent_scores),
            "info_columns": list(self._info_columns.columns.items()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._accumulator.load_state_dict(state)
        self._discovered_rooms = set(state["all_rooms"])
        self._visit_counts = collections.Counter(
            {(room, x, y): step_count for room, x, y, step_count in state["visits"].tolist()}
        )
        self._recent_scores = collections.deque(state["recent"], SCORE_WINDOW)
        self._info_columns = InfoColumns(dict(state["info_columns"]))
