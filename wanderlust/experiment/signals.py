"""Defers signals until a checkpoint can be saved: after an iteration, or after an evaluation step."""

import contextlib
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass

from wanderlust.utils.errors import Interrupted
from wanderlust.utils.processes import CHECKPOINT_SIGNALS, STOP_SIGNALS, install_signal_handlers


@dataclass
class PendingSignals:
    """Signals that have been received but not yet handled."""

    stop_signal: int | None = None  # the signal number
    checkpoint_requested: bool = False


@contextlib.contextmanager
def defer_signals() -> Iterator[PendingSignals]:
    """Record signals in the yielded object.

    SIGINT, SIGTERM and SIGUSR2 request a checkpoint and a stop, and SIGUSR1 only a checkpoint. A SIGINT while a stop
    is pending raises `Interrupted` immediately.
    """
    pending_signals = PendingSignals()

    def record_signal(signal_number: int, frame: object) -> None:
        if signal_number == signal.SIGINT and pending_signals.stop_signal:
            raise Interrupted(signal_number)
        pending_signals.checkpoint_requested = True
        if signal_number in STOP_SIGNALS:
            pending_signals.stop_signal = signal_number
        if signal_number == signal.SIGINT:
            # `print` is not reentrant. The write fails if Ctrl-C has also terminated the pipe's reader, such as `tee`.
            with contextlib.suppress(OSError):
                os.write(2, b"\nSaving a checkpoint at the end of this iteration. Ctrl-C again stops immediately.\n")

    with install_signal_handlers(STOP_SIGNALS + CHECKPOINT_SIGNALS, record_signal):
        yield pending_signals
