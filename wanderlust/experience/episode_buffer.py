"""Buffers steps until their episode ends, for the agents that learn from Monte Carlo returns."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from wanderlust.utils.devices import to_device


class EpisodeBuffer:
    def __init__(self, gammas: list[float]) -> None:
        """`gammas` has the discount factor of each of S reward streams."""
        self._gammas = np.array(gammas)
        # These arrays have a row for each pending step, whose episode has not ended.
        self._env_indices = np.zeros(0, np.int64)
        self._partial_returns = np.zeros((0, len(gammas)))
        self._discounts = np.zeros((0, len(gammas)))  # the discount of the next rollout's first reward
        self._columns: dict[str, Tensor] = {}

    def add_and_pop_completed(
        self, columns: dict[str, Tensor], rewards: np.ndarray, episode_starts: np.ndarray, dones: np.ndarray
    ) -> tuple[dict[str, Tensor], np.ndarray]:
        """Add a rollout with `columns` (T × N, ...), `rewards` (T, N, S), and `episode_starts` and `dones` (T, N).

        Remove all B steps whose episodes have ended, and return their columns (B, ...) and returns (B, S). Steps of an
        episode that was reset before it ended are discarded.
        """
        length, env_count = dones.shape
        new_returns = rewards.astype(float)
        for time_step in reversed(range(length - 1)):
            new_returns[time_step] += self._gammas * ~dones[time_step, :, None] * new_returns[time_step + 1]
        ends_in_rollout = np.logical_or.accumulate(dones[::-1])[::-1]
        new_discounts = (self._gammas ** np.arange(length, 0, -1)[:, None]).repeat(env_count, axis=0)

        # Concatenate the pending steps and the new steps.
        pending_env_indices = self._env_indices
        env_indices = np.concatenate([pending_env_indices, np.tile(np.arange(env_count), length)])
        pending_returns = self._partial_returns + self._discounts * new_returns[0, pending_env_indices]
        returns = np.concatenate([pending_returns, new_returns.reshape(dones.size, -1)])
        discounts = np.concatenate([self._discounts * self._gammas**length, new_discounts])
        is_complete = np.concatenate([ends_in_rollout[0, pending_env_indices], ends_in_rollout.ravel()])
        is_valid = np.concatenate([~episode_starts[0, pending_env_indices], np.ones(dones.size, bool)])
        completed_rows = np.flatnonzero(is_complete & is_valid)
        pending_rows = np.flatnonzero(~is_complete & is_valid)

        completed_columns = {}
        for name, column in columns.items():
            combined = torch.cat([self._columns.get(name, column[:0]).to(column.device), column])
            completed_columns[name] = combined[to_device(completed_rows, column.device)]
            self._columns[name] = combined[to_device(pending_rows, column.device)]
        self._env_indices = env_indices[pending_rows]
        self._partial_returns = returns[pending_rows]
        self._discounts = discounts[pending_rows]
        return completed_columns, returns[completed_rows]

    def state_dict(self) -> dict[str, Any]:
        return {
            "envs": self._env_indices,
            "returns": self._partial_returns,
            "discounts": self._discounts,
            "columns": self._columns,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._env_indices = np.asarray(state["envs"])
        self._partial_returns = np.asarray(state["returns"])
        self._discounts = np.asarray(state["discounts"])
        self._columns = dict(state["columns"])
