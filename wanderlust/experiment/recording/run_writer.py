"""Writes the output of a trial to its run directory: logs, checkpoints, weights and meta.json."""

import contextlib
from collections.abc import Mapping
from typing import Any

from wanderlust.config.config import Config
from wanderlust.experiment.recording.best_weights import BestWeights
from wanderlust.experiment.trial import Trial
from wanderlust.storage.log_writer import CsvLog, LogRow, write_visits
from wanderlust.storage.provenance import collect_provenance, list_provenance_changes
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.source_steps import get_source_steps
from wanderlust.storage.tensor_files import save_state
from wanderlust.storage.visit_history import is_snapshot_step, save_visits
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.errors import RunError, UserError
from wanderlust.utils.host import get_peak_memory
from wanderlust.utils.run_format import OPERATIONAL_KEYS, flatten_config

IterationRows = dict[str, list[LogRow]]  # by log name


class RunWriter:
    """The caller must hold the lock of `run_directory`, and `logs` must be truncated to the resumed checkpoint."""

    def __init__(self, run_directory: RunDirectory, config: Config, logs: dict[str, CsvLog]) -> None:
        self._run_directory = run_directory
        self._config = config
        self._logs = logs
        self.best_weights = BestWeights(run_directory, has_evaluations=bool(config.run.eval_every))

    @property
    def last_evaluation_step(self) -> int:
        """The step of the last evaluation in the log, or 0."""
        return self._logs["evaluations"].last_step

    def record_start(self, compute: ComputeConfig, resume_step: int | None) -> list[str]:
        """Write the hardware of `compute` and the library versions to meta.json.

        Return their changes since the previous start. `resume_step` is None for a new run, which has no changes.
        """
        previous_meta = self._run_directory.read_meta()
        provenance = collect_provenance(self._config.env.id, self._config.model, compute)
        changes = list_provenance_changes(previous_meta, provenance) if resume_step is not None else []
        change_history = previous_meta.get("changes", [])
        if changes:
            change_history = [*change_history, {"step": resume_step, "changed": changes}]
        self._run_directory.update_meta(state="running", error=None, **provenance, changes=change_history)
        return changes

    def append_rows(self, rows_by_log: Mapping[str, list[LogRow]]) -> None:
        for log_name, rows in rows_by_log.items():
            self._logs[log_name].append_rows(rows)

    def record_source_steps(self) -> None:
        """Write `source_steps` to meta.json at the start, since a source may later be extended, moved or deleted."""
        meta = self._run_directory.read_meta()
        meta.pop("source_steps", None)  # a stale value from an earlier start that saved no checkpoint
        source_steps = get_source_steps(self._run_directory.path, meta, flatten_config(self._config.to_dict()))
        self._run_directory.update_meta(source_steps=source_steps)

    def record_visits(self, trial: Trial) -> None:
        """Add the visit counts of `trial` to the visit history, if one is scheduled at `trial.step`."""
        if is_snapshot_step(trial.step, self._config.iteration_steps):
            visit_counts = trial.episodes.get_visit_counts()
            if len(visit_counts):
                save_visits(self._run_directory.path, trial.step, visit_counts)

    def save_checkpoint(self, trial: Trial, pending_rows: IterationRows | None = None) -> None:
        """Save the state of `trial`. Pass `pending_rows` during an evaluation, so that a resumed run repeats it."""
        settings = flatten_config(self._config.to_dict())
        for log in self._logs.values():
            log.sync_file()  # a checkpoint must count only rows that would survive a power failure
        state = trial.state_dict() | {"logs": self._get_row_counts()}
        state["settings"] = {key: value for key, value in settings.items() if key not in OPERATIONAL_KEYS}
        if pending_rows:
            state["pending_rows"] = pending_rows
        self.best_weights.save_weights(trial)
        self._run_directory.checkpoints.save_checkpoint(trial.step, state, self._config.run.keep_checkpoints)
        self._write_summary(trial)

    def record_completion(self, trial: Trial) -> None:
        """Save the final weights of `trial`, and mark the run as finished."""
        self._logs["evaluations"].sync_file()  # the final evaluation is logged after the last checkpoint
        self.best_weights.save_weights(trial)
        save_state(self._run_directory.weights_path, trial.agent.state_dict())
        # The summary is stale if an earlier process was killed directly after its last checkpoint.
        self._write_summary(trial, state="finished")

    def record_failure(self, error: BaseException, trial: Trial | None) -> None:
        """Write `error` to meta.json, and save any unsaved best weights of `trial`, which may have diverged since."""
        message = str(error) if isinstance(error, RunError | UserError) else f"{type(error).__name__}: {error}"
        with contextlib.suppress(RunError):  # a write error, such as a full disk, must not mask `error`
            if isinstance(error, KeyboardInterrupt):
                self._run_directory.update_meta(state="interrupted", error=None)
            else:
                self._run_directory.update_meta(state="failed", error=message)
            if trial and self.best_weights.has_unsaved_weights:
                self.best_weights.save_weights(trial)

    def _get_row_counts(self) -> dict[str, int]:
        return {log_name: log.row_count for log_name, log in self._logs.items()}

    def _write_summary(self, trial: Trial, **extra_fields: Any) -> None:
        write_visits(self._run_directory.path, trial.episodes.get_visit_counts())
        trial.agent.write_artifacts(self._run_directory.path, self._config.env.id)
        extra_fields |= trial.agent.get_metadata()
        peak_memory_mb = max(get_peak_memory() // 10**6, self._run_directory.read_meta().get("peak_memory_mb", 0))
        summary = trial.episodes.get_summary(trial.step, trial.seconds)
        self._run_directory.update_meta(
            **summary, rows=self._get_row_counts(), peak_memory_mb=peak_memory_mb, **extra_fields
        )
