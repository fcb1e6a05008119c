"""A pool of parallel environments, sharded across worker processes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from wanderlust.envs.backends import InProcessBackend, PoolBackend, SubprocessBackend
from wanderlust.envs.batch import EnvBatch, SerialEnvBatch
from wanderlust.envs.buffers import BufferStorage
from wanderlust.envs.factory import describe_env
from wanderlust.envs.mazes.levels import Level
from wanderlust.envs.mazes.partial_maze import PartialMazeBatch
from wanderlust.envs.sharding import assign_shards, compute_default_worker_count, split_into_groups
from wanderlust.envs.simulator import Simulator
from wanderlust.envs.snapshot_batch import EpisodeController, SnapshotBatch
from wanderlust.envs.wrappers.infos import Info
from wanderlust.envs.wrappers.normalizers import Moments
from wanderlust.utils.errors import UserError
from wanderlust.utils.host import count_usable_cores


class EnvPool:
    """Steps `count` copies of the environment `env`, which read their actions from and write to `buffers`.

    `workers` is the number of worker processes: 0 steps in this process, and None selects a default for the host.
    `timeout` is the maximum response time of a worker, in seconds. `options` are passed to `describe_env`.

    The rows form one or two `groups`, so that inference for one group can overlap the step of the other. The groups
    do not depend on `workers`, so neither do the results.
    """

    def __init__(self, env: str, count: int, workers: int | None, timeout: float, **options: Any) -> None:
        if count < 1:
            raise UserError(f"count must be >= 1, got {count}")
        if workers is not None and workers < 0:
            raise UserError(f"workers must be >= 0 or None, got {workers}")
        descriptor = describe_env(env, **options)
        self.descriptor = descriptor
        self.env_count = count
        self.groups = split_into_groups(descriptor.env_type, count)
        if workers is None:
            workers = compute_default_worker_count(descriptor.env_type, count, count_usable_cores())
        storage = BufferStorage(count, descriptor.observation_space, descriptor.action_space, shared=workers > 0)
        self.buffers = storage.create_views()
        self._backend: PoolBackend
        if workers:
            shards = assign_shards(self.groups, min(workers, count))
            self._backend = SubprocessBackend(descriptor.make_batch, storage, shards, timeout)
        else:
            self._backend = InProcessBackend(descriptor.make_batch, storage, dict(enumerate(self.groups)))

    def set_actions(self, rows: slice, actions: np.ndarray) -> None:
        """Convert an agent's `actions` to the environment's action space, and write them to `rows` of `buffers`."""
        self.buffers.actions[rows] = self.descriptor.convert_actions(actions)

    def start_step(self, group: int) -> None:
        """Start one step of `group`, with the actions in its rows of `buffers`."""
        self._backend.start_step((group,))

    def finish_step(self, group: int) -> None:
        """Wait for the step of `group`. Steps must be finished in the order in which they were started."""
        self._backend.finish_step((group,))

    def step(self) -> None:
        """Step all groups, and wait for them."""
        groups = tuple(range(len(self.groups)))
        self._backend.start_step(groups)
        self._backend.finish_step(groups)

    def reset(self, seed: int | None) -> None:
        """Reset each environment with a seed derived from `seed`, or without reseeding if `seed` is None."""
        self.reset_with_seeds(self.derive_env_seeds(seed))

    def reset_with_seeds(self, seeds: Sequence[int | None]) -> None:
        """Reset each environment with its entry of `seeds`, unless that is `SKIP_RESET`."""
        self._call_batches(EnvBatch.reset_with_seeds, seeds)

    def derive_env_seeds(self, seed: int | None) -> list[int | None]:
        """Return the seed that `reset(seed)` passes to each environment."""
        return [None if seed is None else self.descriptor.derive_env_seed(seed, row) for row in range(self.env_count)]

    @contextlib.contextmanager
    def record_final_infos(self) -> Iterator[list[list[dict[str, float]]]]:
        """Record the numeric items of the final `info` of each episode that ends within the block.

        The yielded list is filled on exit, and is indexed by environment and then by episode. It remains empty for
        Atari games and mazes, whose `info` contains nothing beyond `buffers.outcomes`.
        """
        final_infos: list[list[dict[str, float]]] = []
        if self.descriptor.original_observation_space is None:
            yield final_infos
            return
        self._call_batches(SerialEnvBatch.start_recording_final_infos)
        yield final_infos
        final_infos += self._call_batches(SerialEnvBatch.pop_final_infos)

    def render(self) -> list[Any]:
        """Return one frame per environment."""
        return self._call_batches(EnvBatch.render)

    def state_dict(self) -> dict[str, Any] | None:
        """Return the states and observations of all environments, or None if any of them cannot be saved."""
        states = self.save_env_states()
        return None if None in states else {"envs": states, "observations": self.buffers.observations.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Load `state`, and return whether every environment was restored. If not, the caller must reset the pool."""
        observations = np.asarray(state["observations"])
        expected_shape = self.buffers.observations.shape
        if observations.shape != expected_shape:
            raise UserError(f"state['observations'] must have shape {expected_shape}, got {observations.shape}")
        restored = all(self._call_batches(EnvBatch.load_env_states, state["envs"]))
        self.buffers.observations[:] = observations
        return restored

    def save_env_states(self) -> list[Any]:
        """Return the state of each environment, or None for one that cannot be saved."""
        return self._call_batches(EnvBatch.save_env_states)

    def close(self) -> None:
        self._backend.close()

    # Methods for Gymnasium environments

    def get_infos(self) -> list[tuple[Info, Info | None]]:
        """Return each environment's latest `info`, and the final one if its latest step ended an episode."""
        return self._call_batches(SerialEnvBatch.get_infos)

    def disable_autoreset(self) -> None:
        """Stop resetting an environment in the step that ends its episode."""
        self._call_batches(SerialEnvBatch.disable_autoreset)

    def get_model_tables(self) -> Any:
        """Return the transition tables of the first environment."""
        return self._call_batches(SerialEnvBatch.get_model_tables)[0]

    def get_moments(self) -> list[list[Moments]]:
        """Return the statistics of each normalising wrapper, for each environment."""
        return self._call_batches(SerialEnvBatch.get_moments)

    def set_moments(self, moments: list[Moments]) -> None:
        """Set every environment's statistics to `moments`, which has one entry per normalising wrapper."""
        self._call_batches(SerialEnvBatch.set_moments, [moments] * self.env_count)

    def freeze_moments(self, moments: list[Moments] | None) -> None:
        """Set the wrappers' statistics to `moments` and stop their updates. None reinitialises them instead."""
        self._call_batches(SerialEnvBatch.freeze_moments, [moments] * self.env_count)

    # Methods for the environment `Maze`

    def set_levels(self, levels: Sequence[Level]) -> None:
        """Restart each environment on its entry of `levels`, which it then uses for every episode."""
        self._call_batches(PartialMazeBatch.set_levels, levels)

    # Methods for environments that support snapshots

    def run_jobs[Result](self, jobs: Sequence[Callable[[Simulator], Result]]) -> list[Result]:
        """Call each of `jobs` with its environment's simulator. The episodes must be restarted before the next step."""
        return self._call_batches(SnapshotBatch.run_jobs, jobs)

    def set_demonstration(self, demonstration: Any) -> None:
        """Send `demonstration` to every worker once, for the controllers that are attached later."""
        self._call_batches(SnapshotBatch.set_demonstration, [demonstration] * self.env_count)

    def attach_controllers(self, factories: Sequence[Callable[[Any], EpisodeController]]) -> None:
        """Create each environment's episode controller, by calling its entry of `factories` with the demonstration."""
        self._call_batches(SnapshotBatch.attach_controllers, factories)

    def restart_episodes(self) -> None:
        """Discard the running episodes, and start new ones from the states that the controllers select."""
        self._call_batches(SnapshotBatch.restart_episodes)

    def detach_controllers(self) -> list[Any]:
        """Remove the episode controllers, and return their statistics."""
        return self._call_batches(SnapshotBatch.detach_controllers)

    def _call_batches[Result](
        self, method: Callable[..., list[Result] | None], per_env_values: Sequence[Any] | None = None
    ) -> list[Result]:
        """Call each batch's implementation of `method` with its rows of `per_env_values`; concatenate the results."""
        return [
            result
            for group in range(len(self.groups))
            for result in self._backend.call_method(group, method.__name__, per_env_values)
        ]
