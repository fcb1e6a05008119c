"""An executor that runs trials as a Slurm job array, through submitit."""

import itertools
import signal
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import submitit

from wanderlust import __version__
from wanderlust.config.config import Config
from wanderlust.launch.executors.base import ExecutorConfig, TrialJob, TrialOutcome
from wanderlust.launch.executors.shared_filesystem import create_storage_probe, inspect_storage
from wanderlust.launch.executors.slurm_watcher import JobWatcher
from wanderlust.utils.console import print_message
from wanderlust.utils.errors import Interrupted, RunError, UserError

_DEFAULT_TIME_LIMIT_MINUTES = 240
_SIGNAL_DELAY_SECONDS = 120  # before the time limit; must cover one iteration and one checkpoint
_MAX_REQUEUES = 1000
_MAX_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize
_MAX_POLL_INTERVAL_SECONDS = 600  # between calls of sacct


class _RequeueableTask(submitit.helpers.Checkpointable):
    """Submitit requeues this job on SIGUSR2, which precedes the time limit. It then resumes from its checkpoint."""

    def __call__(self, job: TrialJob) -> tuple[TrialOutcome]:
        try:
            return (job(),)
        except Interrupted as interruption:
            if interruption.signal == signal.SIGUSR2:  # the training loop deferred it until the checkpoint was saved
                signal.raise_signal(signal.SIGUSR2)
            raise SystemExit(128 + interruption.signal) from None  # on pre-emption, Slurm requeues if configured to


class SlurmExecutor:
    def __init__(self, executor_config: ExecutorConfig, output_directory: Path, cluster: str = "slurm") -> None:
        options = dict(executor_config.slurm)
        time_limit_minutes = options.pop("time", str(_DEFAULT_TIME_LIMIT_MINUTES))
        if not time_limit_minutes.isdecimal() or 60 * int(time_limit_minutes) <= _SIGNAL_DELAY_SECONDS:
            raise UserError(
                f"--slurm time must be an integer number of minutes > {_SIGNAL_DELAY_SECONDS // 60}, "
                f"got {time_limit_minutes}"
            )
        if executor_config.gpus % 1:
            raise UserError(f"--gpus must be an integer with --executor slurm, got {executor_config.gpus:g}")
        try:
            self._executor = submitit.AutoExecutor(
                output_directory / "slurm", cluster, slurm_max_num_timeout=_MAX_REQUEUES
            )
        except RuntimeError as error:
            raise UserError("Slurm's srun was not found on PATH. Run this on the cluster's login node.") from error
        self._executor.update_parameters(
            name="wanderlust",
            timeout_min=int(time_limit_minutes),
            cpus_per_task=executor_config.cpus,
            slurm_signal_delay_s=_SIGNAL_DELAY_SECONDS,
            # Slurm 22.05 to 23.02 does not pass --cpus-per-task to srun, which may then bind the trial to one core.
            slurm_setup=["export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK"],
            slurm_additional_parameters={"requeue": True, **options},
            **({"gpus_per_node": int(executor_config.gpus)} if executor_config.gpus else {}),
        )
        self._cpu_count = executor_config.cpus
        self._running_jobs = dict[int, Any]()
        self._watcher = JobWatcher(_MAX_POLL_INTERVAL_SECONDS)
        try:
            self._check_shared_storage(output_directory)
        except BaseException:
            self.close()
            raise

    def submit_trials(self, trials: Mapping[int, Config]) -> None:
        for indices in itertools.batched(trials, _MAX_ARRAY_SIZE, strict=False):
            trial_jobs = [TrialJob(trials[index], self._cpu_count, is_remote=True) for index in indices]
            try:
                jobs = self._executor.map_array(_RequeueableTask(), trial_jobs)
            except submitit.core.utils.FailedJobError as error:
                raise RunError(f"Slurm rejected the job array: {error}") from error
            self._running_jobs |= zip(indices, map(self._watch_job, jobs), strict=True)
            print_message(
                f"Submitted {len(jobs)} jobs, from id {jobs[0].job_id}. Their logs are in {self._executor.folder}"
            )

    def poll_outcomes(self) -> dict[int, TrialOutcome]:
        time.sleep(1)
        done_indices = [index for index, job in self._running_jobs.items() if job.done()]
        return {index: _read_outcome(self._running_jobs.pop(index)) for index in done_indices}

    def close(self) -> None:
        for job in self._running_jobs.values():
            job.cancel(check=False)

    def _watch_job(self, job: Any) -> Any:
        job.watcher = self._watcher
        self._watcher.register_job(job.job_id)
        return job

    def _check_shared_storage(self, output_directory: Path) -> None:
        print_message(f"Submitting a probe job to check that a compute node can access {output_directory.absolute()}")
        with create_storage_probe(output_directory) as probe_path:
            try:
                self._running_jobs[0] = self._watch_job(self._executor.submit(inspect_storage, probe_path, __version__))
                error_message = self._running_jobs[0].result()
            except submitit.core.utils.UncompletedJobError as error:
                raise UserError(
                    f"the storage check job was rejected or failed. Check --slurm. All nodes must share "
                    f"{output_directory.absolute()} and this Python installation.\n{error}"
                ) from error
        self._running_jobs.clear()
        if error_message:
            raise UserError(f"a node {error_message}")


def _read_outcome(job: Any) -> TrialOutcome:
    try:
        (outcome,) = job.result()
    except submitit.core.utils.UncompletedJobError:
        return RunError(f"Slurm job {job.job_id} ended as {job.state}; see {job.paths.stderr}")
    return outcome
