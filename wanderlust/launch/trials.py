"""Validates trials, submits them to an executor and retries failures. A failed trial does not stop the others."""

import collections
import contextlib
import signal
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Literal

from wanderlust.config.config import Config, make_trial_config, replace_run_settings
from wanderlust.experiment.callback import Callback
from wanderlust.experiment.loop import train_trial
from wanderlust.experiment.recording.header import describe_experiment
from wanderlust.experiment.result import Result, describe_result, read_finished_result
from wanderlust.experiment.setup.preflight import check_feasibility
from wanderlust.experiment.setup.warm_start import check_source, find_source
from wanderlust.launch.executors.base import Executor, ExecutorConfig, TrialOutcome
from wanderlust.launch.executors.local import InProcessExecutor, SubprocessExecutor
from wanderlust.launch.job_count import choose_job_count
from wanderlust.launch.resume_config import merge_stored_config, print_inherited_settings
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.console import print_message
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import RunError, RunLockedError, UserError, require_package
from wanderlust.utils.files import expand_path
from wanderlust.utils.processes import CHECKPOINT_SIGNALS, install_signal_handlers


@install_signal_handlers(CHECKPOINT_SIGNALS, signal.SIG_IGN)  # only the training loop can save a checkpoint
def run_trials(
    config: Config,
    indices: Iterable[int],
    executor_config: ExecutorConfig | None = None,
    callback: Callback | None = None,
) -> list[Result]:
    """Train the trials of `config` with the 0-based `indices`, on the executor that `executor_config` selects.

    With a `callback`, the trials run sequentially in this process, and its exceptions propagate to the caller.
    """
    requested_trials = (make_trial_config(config, index) for index in indices)
    trials = {trial.run.seed: merge_stored_config(trial) for trial in requested_trials}
    job_count = 1 if callback and config.run.jobs == "auto" else config.run.jobs
    executor_config = check_trials(trials, executor_config or ExecutorConfig(), job_count)
    if callback and executor_config.job_count > 1:
        raise UserError(f"a callback requires sequential trials, got run.jobs={config.run.jobs}. Set jobs to 1.")
    _print_header(list(trials.values()), executor_config)
    print_inherited_settings(config, trials.values())
    if callback or (len(trials) == 1 and executor_config.executor == "local" and not executor_config.retries):
        return [train_trial(trial, callback=callback) for trial in trials.values()]
    return execute_trials(trials, executor_config, "seed")


def check_trials(
    trials: Mapping[int, Config],
    executor_config: ExecutorConfig,
    job_count: int | Literal["auto"],
    runs_on_this_host: bool = True,
) -> ExecutorConfig:
    """Run the preflight checks on `trials`, and return `executor_config` with `job_count` resolved.

    Finished trials are included in the job count, so that a resumed command gives each job the same thread count.
    With `runs_on_this_host=False`, the cores and memory of this host are not checked.
    """
    for trial in trials.values():
        run_directory = RunDirectory(trial.directory)
        run_directory.check_config(trial)
        edited_models = run_directory.find_edited_models(trial)
        if not read_finished_result(trial):
            _check_annealing(trial)
        elif edited_models:
            print_message(
                f"Warning: {run_directory.path} finished with different source code for {edited_models[0]}. "
                "Use another --name to train the current code."
            )
    distinct_configs = list({repr(replace_run_settings(trial, seed=0)): trial for trial in trials.values()}.values())
    is_local = runs_on_this_host and executor_config.executor == "local"
    if job_count == "auto":
        job_count = choose_job_count(distinct_configs, len(trials)) if is_local else 1
    job_count = min(job_count, len(trials))
    unfinished_count = sum(not read_finished_result(trial) for trial in trials.values())
    for config in distinct_configs:
        check_feasibility(config, max(1, min(job_count, unfinished_count)) if is_local else None)
        for logger_name in config.run.log:
            require_package(logger_name, f"--log {logger_name}")
    _check_sources(trials.values())
    return replace(executor_config, job_count=job_count)


