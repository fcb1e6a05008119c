"""Executors that run trials on this host."""

import collections
import contextlib
import multiprocessing.connection
import os
import signal
from collections.abc import Mapping
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from wanderlust.config.config import Config
from wanderlust.experiment.signals import defer_signals
from wanderlust.launch.executors.base import TrialJob, TrialOutcome, attempt_trial
from wanderlust.utils.devices import assign_job_devices
from wanderlust.utils.errors import Interrupted, RunError
from wanderlust.utils.host import count_usable_cores
from wanderlust.utils.processes import SPAWN_CONTEXT, describe_exit, spawn_process


class InProcessExecutor:
    """Runs one queued trial per call of `poll_outcomes`, in this process."""

    def __init__(self) -> None:
        self._queue: collections.deque[tuple[int, Config]] = collections.deque()

    def submit_trials(self, trials: Mapping[int, Config]) -> None:
        self._queue += trials.items()

    def poll_outcomes(self) -> dict[int, TrialOutcome]:
        index, config = self._queue.popleft()
        return {index: attempt_trial(config)}

    def close(self) -> None:
        self._queue.clear()


class SubprocessExecutor:
    """Runs each trial in a new process, up to `job_count` in parallel, and forwards signals to those processes.

    `ProcessPoolExecutor` is unsuitable: one killed worker breaks the pool, and fails all other trials.
    """

    def __init__(self, job_count: int) -> None:
        self._job_count = job_count
        self._cores_per_job = max(1, count_usable_cores() // job_count)
        self._free_slots = list(range(job_count))
        self._queue: collections.deque[tuple[int, Config]] = collections.deque()
        self._running_processes: dict[Connection, tuple[int, int, BaseProcess]] = {}  # index, slot and process
        self._exit_stack = contextlib.ExitStack()
        self._pending_signals = self._exit_stack.enter_context(defer_signals())

    def submit_trials(self, trials: Mapping[int, Config]) -> None:
        self._queue += trials.items()

    def poll_outcomes(self) -> dict[int, TrialOutcome]:
        while self._queue and self._free_slots and not self._pending_signals.stop_signal:
            self._start_process(*self._queue.popleft(), self._free_slots.pop(0))
        ready_pipes = multiprocessing.connection.wait(list(self._running_processes), timeout=0.2)
        if self._pending_signals.checkpoint_requested and not self._pending_signals.stop_signal:
            self._forward_signal()
        if stop_signal := self._pending_signals.stop_signal:
            self._forward_signal()
            for _, _, process in self._running_processes.values():
                process.join()
            raise Interrupted(stop_signal)
        return dict(self._collect_outcome(pipe) for pipe in list(self._running_processes) if pipe in ready_pipes)

    def close(self) -> None:
        for _, _, process in self._running_processes.values():
            process.kill()
            process.join()
        self._exit_stack.close()

    def _start_process(self, index: int, config: Config, slot: int) -> None:
        device = assign_job_devices(config.run.device, self._job_count)[slot]
        job = TrialJob(config, self._cores_per_job, is_remote=False, device=device)
        pipe, child_pipe = SPAWN_CONTEXT.Pipe(duplex=False)
        self._running_processes[pipe] = index, slot, spawn_process(_run_job, job, child_pipe, daemon=False)
        child_pipe.close()

    def _forward_signal(self) -> None:
        self._pending_signals.checkpoint_requested = False
        for _, _, process in self._running_processes.values():
            if process.pid and process.is_alive():
                os.kill(process.pid, signal.SIGTERM if self._pending_signals.stop_signal else signal.SIGUSR1)

    def _collect_outcome(self, pipe: Connection) -> tuple[int, TrialOutcome]:
        index, slot, process = self._running_processes.pop(pipe)
        try:
            outcome = pipe.recv()
        except EOFError:
            outcome = RunError(f"the trial process exited without a result ({describe_exit(process)})")
        pipe.close()
        process.join()
        self._free_slots.append(slot)
        return index, outcome


def _run_job(job: TrialJob, pipe: Connection) -> None:
    try:
        pipe.send(job())
    except KeyboardInterrupt:
        pipe.send(RunError("the trial was stopped by a signal"))
