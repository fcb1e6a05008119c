"""The training loop of all agents: step budget, logging, evaluation schedule and checkpoints."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch

from wanderlust.config.config import Config, replace_run_settings
from wanderlust.experiment.callback import Callback, Iteration
from wanderlust.experiment.recording.loggers import LoggerGroup
from wanderlust.experiment.recording.progress_bar import ProgressBar, format_scores
from wanderlust.experiment.recording.run_writer import IterationRows, RunWriter
from wanderlust.experiment.result import Result, describe_result, get_scores, read_finished_result
from wanderlust.experiment.setup.resources import LOCAL_LOCK_TIMEOUT, ResourceAllocation
from wanderlust.experiment.setup.resume import prepare_resume
from wanderlust.experiment.setup.warm_start import load_pretrained_weights
from wanderlust.experiment.signals import PendingSignals, defer_signals
from wanderlust.experiment.trial import Trial
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.console import print_message
from wanderlust.utils.devices import ComputeConfig, configure_torch
from wanderlust.utils.errors import Interrupted, RunError
from wanderlust.utils.host import disable_malloc_trimming, get_default_threads


def train_trial(
    config: Config, resources: ResourceAllocation | None = None, callback: Callback | None = None
) -> Result:
    """Start, resume or extend the trial with the seed `config.run.seed`.

    `resources` limits the cores and selects the device; with None, the trial may use the entire host. `callback` is
    called after each iteration.
    """
    run_directory = RunDirectory(config.directory)
    requested_config = config
    trial_name = f"seed {config.run.seed}"
    if resources:
        config = resources.apply_to_config(config)
        trial_name = f"{config.env.id} {config.label} {trial_name}"  # parallel jobs print to the same terminal
    run_directory.check_config(config)
    if result := read_finished_result(config):
        print_message(f"{trial_name}: already finished at step {result.steps:,}, {describe_result(result)}")
        return result

    compute = ComputeConfig.resolve(config.run.device, config.run.precision, config.run.cuda_graphs)
    thread_count = config.run.threads or get_default_threads()
    lock_timeout = resources.lock_timeout if resources else LOCAL_LOCK_TIMEOUT
    disable_malloc_trimming()
    with run_directory.acquire_lock(lock_timeout), configure_torch(compute, thread_count):
        run_directory.check_config(config)  # another process may have written the directory since the first check
        checkpoint, logs = prepare_resume(run_directory, config)
        resume_step = checkpoint["step"] if checkpoint else None
        # config.yaml must reproduce the entire run, so its budget is at least the number of completed steps.
        stored_budget = max(requested_config.run.steps, resume_step or 0)
        run_directory.write_config(replace_run_settings(requested_config, steps=stored_budget))
        writer = RunWriter(run_directory, config, logs)
        pending_rows = checkpoint.get("pending_rows") if checkpoint else None
        if checkpoint:
            print_message(f"{trial_name}: continuing from step {resume_step:,}")
        if changes := writer.record_start(compute, resume_step):
            print_message(
                f"Warning: since the last start, {'; '.join(changes)}. The run may differ from an uninterrupted run."
            )

        with _open_trial(config, compute, writer) as trial:
            if checkpoint:
                trial.load_state_dict(checkpoint)
                del checkpoint  # frees the second copy of the weights
                if not run_directory.best_weights_path.exists():
                    writer.best_weights.update_if_better(trial)
            else:
                if config.run.init_from:
                    run_directory.update_meta(**load_pretrained_weights(trial.agent, config, trial_name))
                writer.record_source_steps()
                trial.start_training()
                if config.run.eval_at_start:
                    _run_logged_evaluation(trial, writer, config, trial_name)
                writer.save_checkpoint(trial)
            progress_bar = ProgressBar(trial_name, trial.step, config.last_step, shares_terminal=bool(resources))
            loggers = LoggerGroup(config, trial.step)
            with defer_signals() as pending_signals, contextlib.closing(progress_bar), contextlib.closing(loggers):
                loop = _TrainingLoop(trial, writer, config, progress_bar, loggers, pending_signals, callback)
                loop.run_iterations(pending_rows)
            if trial.step < config.last_step:
                run_directory.update_meta(state="interrupted")
                result = Result(run_directory.path, trial.step, *get_scores(trial), stopped=True)
                print_message(
                    f"{trial_name}: stopped by the callback at step {trial.step:,}, {describe_result(result)}"
                )
                return result
            writer.record_completion(trial)

    result = Result(run_directory.path, trial.step, *get_scores(trial))
    print_message(f"{trial_name}: finished in {trial.seconds:,.0f} s, {describe_result(result)}")
    return result


@dataclass
class _TrainingLoop:
    """Runs the iterations of one trial, and the evaluations, callbacks and checkpoints between them."""

    trial: Trial
    writer: RunWriter
    config: Config
    progress_bar: ProgressBar
    loggers: LoggerGroup
    pending_signals: PendingSignals
    callback: Callback | None
    _checkpoint_time: float = field(default_factory=time.monotonic)
    _checkpoint_step: int | None = None

    def run_iterations(self, pending_rows: IterationRows | None) -> None:
        """Train until `config.last_step`, or until the callback stops the trial.

        `pending_rows` are the rows of an iteration whose checkpoint was saved before its evaluation completed.
        """
        self._checkpoint_step = self.trial.step
        stopped = self._complete_iteration(pending_rows) if pending_rows else False
        while not stopped and self.trial.step < self.config.last_step:
            rows = self.trial.run_iteration()
            self.writer.append_rows(rows)
            self.writer.record_visits(self.trial)
            stopped = self._complete_iteration({"updates": rows["updates"], "episodes": rows["episodes"]})
        if self.trial.step >= self.config.last_step:
            self._run_final_evaluation()

    def _complete_iteration(self, rows: IterationRows) -> bool:
        """Evaluate, report and save as scheduled. Return whether the callback stopped the trial."""
        trial = self.trial
        run_settings = self.config.run
        metrics = rows["updates"][0]
        evaluation_score = None
        if self._has_crossed_interval(run_settings.eval_every) and trial.agent.has_policy:
            evaluation_score = self._run_evaluation(rows)
        if rows["episodes"] or evaluation_score is not None:
            self.writer.best_weights.update_if_better(trial, evaluation_score)
        score = trial.episodes.score
        self.loggers.write_scalars(trial.step, {**metrics, "score": score, "evaluation": evaluation_score})
        self.progress_bar.show_progress(trial.step, format_scores(*get_scores(trial)))
        iteration = Iteration(
            self.config.directory, run_settings.seed, trial.step, score, evaluation_score, metrics, rows["episodes"]
        )
        try:
            if self.callback:
                self.callback(iteration)
        except Exception:
            self._save_checkpoint()  # preserves the completed iterations when user code raises
            raise

        # Read once: a signal that arrives later is handled after the next iteration.
        is_stopping = self.pending_signals.stop_signal or iteration.stopped or trial.step >= self.config.last_step
        if is_stopping or self._has_crossed_interval(run_settings.checkpoint_every) or self._needs_checkpoint():
            self._save_checkpoint()
            self._raise_if_stopped()  # a stop signal that arrived during the save needs no further checkpoint
        return iteration.stopped

    def _run_final_evaluation(self) -> None:
        """Evaluate the final weights if the budget ended between two scheduled evaluations.

        No checkpoint includes the result, so an extended run equals a run that had the larger budget from the start.
        """
        trial = self.trial
        if self.config.run.eval_every and trial.agent.has_policy and self.writer.last_evaluation_step != trial.step:
            evaluation_score = self._run_evaluation(None)
            self.writer.best_weights.update_after_final_evaluation(trial, evaluation_score)
            # W&B accepts each step only once.
            self.loggers.write_scalars(trial.step + 1, {"evaluation": evaluation_score})

    def _run_evaluation(self, pending_rows: IterationRows | None) -> float:
        """Evaluate, and handle signals at each step: an evaluation can take minutes and changes no training state."""

        def handle_signals() -> None:
            stop_signal = self.pending_signals.stop_signal
            if self._checkpoint_step != self.trial.step and (stop_signal or self._needs_checkpoint()):
                self._save_checkpoint(pending_rows)
            if stop_signal:
                self._raise_if_stopped()

        handle_signals()
        return _run_logged_evaluation(self.trial, self.writer, self.config, self.progress_bar.name, handle_signals)

    def _has_crossed_interval(self, interval: int | None) -> bool:
        """Return whether the last iteration reached or passed a multiple of `interval` steps."""
        step = self.trial.step
        return bool(interval and step // interval > (step - self.config.iteration_steps) // interval)

    def _needs_checkpoint(self) -> bool:
        elapsed_seconds = time.monotonic() - self._checkpoint_time
        return self.pending_signals.checkpoint_requested or elapsed_seconds >= self.config.run.checkpoint_seconds

    def _save_checkpoint(self, pending_rows: IterationRows | None = None) -> None:
        self.pending_signals.checkpoint_requested = False
        self.writer.save_checkpoint(self.trial, pending_rows)
        self._checkpoint_time = time.monotonic()
        self._checkpoint_step = self.trial.step

    def _raise_if_stopped(self) -> None:
        if stop_signal := self.pending_signals.stop_signal:
            print_message(
                f"{self.progress_bar.name}: stopped at step {self.trial.step:,}. Run the same command to resume."
            )
            raise Interrupted(stop_signal)


def _run_logged_evaluation(
    trial: Trial, writer: RunWriter, config: Config, trial_name: str, on_step: Callable[[], None] = lambda: None
) -> float:
    """Run and log an evaluation phase. Return the mean score of the agent's first policy."""
    rows = trial.run_evaluation(config.run.eval_episodes, on_step)
    writer.append_rows({"evaluations": rows})
    mean_score = statistics.fmean(row["score"] for row in rows if row["policy"] == rows[0]["policy"])
    print_message(f"{trial_name}: evaluation at step {trial.step:,}, score {mean_score:,.2f}")
    return mean_score


@contextlib.contextmanager
def _open_trial(config: Config, compute: ComputeConfig, writer: RunWriter) -> Iterator[Trial]:
    """Yield a new trial, close it on exit, and record any exception in meta.json."""
    trial = None
    try:
        with contextlib.closing(Trial(config, compute)) as trial:
            yield trial
    except BaseException as error:
        writer.record_failure(error, trial)
        if isinstance(error, MemoryError | torch.OutOfMemoryError):
            raise RunError(
                f"out of memory. Lower env.count ({config.env.count}), {config.agent}.rollout "
                f"({config.learner.rollout}) or a minibatch size. ({error})"
            ) from error
        raise
