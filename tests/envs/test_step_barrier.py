import contextlib
import select

import pytest

from wanderlust.envs.step_barrier import StepBarrier, create_socket_pair


@pytest.mark.parametrize(("worker_count", "tree_level_sizes"), [(1, [1]), (4, [4]), (5, [4, 1]), (64, [4, 16, 44])])
def test_barrier_broadcast_and_completion(worker_count, tree_level_sizes):
    with contextlib.ExitStack() as stack:
        wake_pairs = [map(stack.enter_context, create_socket_pair()) for _ in range(worker_count)]
        senders, receivers = zip(*wake_pairs, strict=True)
        barrier = stack.enter_context(contextlib.closing(StepBarrier(b"x", senders, timeout=0.01)))
        for _ in range(2):  # the barrier is reusable
            barrier.release_workers()
            woken_indices = []
            for level_size in tree_level_sizes:
                ready_receivers, _, _ = select.select(receivers, [], [], 5)
                assert [receiver.recv(9) for receiver in ready_receivers] == [b"x"] * level_size
                for index in map(receivers.index, ready_receivers):
                    woken_indices.append(index)
                    barrier.endpoints[index].wake_children()
            assert sorted(woken_indices) == list(range(worker_count))

            for endpoint in barrier.endpoints[1:]:
                endpoint.signal_completion()
            assert not barrier.wait_for_workers()
            barrier.endpoints[0].signal_completion()
            assert barrier.wait_for_workers()
