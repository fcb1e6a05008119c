"""Chooses a pool's number of workers, and assigns a shard of its environments to each worker."""

import math

from wanderlust.envs.factory import EnvType
from wanderlust.utils.host import get_usable_memory

Shard = dict[int, slice]  # the rows of one worker, by group index

WORKER_BYTES = 150_000_000  # the estimated memory of one worker process
_MAX_MEMORY_FRACTION = 0.25  # the fraction of the usable memory that the default number of workers may use
_MIN_CORES_TO_RESERVE_ONE = 8  # with this many cores, one is more useful to the parent than to another worker
_MIN_CHEAP_ENVS_PER_WORKER = 4  # fewer do not amortise a worker's start-up and wake-up latency


def split_into_groups(env_type: EnvType, env_count: int) -> list[slice]:
    """Return the rows of each group, for `env_count` environments of `env_type`.

    With two groups, inference for one overlaps the step of the other. Environments with cheap steps form one group,
    because a second forward pass would cost more than the overlap saves.
    """
    if _has_cheap_steps(env_type) or env_count == 1:
        return [slice(0, env_count)]
    return [slice(0, env_count // 2), slice(env_count // 2, env_count)]


def assign_shards(groups: list[slice], worker_count: int) -> list[Shard]:
    """Divide the rows of `groups` into `worker_count` shards, whose sizes differ by at most 1 per group and overall."""
    shards: list[Shard] = [{} for _ in range(worker_count)]
    for group, rows in enumerate(groups):
        start = rows.start
        for worker_index, shard in enumerate(shards):
            # A shard has as many rows as a round-robin assignment would give it, but its rows are contiguous.
            first_row = rows.start + (worker_index - rows.start) % worker_count
            if row_count := len(range(first_row, rows.stop, worker_count)):
                shard[group] = slice(start, start + row_count)
                start += row_count
    return shards


def compute_default_worker_count(env_type: EnvType, env_count: int, core_count: int) -> int:
    """Return the number of workers for `env_count` environments of `env_type`; 0 means stepping in this process.

    The largest shard determines the step time. The result is the smallest count that minimises that shard's size,
    within the limits of `core_count` and the usable memory.
    """
    core_limit = core_count - (core_count >= _MIN_CORES_TO_RESERVE_ONE)
    memory_limit = int(_MAX_MEMORY_FRACTION * get_usable_memory() / WORKER_BYTES)
    max_worker_count = min(env_count, core_limit, memory_limit)
    if _has_cheap_steps(env_type):
        max_worker_count = min(max_worker_count, max(2, env_count // _MIN_CHEAP_ENVS_PER_WORKER))
    if env_type in ("maze", "levels") or max_worker_count < 2:  # the mazes are already vectorised
        return 0
    row_counts = [env_count, *(rows.stop - rows.start for rows in split_into_groups(env_type, env_count))]
    return max(math.ceil(row_count / math.ceil(row_count / max_worker_count)) for row_count in row_counts)


def _has_cheap_steps(env_type: EnvType) -> bool:
    return env_type not in ("atari", "pixels")
