"""Go-Explore's archive: the best state of each cell that exploration has reached."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from wanderlust.go_explore.cell_selection import compute_partition_probabilities, compute_partition_progress
from wanderlust.go_explore.cells import PlayerPosition
from wanderlust.go_explore.exploration import ArchiveState
from wanderlust.go_explore.snapshot_store import SnapshotStore

# After this many consecutive deaths from a state, it is assumed to be unrecoverable, and any safe state replaces it.
_MAX_CONSECUTIVE_DEATHS = 6
_ROW_BYTES = 500  # the memory of a cell's table row and dictionary entries, without its record
_EVICTION_DIVISOR = 10  # each eviction pass removes a tenth of the cells, since it recomputes all probabilities


class Cell(NamedTuple):
    """A class of similar states. The last four fields are those of `ArchiveState`.

    The cells with one `avoided_reward` form a partition of the archive.
    """

    scene: int
    screen_x: int = 0
    screen_y: int = 0
    tile: int = 0
    positive_return: float = 0
    pause_count: int = 0
    avoided_reward: float = 0
    avoided_reward_count: int = 0


ArchiveEntry = tuple[Cell, ArchiveState]

_CHECKPOINT_KEYS = {  # the checkpoint key of each table column. The first columns are the fields of `Cell`.
    "scene": "scene",
    "screen_x": "across",
    "screen_y": "down",
    "tile": "square",
    "positive_return": "gains",
    "pause_count": "waited",
    "avoided_reward": "shunned",
    "avoided_reward_count": "spent",
    "x": "x",
    "y": "y",
    "score": "score",
    "length": "length",
    "visit_count": "touches",
    "death_count": "deaths",
    "record_id": "record",
}
_FLOAT_COLUMNS = ("positive_return", "avoided_reward", "score")
_ROW_DTYPE = np.dtype([(name, "f8" if name in _FLOAT_COLUMNS else "i8") for name in _CHECKPOINT_KEYS])


class Archive:
    """Maps each cell to a state, within `max_bytes` of memory.

    If `ranked`, cells are sampled by the rank of their positive return (see `cell_selection`). Otherwise a cell has
    the published weight 1 / √(1 + visits), and replacing its state resets its visit count.
    """

    def __init__(self, ranked: bool, max_bytes: int) -> None:
        self._ranked = ranked
        self._max_bytes = max_bytes
        self._table = np.zeros(0, _ROW_DTYPE)  # has spare capacity at its end
        self._row_indices: dict[Cell, int] = {}
        self._snapshots = SnapshotStore()

    def __len__(self) -> int:
        return len(self._row_indices)

    @property
    def byte_count(self) -> int:
        return self._snapshots.byte_count + _ROW_BYTES * len(self)

    @property
    def _rows(self) -> np.ndarray:
        """A view of the table rows that are in use."""
        return self._table[: len(self)]

    def insert_if_better(self, cell: Cell, state: ArchiveState) -> None:
        """Store `state` if `cell` is new, or if it has a higher score, or an equal score and a shorter trajectory.

        With an avoided reward only the length counts, since trajectories that collect every reward would reach the
        episode's step limit before they find new rooms.
        """
        index = self._row_indices.get(cell)
        if index is None:
            index = len(self)
            self._row_indices[cell] = index
            if index == len(self._table):
                self._table = np.concatenate([self._table, np.zeros(index + 1, _ROW_DTYPE)])
            visit_count = 0
        else:
            row = self._table[index]
            score_increase = 0 if cell.avoided_reward else state.score - row["score"]
            is_better = (score_increase, -len(state.actions)) > (0, -row["length"])
            if not is_better and row["death_count"] < _MAX_CONSECUTIVE_DEATHS:
                return
            self._snapshots.remove_record(int(row["record_id"]))
            visit_count = row["visit_count"] if self._ranked else 0
        record_id = self._snapshots.add_record(state.snapshot + state.actions)
        x, y, _, _ = state.position
        self._table[index] = (*cell, x, y, state.score, len(state.actions), visit_count, 0, record_id)

    def increment_visits(self, cells: Iterable[Cell]) -> None:
        """Count one visit of each of `cells` that is in the archive."""
        indices = [self._row_indices[cell] for cell in cells if cell in self._row_indices]
        self._table["visit_count"][indices] += 1

    def get_visit_count(self, cell: Cell) -> int:
        return int(self._table["visit_count"][self._row_indices[cell]]) if cell in self._row_indices else 0

    def find_most_visited(
        self, excluded_scenes: list[int], min_visits: int, avoided_reward: float = 0
    ) -> ArchiveEntry | None:
        """Return the most visited entry of the partition `avoided_reward` outside `excluded_scenes`, or None if it
        has fewer than `min_visits` visits."""
        rows = self._rows
        is_eligible = ~np.isin(rows["scene"], excluded_scenes) & (rows["avoided_reward"] == avoided_reward)
        visit_counts = rows["visit_count"] * is_eligible
        return self._read_entry(int(visit_counts.argmax())) if visit_counts.max() >= min_visits else None

    def update_death_count(self, cell: Cell, state: ArchiveState, died: bool) -> None:
        """Record whether an exploration from `state` ended in a death, unless `cell` now has a different state."""
        if cell in self._row_indices:
            row = self._table[self._row_indices[cell]]
            if row["length"] == len(state.actions):
                row["death_count"] = row["death_count"] + 1 if died else 0

    def compute_probabilities(self, avoided_reward: float = 0) -> np.ndarray:
        """Return the sampling probability of every cell, (cells,), for the partition `avoided_reward`."""
        if not self._ranked:
            weights = 1 / np.sqrt(1 + self._rows["visit_count"])
            return np.asarray(weights / weights.sum())
        return compute_partition_probabilities(self._rows, avoided_reward)

    def sample_entries(self, count: int, rng: np.random.Generator, avoided_reward: float = 0) -> list[ArchiveEntry]:
        """Sample `count` entries of the partition `avoided_reward`, with replacement."""
        indices = rng.choice(len(self), count, p=self.compute_probabilities(avoided_reward))
        return [self._read_entry(index) for index in indices]

    def compute_progress(self, avoided_reward: float) -> float:
        """Return `compute_partition_progress` of the partition `avoided_reward`."""
        return compute_partition_progress(self._rows, avoided_reward)

    def evict_cells(self) -> None:
        """Evict the least probable cells until the archive fits `max_bytes`, then compact the snapshot store. The
        most probable cell of each partition is never evicted."""
        avoided_rewards = np.unique(self._rows["avoided_reward"])
        while self.byte_count > self._max_bytes and (evictable_count := len(self) - len(avoided_rewards)):
            probabilities = np.array([self.compute_probabilities(reward) for reward in avoided_rewards])
            probabilities[range(len(avoided_rewards)), probabilities.argmax(1)] = np.inf
            eviction_count = min(math.ceil(len(self) / _EVICTION_DIVISOR), evictable_count)
            evicted_indices = np.argsort(probabilities.sum(0), kind="stable")[:eviction_count]
            for record_id in self._rows["record_id"][evicted_indices].tolist():
                self._snapshots.remove_record(record_id)
            self._set_table(np.delete(self._rows, evicted_indices))
        if new_ids := self._snapshots.compact_ids():
            record_ids = self._rows["record_id"]
            record_ids[:] = [new_ids.get(record_id, record_id) for record_id in record_ids.tolist()]

    def state_dict(self) -> dict[str, Any]:
        columns = {key: self._rows[name].copy() for name, key in _CHECKPOINT_KEYS.items()}
        return {"cells": columns, "records": self._snapshots.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        table = np.zeros(len(state["cells"]["record"]), _ROW_DTYPE)
        for name, key in _CHECKPOINT_KEYS.items():
            table[name] = np.asarray(state["cells"][key])
        self._set_table(table)
        self._snapshots.load_state_dict(state["records"], table["record_id"].tolist())

    def _set_table(self, table: np.ndarray) -> None:
        self._table = table
        self._row_indices = {Cell(*fields): index for index, fields in enumerate(table[list(Cell._fields)].tolist())}

    def _read_entry(self, index: int) -> ArchiveEntry:
        *cell_fields, x, y, score, length, _, _, record_id = self._table[index].tolist()
        cell = Cell(*cell_fields)
        record = self._snapshots[record_id]
        snapshot_size = len(record) - length
        state = ArchiveState(
            snapshot=record[:snapshot_size],
            actions=record[snapshot_size:],
            position=PlayerPosition(x, y, cell.screen_x, cell.screen_y),
            score=score,
            positive_return=cell.positive_return,
            pause_count=cell.pause_count,
            avoided_reward=cell.avoided_reward,
            avoided_reward_count=cell.avoided_reward_count,
        )
        return cell, state
