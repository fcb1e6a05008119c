"""The backends of an `EnvPool`, which run its batches either in this process or in worker processes."""

import math
import multiprocessing.util
import socket
from collections.abc import Sequence
from typing import Any, Protocol

import cloudpickle

from wanderlust.envs.buffers import BufferStorage
from wanderlust.envs.sharding import Shard
from wanderlust.envs.step_barrier import StepBarrier, create_socket_pair
from wanderlust.envs.workers import (
    BarrierEndpoints,
    BatchFactory,
    GroupIndices,
    Worker,
    make_timeout_error,
    stop_workers,
)
from wanderlust.utils.host import pin_processes

_POLL_INTERVAL_SECONDS = 0.1  # between checks for failed workers, while the parent waits at the barrier


class PoolBackend(Protocol):
    def start_step(self, groups: GroupIndices) -> None:
        """Start one step of the environments in `groups`."""

    def finish_step(self, groups: GroupIndices) -> None:
        """Block until the step that was started for `groups` is complete."""

    def call_method(self, group: int, method_name: str, per_env_values: Sequence[Any] | None) -> list[Any]:
        """Call `method_name` on each batch of `group`, and concatenate the results.

        Unless `per_env_values` is None, each batch receives its rows of it as the only argument.
        """

    def close(self) -> None: ...


class InProcessBackend:
    """Steps one batch per group of `shard` synchronously. `make_batch` creates them on views of `storage`."""

    def __init__(self, make_batch: BatchFactory, storage: BufferStorage, shard: Shard) -> None:
        self._shard = shard
        self._batches = {group: make_batch(storage.create_views()[rows]) for group, rows in shard.items()}

    def start_step(self, groups: GroupIndices) -> None:
        for group in groups:
            self._batches[group].step()

    def finish_step(self, groups: GroupIndices) -> None:
        """Do nothing, because `start_step` is synchronous."""

    def call_method(self, group: int, method_name: str, per_env_values: Sequence[Any] | None) -> list[Any]:
        method = getattr(self._batches[group], method_name)
        return method(*_slice_arguments(per_env_values, self._shard[group])) or []

    def close(self) -> None:
        while self._batches:
            self._batches.popitem()[1].close()


class SubprocessBackend:
    """Runs one worker process per entry of `shards`, which creates its batches with `make_batch`.

    Actions and observations pass through the shared `storage`, and a `StepBarrier` signals the start and the completion
    of each step. A worker that does not respond within `timeout` seconds causes a RunError.
    """

    def __init__(self, make_batch: BatchFactory, storage: BufferStorage, shards: list[Shard], timeout: float) -> None:
        self._timeout_seconds = timeout
        self._workers: list[Worker] = []
        self._barriers: dict[GroupIndices, StepBarrier] = {}
        self._pending_steps: set[GroupIndices] = set()
        wake_pairs = [create_socket_pair() for _ in shards]
        # Workers ignore SIGTERM, so without a finalizer an unclosed pool would block the interpreter's exit.
        self._finalizer = multiprocessing.util.Finalize(
            self, _release_resources, (self._workers, self._barriers, wake_pairs), exitpriority=0
        )

        # There is one barrier for each group, and one for a step of all groups.
        all_groups = tuple(sorted({group for shard in shards for group in shard}))
        worker_endpoints: list[BarrierEndpoints] = [{} for _ in shards]
        for barrier_id, groups in enumerate(sorted({all_groups, *((group,) for group in all_groups)})):
            worker_indices = [index for index, shard in enumerate(shards) if shard.keys() & groups]
            wake_sockets = [wake_pairs[index][0] for index in worker_indices]
            barrier = StepBarrier(bytes([barrier_id]), wake_sockets, _POLL_INTERVAL_SECONDS)
            self._barriers[groups] = barrier
            for index, endpoint in zip(worker_indices, barrier.endpoints, strict=True):
                worker_endpoints[index][groups] = endpoint

        pickled_factory = cloudpickle.dumps(make_batch)
        for shard, wake_pair, endpoints in zip(shards, wake_pairs, worker_endpoints, strict=True):
            self._workers.append(Worker(pickled_factory, storage, shard, wake_pair, endpoints))
        pin_processes([worker.process.pid or 0 for worker in self._workers])

    def start_step(self, groups: GroupIndices) -> None:
        self._finish_pending_steps(groups)
        self._barriers[groups].release_workers()
        self._pending_steps.add(groups)

    def finish_step(self, groups: GroupIndices) -> None:
        poll_count = 0
        while not self._barriers[groups].wait_for_workers():
            for worker in self._workers:
                # A step has no reply, so a pending result is an exception or an exit, which `receive_result` raises.
                if worker.poll_result():
                    worker.receive_result(self._timeout_seconds)
            poll_count += 1
            timeout_seconds = self._timeout_seconds + max(worker.startup_seconds for worker in self._workers)
            if poll_count >= math.ceil(timeout_seconds / _POLL_INTERVAL_SECONDS):
                stop_workers(self._workers)
                raise make_timeout_error(timeout_seconds)
        self._pending_steps.discard(groups)

    def call_method(self, group: int, method_name: str, per_env_values: Sequence[Any] | None) -> list[Any]:
        self._finish_pending_steps((group,))
        workers = [worker for worker in self._workers if group in worker.shard]
        for worker in workers:
            arguments = _slice_arguments(per_env_values, worker.shard[group])
            worker.send_request(self._timeout_seconds, group, method_name, *arguments)
        return [result for worker in workers for result in worker.receive_result(self._timeout_seconds) or []]

    def close(self) -> None:
        self._finalizer()

    def _finish_pending_steps(self, groups: GroupIndices) -> None:
        """Wait for any step of `groups` that an interrupted caller started but did not finish."""
        for pending_groups in tuple(self._pending_steps):
            if not set(pending_groups).isdisjoint(groups):
                self.finish_step(pending_groups)


def _slice_arguments(per_env_values: Sequence[Any] | None, rows: slice) -> tuple[Any, ...]:
    return () if per_env_values is None else (per_env_values[rows],)


def _release_resources(
    workers: list[Worker],
    barriers: dict[GroupIndices, StepBarrier],
    wake_pairs: list[tuple[socket.socket, socket.socket]],
) -> None:
    stop_workers(workers)
    for barrier in barriers.values():
        barrier.close()
    for sender, receiver in wake_pairs:
        sender.close()
        receiver.close()
