"""Sampling probabilities of the cells in a ranked archive.

A cell's weight is 0.16^rank / (1 + visits)², where rank 0 is the highest positive return. This favours high scores
and rarely visited cells, but still samples lower scores, in case the highest ones cannot be continued.

`table` is always a structured array with one row for each cell, and the columns of `Archive`.
"""

import numpy as np

_RANK_DECAY = 0.16
_MAX_RANK = 100  # keeps the weights from underflowing


def compute_partition_probabilities(table: np.ndarray, avoided_reward: float) -> np.ndarray:
    """Return the probability of each row of `table`, (rows,). It is 0 outside the partition `avoided_reward`.

    With an avoided reward, half of the probability mass follows the frontier weights.
    """
    indices = _select_partition_rows(table, avoided_reward)
    probabilities = np.zeros(len(table))
    probabilities[indices] = _compute_ranked_probabilities(table[indices])
    if avoided_reward and (frontier_weights := _compute_frontier_weights(table[indices])).any():
        probabilities[indices] = (probabilities[indices] + frontier_weights / frontier_weights.sum()) / 2
    return probabilities


def compute_partition_progress(table: np.ndarray, avoided_reward: float) -> float:
    """Return a number that changes whenever the partition `avoided_reward` of `table` reaches a new room, or reaches
    a room with a higher positive return."""
    partition = table[_select_partition_rows(table, avoided_reward)]
    return float(np.sum(1 + _compute_group_maxima(partition["positive_return"], _label_rooms(partition))))


def _select_partition_rows(table: np.ndarray, avoided_reward: float) -> np.ndarray:
    """Return the indices of the partition's rows that have the lowest `avoided_reward_count` on their tile.

    A trajectory therefore collects the avoided reward only where that leads to new tiles.
    """
    indices = np.flatnonzero(table["avoided_reward"] == avoided_reward)
    if not avoided_reward:
        return indices
    partition = table[indices]
    tile_labels = _label_pairs(_compute_screen_keys(partition), partition["tile"])
    counts = partition["avoided_reward_count"]
    min_counts = -_compute_group_maxima(-counts, tile_labels)
    return indices[counts == min_counts[tile_labels]]


def _compute_ranked_probabilities(table: np.ndarray) -> np.ndarray:
    """Return the mean of four distributions, which combine two rankings with two sampling schemes.

    Returns are ranked within each room, or across rooms among the cells with equal `avoided_reward_count`. The latter
    extends the best trajectory to the rewards that other trajectories have found.

    Cells are sampled directly by weight, or after sampling a room by the rank weight of its best cell. The latter
    favours rooms whose hazards block exploration, which have few cells.
    """
    room_labels = _label_rooms(table)
    components = []
    for groups in (room_labels, table["avoided_reward_count"]):
        rank_weights = _compute_rank_weights(table, groups)
        weights = rank_weights / (1 + table["visit_count"]) ** 2
        room_scales = _compute_group_maxima(rank_weights, room_labels) / np.bincount(room_labels, weights)
        components += [weights, weights * room_scales[room_labels]]
    return np.asarray(np.mean([weights / weights.sum() for weights in components], axis=0))


def _compute_frontier_weights(table: np.ndarray) -> np.ndarray:
    """Return weights for the cells with their room's highest positive return, scaled by the fraction of the room's
    known tiles that this return has not reached.

    Without them, the one hazard that blocks a trajectory with a key would be sampled no more often than each of the
    tiles before it.
    """
    room_labels = _label_rooms(table)
    tile_labels = _label_pairs(room_labels, table["tile"])
    is_best = table["positive_return"] == _compute_group_maxima(table["positive_return"], room_labels)[room_labels]
    tile_rooms = _compute_group_maxima(room_labels, tile_labels).astype(int)
    reached_fractions = np.bincount(tile_rooms, _compute_group_maxima(is_best, tile_labels)) / np.bincount(tile_rooms)
    rank_weights = _compute_rank_weights(table, table["avoided_reward_count"])
    return np.asarray(is_best * (1 - reached_fractions[room_labels]) * rank_weights / (1 + table["visit_count"]) ** 2)


def _compute_rank_weights(table: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.asarray(_RANK_DECAY ** _compute_dense_ranks(table["positive_return"], groups).clip(max=_MAX_RANK))


def _compute_screen_keys(table: np.ndarray) -> np.ndarray:
    """Return an integer key for each row's screen offset, or its scene if the offset is (0, 0).

    A flashing room has many scenes, so the scene is used only where the offset carries no information.
    """
    offset_keys = table["screen_y"] * 2**40 + table["screen_x"] * 2**20
    return np.where(offset_keys, offset_keys, table["scene"])


def _label_rooms(table: np.ndarray) -> np.ndarray:
    """Return each row's room index. Each `avoided_reward_count` on a screen is a separate room."""
    return _label_pairs(_compute_screen_keys(table), table["avoided_reward_count"])


def _label_pairs(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Return consecutive labels from 0 for the distinct pairs (`major[i]`, `minor[i]`)."""
    major_labels = np.unique(major, return_inverse=True)[1]
    minor_offsets = minor - minor.min()
    return np.unique(major_labels * (minor_offsets.max() + 1) + minor_offsets, return_inverse=True)[1]


def _compute_group_maxima(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the maximum of `values` for each label in `groups`, indexed by label."""
    maxima = np.full(groups.max() + 1, -np.inf)
    np.maximum.at(maxima, groups, values)
    return maxima


def _compute_dense_ranks(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return, for each of `values`, the number of distinct greater values in its group."""
    order = np.lexsort([-values, groups])
    is_group_start = np.append(True, np.diff(groups[order]) != 0)
    global_ranks = np.cumsum(is_group_start | np.append(True, np.diff(values[order]) != 0))
    return np.asarray(global_ranks - np.maximum.accumulate(global_ranks * is_group_start))[np.argsort(order)]
