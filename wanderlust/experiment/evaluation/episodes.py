"""Runs complete episodes in parallel environments, for evaluation phases and for the `test` command."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from wanderlust.agents.base import Agent
from wanderlust.envs.factory import get_env_traits
from wanderlust.envs.pool import EnvPool
from wanderlust.envs.settings import EnvSettings
from wanderlust.experience.policy_runner import CollectedStep, PolicyFn, PolicyRunner
from wanderlust.experiment.episode_accumulator import EpisodeAccumulator
from wanderlust.experiment.evaluation.active_envs import ActiveEnvs
from wanderlust.experiment.evaluation.isolation import requires_isolation
from wanderlust.utils.host import count_usable_cores

MAX_ENV_COUNT = 25


class EpisodeResult(NamedTuple):
    number: int  # 1-based; ordered by environment index, then by time
    score: float
    length: int
    room_count: int
    truncated: bool


class EnvPoolCache:
    """Creates evaluation pools, and reuses the last one if it has worker processes, which are slow to start."""

    def __init__(self) -> None:
        self._pool: EnvPool | None = None
        self._cache_key: object = None
        self._isolation_cache: dict[str, bool] = {}  # by serialised settings; `requires_isolation` may start workers

    def get_pool(self, env_settings: EnvSettings, options: dict[str, Any], episode_count: int) -> EnvPool:
        """Return a pool of `env_settings.id` with `options`, which is valid until the next call.

        Its size depends only on `episode_count`, so the number of workers cannot change a score.
        """
        env_count = min(episode_count, MAX_ENV_COUNT)
        settings_json = env_settings.model_dump_json()
        if settings_json not in self._isolation_cache:
            self._isolation_cache[settings_json] = requires_isolation(env_settings)
        is_isolated = self._isolation_cache[settings_json]
        worker_count = env_count if is_isolated else _choose_worker_count(env_settings, env_count)
        cache_key = (env_settings.id, env_count, worker_count, env_settings.timeout, options)
        if self._pool is None or worker_count == 0 or cache_key != self._cache_key:
            self.close()
            self._pool = EnvPool(env_settings.id, env_count, worker_count, env_settings.timeout, **options)
            self._cache_key = cache_key
        return self._pool

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = None


def _choose_worker_count(env_settings: EnvSettings, env_count: int) -> int | None:
    """Return the number of worker processes, or None for the pool's default."""
    if env_count == 1 or env_settings.workers == 0:
        return 0
    traits = get_env_traits(env_settings.id, **env_settings.get_options())
    if traits & {"maze", "levels"}:  # a vectorised step is faster than a round trip to a worker
        return 0
    return env_settings.workers if env_settings.workers or traits & {"atari", "pixels"} else 0


class EpisodeQuota:
    """Assigns `episode_count` episodes evenly to `env_count` environments, and collects their results.

    Taking the first episodes that end would bias the scores towards short episodes.
    """

    def __init__(self, env_count: int, episode_count: int) -> None:
        self.remaining_episodes = np.bincount(np.arange(episode_count) % env_count)
        self._accumulator = EpisodeAccumulator(env_count)
        self._last_episode_numbers = self.remaining_episodes.cumsum()

    def add_step(self, env_slice: slice, outcomes: np.ndarray) -> list[EpisodeResult]:
        """Add the `outcomes` (N,) of the environments in `env_slice`. Return the assigned episodes that ended."""
        self._accumulator.add_step(outcomes, env_slice)
        done_indices = np.flatnonzero(outcomes["game_over"] & (self.remaining_episodes[env_slice] > 0))
        return [
            self._finish_episode(env_slice.start + index, bool(outcomes["truncated"][index])) for index in done_indices
        ]

    def _finish_episode(self, env_index: int, truncated: bool) -> EpisodeResult:
        self.remaining_episodes[env_index] -= 1
        episode_number = int(self._last_episode_numbers[env_index] - self.remaining_episodes[env_index])
        totals = self._accumulator.pop_totals(env_index)
        return EpisodeResult(episode_number, totals.score, totals.length, totals.room_count, truncated)


def play_episodes(
    agent: Agent, policy_fn: PolicyFn, pool: EnvPool, episode_count: int, worker_count: int | None
) -> Iterator[tuple[CollectedStep, list[EpisodeResult]]]:
    """Run `policy_fn`, a policy of `agent`, for `episode_count` episodes. Yield each step with the episodes it ended.

    `pool` must have just been reset, and is reusable only if the iterator is exhausted. `worker_count` is the value of
    `env.workers` with which the pool was created.
    """
    quota = EpisodeQuota(pool.env_count, episode_count)
    runner = PolicyRunner(agent.create_recurrent_state(pool.env_count), agent.compute.device)
    core_count = count_usable_cores() if worker_count is None else min(max(worker_count, 1), count_usable_cores())
    with contextlib.closing(ActiveEnvs(pool, quota.remaining_episodes, core_count)) as envs:
        for step in runner.run_steps(envs.wrap_policy(policy_fn), envs, sys.maxsize):
            if quota.remaining_episodes[step.rows].any():
                yield step, quota.add_step(step.rows, step.outcomes)
            if not quota.remaining_episodes.any():
                return
