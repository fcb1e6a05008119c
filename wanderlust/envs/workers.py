"""An environment worker: the command loop of its process, and the parent's handle to that process."""

import contextlib
import multiprocessing.connection
import pickle
import signal
import socket
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
import cv2

from wanderlust.envs.batch import EnvBatch
from wanderlust.envs.buffers import BufferStorage, StepBuffers
from wanderlust.envs.sharding import Shard
from wanderlust.envs.step_barrier import BarrierEndpoint, create_socket_pair
from wanderlust.utils.errors import RunError, UserError
from wanderlust.utils.processes import CHECKPOINT_SIGNALS, STOP_SIGNALS, describe_exit, spawn_process

BatchFactory = Callable[[StepBuffers], EnvBatch]
GroupIndices = tuple[int, ...]  # the groups that one step covers: a single group, or all groups
BarrierEndpoints = dict[GroupIndices, BarrierEndpoint]

# Commands on a worker's wake socket. Any other byte is the id of a step barrier.
_CALL_COMMAND = b"c"
_STOP_COMMAND = b"s"
_IMPORT_SECONDS = 60
_STOP_TIMEOUT_SECONDS = 2


class MessageChannel:
    """Exchanges pickled messages on `endpoint`. Unlike a `multiprocessing` pipe, it can time out during a transfer."""

    def __init__(self, endpoint: socket.socket) -> None:
        self.socket = endpoint
        self._reader = endpoint.makefile("rb")

    def send_message(self, message: Any) -> None:
        self.socket.sendall(pickle.dumps(message))

    def receive_message(self) -> Any:
        return pickle.load(self._reader)

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


class Worker:
    """Starts a process that steps the environments of `shard`, and communicates with it.

    The process creates its batches with `pickled_factory`, a pickled `BatchFactory`, on views of `storage`. It blocks
    until a command arrives on `wake_pair`, a (sender, receiver) socket pair. Steps are synchronised through
    `barrier_endpoints`; other method calls and all exceptions use a `MessageChannel`.
    """

    def __init__(
        self,
        pickled_factory: bytes,
        storage: BufferStorage,
        shard: Shard,
        wake_pair: tuple[socket.socket, socket.socket],
        barrier_endpoints: BarrierEndpoints,
    ) -> None:
        self._wake_sender, wake_receiver = wake_pair
        parent_socket, worker_socket = create_socket_pair()
        self._channel = MessageChannel(parent_socket)
        with worker_socket, wake_receiver:
            arguments = worker_socket, wake_receiver, pickled_factory, storage, shard, barrier_endpoints
            self.process = spawn_process(_run_worker, *arguments, daemon=True)
        self.shard = shard
        # Added to every timeout until the first reply. Each environment gets one second to load its ROM.
        self.startup_seconds = _IMPORT_SECONDS + sum(rows.stop - rows.start for rows in shard.values())

    def send_request(self, timeout: float, group: int, method_name: str, *args: Any) -> None:
        """Request `method_name(*args)` on the batch of `group`. The worker must read it within `timeout` seconds."""
        # An OSError means that the worker has exited, which `receive_result` reports.
        with contextlib.suppress(OSError), self._enforce_timeout(timeout + self.startup_seconds):
            self._wake_sender.send(_CALL_COMMAND)
            self._channel.send_message((group, method_name, args))

    def receive_result(self, timeout: float) -> Any:
        """Return the result of the last request, or raise the worker's error. `timeout` is in seconds."""
        timeout += self.startup_seconds
        self.startup_seconds = 0
        try:
            with self._enforce_timeout(timeout):
                if not self.poll_result(timeout):
                    raise TimeoutError
                error, result = self._channel.receive_message()
        except EOFError, OSError, pickle.UnpicklingError:
            raise RunError(f"an environment worker died ({describe_exit(self.process)})") from None
        if error:
            raise error
        return result

    def poll_result(self, timeout: float = 0) -> bool:
        """Return whether the worker sends a message or exits within `timeout` seconds."""
        return bool(multiprocessing.connection.wait([self._channel.socket, self.process.sentinel], timeout))

    def request_stop(self) -> None:
        """Send the stop command, without waiting for the process to exit."""
        with contextlib.suppress(OSError):
            self._wake_sender.send(_STOP_COMMAND)
        self._channel.close()

    @contextlib.contextmanager
    def _enforce_timeout(self, timeout: float) -> Iterator[None]:
        self._channel.socket.settimeout(timeout)
        try:
            yield
        except TimeoutError:
            self.process.kill()
            raise make_timeout_error(timeout) from None


def make_timeout_error(timeout: float) -> RunError:
    """Return the error for a worker that has not responded for `timeout` seconds."""
    return RunError(f"an environment worker hung: no response within {timeout:g} s (env.timeout sets this limit)")


def stop_workers(workers: Sequence[Worker]) -> None:
    """Request that `workers` close their environments and exit, and kill those that exceed the stop timeout."""
    for worker in workers:
        worker.request_stop()
    for worker in workers:
        worker.process.join(_STOP_TIMEOUT_SECONDS)
        if worker.process.is_alive():  # the timeout has also expired for the remaining workers
            break
    for worker in workers:
        worker.process.kill()
        worker.process.join()


def _run_worker(
    channel_socket: socket.socket,
    wake_receiver: socket.socket,
    pickled_factory: bytes,
    storage: BufferStorage,
    shard: Shard,
    barrier_endpoints: BarrierEndpoints,
) -> None:
    # Terminals and schedulers signal the entire process group, but the parent needs its workers for a last checkpoint.
    for signal_number in STOP_SIGNALS + CHECKPOINT_SIGNALS:
        signal.signal(signal_number, signal.SIG_IGN)
    cv2.setNumThreads(0)
    channel_socket.setblocking(True)
    channel = MessageChannel(channel_socket)
    with contextlib.suppress(EOFError, OSError):  # the parent has closed the channel
        try:
            with contextlib.ExitStack() as stack:
                make_batch = cloudpickle.loads(pickled_factory)
                buffers = storage.create_views()
                batches = {
                    group: stack.enter_context(contextlib.closing(make_batch(buffers[rows])))
                    for group, rows in shard.items()
                }
                _run_command_loop(channel, wake_receiver, batches, barrier_endpoints)
        except (UserError, RunError) as error:
            channel.send_message((error, None))
        except Exception:
            stack_trace = traceback.format_exc().rstrip()
            channel.send_message((RunError(f"an environment raised an error in its worker:\n{stack_trace}"), None))


def _run_command_loop(
    channel: MessageChannel,
    wake_receiver: socket.socket,
    batches: dict[int, EnvBatch],
    barrier_endpoints: BarrierEndpoints,
) -> None:
    step_commands = {
        endpoint.barrier_id: (endpoint, [batches[group] for group in groups if group in batches])
        for groups, endpoint in barrier_endpoints.items()
    }
    while (command := wake_receiver.recv(1)) not in (_STOP_COMMAND, b""):
        if command == _CALL_COMMAND:
            group, method_name, args = channel.receive_message()
            channel.send_message((None, getattr(batches[group], method_name)(*args)))
        else:
            endpoint, batches_to_step = step_commands[command]
            endpoint.wake_children()
            for batch in batches_to_step:
                batch.step()
            endpoint.signal_completion()
