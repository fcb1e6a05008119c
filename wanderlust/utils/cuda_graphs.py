"""The CUDA backend of `GraphFunction`."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator

import torch


class CudaGraphBackend:
    """Captures the graphs of one function. They never run concurrently, and so share one memory pool."""

    def __init__(self) -> None:
        self._pool = torch.cuda.graph_pool_handle()

    def warm_up(self, function: Callable[[], None]) -> None:
        """Run `function` on the capture stream, since CUDA cannot capture the default stream."""
        current_stream = torch.cuda.current_stream()
        capture_stream = _get_capture_stream(current_stream.device)
        capture_stream.wait_stream(current_stream)
        with torch.cuda.stream(capture_stream):
            function()
        current_stream.wait_stream(capture_stream)

    def capture(self, function: Callable[[], None]) -> Callable[[], None]:
        """Capture `function`, execute it once, and return the function that replays it."""
        graph = torch.cuda.CUDAGraph()
        current_stream = torch.cuda.current_stream()
        capture_stream = _get_capture_stream(current_stream.device)
        with _isolate_capture(), torch.cuda.graph(graph, self._pool, capture_stream, capture_error_mode="thread_local"):
            function()
        # Capture starts by resetting the generator's offset on its stream, which must precede the replay's own write.
        current_stream.wait_stream(capture_stream)
        graph.replay()
        return graph.replay


@contextlib.contextmanager
def _isolate_capture() -> Iterator[None]:
    """Make a capture independent of the graphs of earlier trials, which may be garbage-collected at any time.

    Destroying a graph invalidates a capture in progress, and frees the cuBLAS workspace of its stream. So collection is
    paused, and the workspace is allocated again inside the capture, where it belongs to the graph's own memory pool.
    """
    gc_was_enabled = gc.isenabled()
    gc.disable()
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        torch._C._cuda_clearCublasWorkspaces()
        if gc_was_enabled:
            gc.enable()


@functools.cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    """Return the one capture stream of `device`, because cuBLAS allocates a workspace for each stream."""
    return torch.cuda.Stream(device)
