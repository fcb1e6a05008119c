import itertools

import numpy as np
import pytest

from tests.support import make_smoke_config
from wanderlust.envs import sharding
from wanderlust.envs.sharding import assign_shards, compute_default_worker_count, split_into_groups
from wanderlust.experiment.setup.resources import ResourceAllocation


@pytest.fixture(autouse=True)
def unlimited_memory(monkeypatch):
    monkeypatch.setattr(sharding, "get_usable_memory", lambda: 10**12)


def generate_assignments(env_type):
    """Yield (rows by group, rows by group and worker) for every worker_count <= env_count < 35."""
    for worker_count, env_count in itertools.combinations_with_replacement(range(1, 35), 2):
        rows = range(env_count)
        groups = split_into_groups(env_type, env_count)
        shards = assign_shards(groups, worker_count)
        shard_rows = [[rows[shard.get(group, slice(0))] for shard in shards] for group in range(len(groups))]
        yield [rows[group] for group in groups], shard_rows


@pytest.mark.parametrize("env_type", ["atari", "vector"])
def test_assign_shards_covers_each_env_once(env_type):
    for group_rows, shard_rows in generate_assignments(env_type):
        assert [list(itertools.chain(*rows)) for rows in shard_rows] == [list(rows) for rows in group_rows]


@pytest.mark.parametrize("env_type", ["atari", "vector"])
def test_assign_shards_balances_sizes(env_type):
    for _, shard_rows in generate_assignments(env_type):
        sizes = np.array([list(map(len, rows)) for rows in shard_rows])  # (group_count, worker_count)
        total_sizes = sizes.sum(axis=0)
        assert total_sizes.min() >= 1
        assert np.ptp(total_sizes) <= 1
        assert np.ptp(sizes, axis=1).max() <= 1


@pytest.mark.parametrize(
    ("env_type", "env_count", "core_count", "expected"),
    [
        ("atari", 32, 1, 0),
        ("atari", 1, 64, 0),
        ("atari", 32, 2, 2),
        ("atari", 32, 8, 7),
        ("atari", 32, 24, 16),  # with 23 workers, the largest shard would still have 2 environments
        ("atari", 32, 64, 32),
        ("atari", 128, 64, 43),
        ("atari", 128, 65, 64),
        ("pixels", 1024, 64, 61),
        ("vector", 4, 64, 2),
        ("vector", 32, 64, 8),
        ("maze", 256, 64, 0),
        ("levels", 256, 64, 0),
    ],
)
def test_default_worker_count(env_type, env_count, core_count, expected):
    assert compute_default_worker_count(env_type, env_count, core_count) == expected


def test_memory_limits_worker_count(monkeypatch):
    monkeypatch.setattr(sharding, "get_usable_memory", lambda: 32 * sharding.WORKER_BYTES)
    assert compute_default_worker_count("atari", 128, 64) == 8


@pytest.mark.parametrize(
    ("env_id", "worker_setting", "expected"),
    [("Pong", None, 16), ("Pong", 3, 3), ("CartPole-v1", None, 8), ("SparseMaze", None, 0)],
)
def test_worker_count_uses_allocated_cores(env_id, worker_setting, expected):
    config = make_smoke_config(env=env_id, **{"env.count": 32, "env.workers": worker_setting})
    allocation = ResourceAllocation(core_count=24, thread_count=24, device="cpu", lock_timeout=0)
    assert allocation.apply_to_config(config).env.workers == expected
