"""Spawns child processes that exit with their parent, and installs signal handlers."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.process import BaseProcess
from typing import Any

SPAWN_CONTEXT = multiprocessing.get_context("spawn")
CHECKPOINT_SIGNALS = (signal.SIGUSR1,) if hasattr(signal, "SIGUSR1") else ()  # request a checkpoint without a stop
STOP_SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR2") if hasattr(signal, name))


@contextlib.contextmanager
def install_signal_handlers(signal_numbers: Iterable[int], handler: Any) -> Iterator[None]:
    """Install `handler` for `signal_numbers` within the block. This is a no-op outside the main thread."""
    signal_numbers = signal_numbers if threading.current_thread() is threading.main_thread() else ()
    previous_handlers = {signal_number: signal.signal(signal_number, handler) for signal_number in signal_numbers}
    try:
        yield
    finally:
        for signal_number, previous_handler in previous_handlers.items():
            signal.signal(signal_number, previous_handler or signal.SIG_DFL)


def spawn_process(target: Callable[..., None], *args: Any, daemon: bool) -> BaseProcess:
    """Run `target(*args)` in a fresh interpreter."""
    process = SPAWN_CONTEXT.Process(target=_run_child, args=(target, args), daemon=daemon)
    # A spawned child would first re-run the user's script, which may import torch or lack a main guard.
    main_module = sys.modules["__main__"]
    sys.modules["__main__"] = types.ModuleType("__main__")
    try:
        with install_signal_handlers(CHECKPOINT_SIGNALS, signal.SIG_IGN):  # the child inherits this
            process.start()
    finally:
        sys.modules["__main__"] = main_module
    return process


def describe_exit(process: BaseProcess) -> str:
    """Wait for `process`, and describe its exit status or signal."""
    process.join(5)
    exit_code = process.exitcode
    if exit_code is None or exit_code >= 0:
        return f"exit status {exit_code}"
    hint = ", often caused by an out-of-memory condition" if exit_code == -9 else ""
    return f"signal {-exit_code}, {signal.strsignal(-exit_code)}{hint}"


def _run_child(target: Callable[..., None], args: tuple[Any, ...]) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    target(*args)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def limit_openmp_spinning() -> None:
    """Make idle OpenMP threads sleep after microseconds instead of milliseconds. Call it before importing torch.

    On oversubscribed cores, a spinning thread delays the thread that it is waiting for.
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
