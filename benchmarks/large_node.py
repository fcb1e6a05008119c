"""The synchronisation cost of a pool with many workers, on a machine of any size:  python -m benchmarks.large_node

Each worker sleeps for as long as its shard of emulators would compute, so that many workers fit on a few cores. There
is no preprocessing and no policy. What remains is the cost of starting steps, and of waiting for the slowest worker.

The ideal rate assumes that every worker steps its shard in the mean duration of one such sleep, measured in isolation.
The free rate is that of the same workers without synchronisation. It is lower than the ideal if the few cores cannot
wake so many workers in time.
"""

import argparse
import contextlib
import statistics
import time
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np

from benchmarks.common import format_markdown_table
from benchmarks.environments import step_pipelined
from wanderlust.envs.buffers import StepBuffers
from wanderlust.envs.factory import EnvDescriptor
from wanderlust.envs.pool import EnvPool

STEP_SECONDS = 0.0007


class SleepingBatch:
    """The part of the batch interface that stepping needs."""

    def __init__(self, buffers: StepBuffers) -> None:
        self._seconds = STEP_SECONDS * len(buffers.actions)

    def reset_with_seeds(self, seeds: list[int]) -> None:
        pass

    def step(self) -> None:
        time.sleep(self._seconds)

    def close(self) -> None:
        pass

    def run_unsynchronised(self, intervals: list[tuple[float, float]]) -> list[float]:
        """Step during the wall-clock interval `intervals[0]`, and return the steps per second."""
        interval_start, interval_end = intervals[0]
        step_count = 0
        time.sleep(max(0, interval_start - time.time()))
        start_time = time.perf_counter()
        while not step_count or time.time() < interval_end:
            self.step()
            step_count += len(intervals)
        return [step_count / (time.perf_counter() - start_time)]


def measure_rates(
    env_count: int, worker_count: int = 64, seconds: float = 0.5, repeat_count: int = 7
) -> dict[str, float]:
    """Return the median rates in steps per second, and the parent's CPU seconds for one step of one group."""
    shard_size, remainder = divmod(env_count, 2 * worker_count)
    if remainder:
        raise ValueError(f"{env_count} environments do not form equal shards for {worker_count} workers in two groups")
    batch_class: Any = SleepingBatch
    descriptor = EnvDescriptor(
        "atari", batch_class, gym.spaces.Box(0, 255, (4, 2, 2), np.uint8), gym.spaces.Discrete(2), [], 15, []
    )
    with mock.patch("wanderlust.envs.pool.describe_env", return_value=descriptor):
        pool = EnvPool("Sleeper", env_count, worker_count, timeout=120)
    samples = []
    with contextlib.closing(pool):
        pool.reset(0)
        for _ in range(repeat_count):  # interleaved, so that all rates are measured under the same load
            ideal_rate = worker_count * shard_size / _measure_sleep_seconds(shard_size * STEP_SECONDS)
            free_rate = _measure_free_rate(pool, seconds)
            rate, parent_seconds = _measure_pool_rate(pool, max(2, round(seconds * free_rate / env_count)))
            samples.append({"ideal": ideal_rate, "free": free_rate, "pool": rate, "parent": parent_seconds})
    return {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}


def _measure_sleep_seconds(seconds: float, sleep_count: int = 30) -> float:
    start_time = time.perf_counter()
    for _ in range(sleep_count):
        time.sleep(seconds)
    return (time.perf_counter() - start_time) / sleep_count


def _measure_free_rate(pool: EnvPool, seconds: float) -> float:
    """The groups are called sequentially, so each gets a separate interval."""
    start_time = time.time()
    intervals = []
    for rows in pool.groups:
        intervals += [(start_time + 0.05, start_time + 0.05 + seconds / 2)] * (rows.stop - rows.start)
        start_time = intervals[-1][1]
    return float(sum(pool._call_batches(SleepingBatch.run_unsynchronised, intervals))) / len(pool.groups)


def _measure_pool_rate(pool: EnvPool, step_count: int) -> tuple[float, float]:
    """Return the steps per second, and the parent's CPU seconds for one step of one group."""
    start_time = time.perf_counter()
    start_cpu_time = time.process_time()
    step_pipelined(pool, step_count)
    rate = step_count * pool.env_count / (time.perf_counter() - start_time)
    return rate, (time.process_time() - start_cpu_time) / step_count / len(pool.groups)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=64)
    parser.add_argument("--counts", type=int, nargs="+", default=[128, 1024])
    arguments = parser.parse_args()
    rows = []
    for env_count in arguments.counts:
        rates = measure_rates(env_count, arguments.workers)
        speeds = [f"{rates[name]:,.0f}" for name in ("pool", "ideal", "free")]
        fractions = [f"{rates['pool'] / rates[name]:.0%}" for name in ("ideal", "free")]
        rows.append([f"{env_count:,} environments", *speeds, *fractions, f"{1e6 * rates['parent']:,.0f} µs"])
    header = ["Steps/s", "Ideal", "Free", "Of the ideal", "Of the free", "Parent's time for a group's step"]
    print(format_markdown_table([f"{arguments.workers} workers", *header], rows))


if __name__ == "__main__":
    main()
