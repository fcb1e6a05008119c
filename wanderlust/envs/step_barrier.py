"""The worker barrier: it starts a step in N worker processes and waits for them, with O(1) system calls in the parent.

Every signal is one byte on a socket pair. A named semaphore would leak if its process were killed, and a lock would
deadlock if its holder died. A socket pair has neither problem.
"""

import socket
from collections.abc import Sequence
from dataclasses import dataclass

_FAN_OUT = 4  # the number of workers that each process wakes
_LAST_TOKEN = b"\1"  # every other completion token is a zero byte


def create_socket_pair() -> tuple[socket.socket, socket.socket]:
    """Return two connected, blocking sockets that send without delay."""
    pair = socket.socketpair()
    for endpoint in pair:
        endpoint.setblocking(True)  # overrides any `socket.setdefaulttimeout` in the user's program
        if endpoint.family in (socket.AF_INET, socket.AF_INET6):  # on Windows, socket pairs use TCP
            endpoint.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return pair


@dataclass(frozen=True)
class BarrierEndpoint:
    """One worker's interface to a `StepBarrier`."""

    barrier_id: bytes
    child_sockets: Sequence[socket.socket]  # the wake sockets of this worker's children in the broadcast tree
    token_socket: socket.socket

    def wake_children(self) -> None:
        """Forward `barrier_id` to this worker's children in the broadcast tree."""
        for wake_socket in self.child_sockets:
            try:  # noqa: SIM105  (`contextlib.suppress` is slower)
                wake_socket.send(self.barrier_id)
            except OSError:  # that worker has exited, which the parent process detects and reports
                pass

    def signal_completion(self) -> None:
        """Consume one completion token. If it is the last one, send it back to wake the parent process."""
        if self.token_socket.recv(1) == _LAST_TOKEN:
            self.token_socket.send(_LAST_TOKEN)


class StepBarrier:
    """A fork-join barrier for the workers that listen on `wake_sockets`. `endpoints` has one entry per worker.

    Fork: the byte `barrier_id` is broadcast through a tree, in which each worker wakes its children before it steps.
    Join: the parent process queues one completion token per worker, and each worker consumes one after its step. Only
    the last token is sent back, so the parent wakes once. `timeout` limits each wait, in seconds.
    """

    def __init__(self, barrier_id: bytes, wake_sockets: Sequence[socket.socket], timeout: float) -> None:
        self._parent_socket, self._worker_socket = create_socket_pair()
        self._parent_socket.settimeout(timeout)
        self._tokens = bytes(len(wake_sockets) - 1) + _LAST_TOKEN
        self._root, *self.endpoints = (
            BarrierEndpoint(barrier_id, wake_sockets[_FAN_OUT * node : _FAN_OUT * (node + 1)], self._worker_socket)
            for node in range(len(wake_sockets) + 1)
        )

    def release_workers(self) -> None:
        """Queue the completion tokens and start the broadcast."""
        self._parent_socket.sendall(self._tokens)
        self._root.wake_children()

    def wait_for_workers(self) -> bool:
        """Return True once every worker has signalled completion, or False after `timeout` seconds."""
        try:
            return self._parent_socket.recv(1) == _LAST_TOKEN
        except TimeoutError:
            return False

    def close(self) -> None:
        self._parent_socket.close()
        self._worker_socket.close()