@install_signal_handlers(CHECKPOINT_SIGNALS, signal.SIG_IGN)
def execute_trials(trials: Mapping[int, Config], executor_config: ExecutorConfig, key_name: str) -> list[Result]:
    """Run the unfinished `trials` with `executor_config`, and return the results of all, or raise if any failed.

    Messages identify a trial by `key_name`, such as "seed", and its key in `trials`.
    """
    outcomes: dict[int, TrialOutcome] = {
        key: result for key, trial in trials.items() if (result := read_finished_result(trial))
    }
    if outcomes:
        print_message(f"Already finished: {len(outcomes)} of {len(trials)} trials")
    if unfinished_trials := {key: trial for key, trial in trials.items() if key not in outcomes}:
        failure_counts = collections.Counter[int]()
        max_retries = executor_config.retries
        with contextlib.closing(_create_executor(executor_config, next(iter(unfinished_trials.values())))) as executor:
            executor.submit_trials(unfinished_trials)
            while len(outcomes) < len(trials):
                for key, outcome in executor.poll_outcomes().items():
                    # On a retry, the lock belongs to the failed attempt, and the file system has yet to release it.
                    has_stale_lock = isinstance(outcome, RunLockedError) and failure_counts[key] > 0
                    is_retryable = isinstance(outcome, RunError) or has_stale_lock
                    failure_counts[key] += is_retryable
                    if is_retryable and failure_counts[key] <= max_retries:
                        print_message(
                            f"Retry {failure_counts[key]} of {max_retries} for {key_name} {key}, after: {outcome}"
                        )
                        executor.submit_trials({key: trials[key]})
                        continue
                    outcomes[key] = outcome
                    if isinstance(outcome, Result) and not isinstance(executor, InProcessExecutor):
                        print_message(
                            f"[{len(outcomes)}/{len(trials)}] {trials[key].directory}: {describe_result(outcome)}"
                        )

    if errors := {key: outcome for key in trials if isinstance(outcome := outcomes[key], Exception)}:
        error_class = UserError if all(isinstance(error, UserError) for error in errors.values()) else RunError
        details = "".join(f"\n  {key_name} {key}: {error}" for key, error in errors.items())
        raise error_class(f"{len(errors)} of {len(trials)} trials failed:{details}")
    return [outcome for key in trials if isinstance(outcome := outcomes[key], Result)]


def _check_sources(trials: Iterable[Config]) -> None:
    """Check each distinct `run.init_from`. A trial that has saved weights no longer needs its source."""
    distinct_trials = {
        (repr(replace_run_settings(trial, seed=0)), find_source(trial)): trial
        for trial in trials
        if trial.run.init_from and not RunDirectory(trial.directory).has_weights()
    }
    for trial in distinct_trials.values():
        check_source(trial)


def _check_annealing(config: Config) -> None:
    anneal_updates = getattr(config.learner, "anneal_updates", None)
    if anneal_updates and config.last_step > (end_step := anneal_updates * config.iteration_steps):
        raise UserError(
            f"{config.agent}.anneal_updates={anneal_updates} anneals the learning rates to 0 at step {end_step:,}, "
            f"but the last step is {config.last_step:,}. Decrease --steps, or increase anneal_updates in a new run."
        )


def _create_executor(executor_config: ExecutorConfig, config: Config) -> Executor:
    if executor_config.executor == "ray":
        require_package("ray", "--executor ray")
        from wanderlust.launch.executors.ray_cluster import RayExecutor

        return RayExecutor(executor_config, expand_path(config.run.out))
    if executor_config.executor == "slurm":
        require_package("submitit", "--executor slurm")
        from wanderlust.launch.executors.slurm import SlurmExecutor

        return SlurmExecutor(executor_config, expand_path(config.run.out))
    # Retries need a subprocess, because a crash of the trial would also terminate this process.
    if executor_config.job_count > 1 or executor_config.retries:
        return SubprocessExecutor(executor_config.job_count)
    return InProcessExecutor()


def _print_header(trials: list[Config], executor_config: ExecutorConfig) -> None:
    config = trials[0]
    last_seed = trials[-1].run.seed
    backend_text = f"Executor {executor_config.executor}"
    if executor_config.executor == "local":
        compute = ComputeConfig.resolve(config.run.device, config.run.precision)
        backend_text = f"Device {compute.device} in {compute.precision}"
    seed_range = f"seed {last_seed}" if len(trials) == 1 else f"seeds {config.run.seed} to {last_seed}"
    print_message(describe_experiment(config))
    print_message(f"{backend_text}, {config.env.count} environments")
    print_message(f"Budget {config.run.steps:,} steps, {seed_range}, in {config.directory.parent}")
