"""Rolls a run directory back to its latest checkpoint, and backs up data that training would not reproduce."""

from typing import Any

from wanderlust.config.config import Config
from wanderlust.config.model_registry import get_custom_classes
from wanderlust.experiment.recording.episode_tracker import EpisodeTracker
from wanderlust.experiment.setup.preflight import check_weight_shapes
from wanderlust.storage.log_writer import CsvLog, open_logs
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.utils.console import print_message
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import wrap_write_errors

_BEFORE_FIRST_STEP = -1


def prepare_resume(run_directory: RunDirectory, config: Config) -> tuple[dict[str, Any] | None, dict[str, CsvLog]]:
    """Return the latest checkpoint in `run_directory`, or None for a new run, and the logs truncated to match it.

    Raises `UserError` if the checkpoint is inconsistent with `config` or with the logs.
    """
    meta = run_directory.read_meta()
    meta_step = meta.get("step", 0)
    logs = open_logs(run_directory.path)
    last_logged_step = max(log.last_step for log in logs.values())
    checkpoint = run_directory.checkpoints.load_latest_checkpoint(for_resume=True)
    if checkpoint is None:
        if last_logged_step or meta_step or run_directory.weights_path.exists():
            raise UserError(
                f"{run_directory.path} contains a run, but no checkpoint to resume from. "
                "Start a new run under another --name."
            )
    elif get_custom_classes(config.model) and not checkpoint["step"] and not meta_step:
        # The step-0 checkpoint has no training progress, and may stem from custom code that has since been fixed.
        checkpoint = None
    else:
        _check_checkpoint(checkpoint, run_directory, logs, config)
        # Rows after the checkpoint need no backup if they are from a killed run and will be reproduced by training.
        max_step = max(last_logged_step, meta_step)
        if not meta or meta_step > checkpoint["step"] or max_step > max(config.last_step, checkpoint["step"]):
            print_message(
                f"Note: the run up to step {max_step:,} is backed up in {run_directory.back_up_run(max_step)}"
            )
            # meta.json must not describe the rows that are truncated below.
            run_directory.update_meta(state="running", **_summarise_checkpoint(checkpoint))
        elif meta.get("step") == checkpoint["step"]:
            run_directory.update_meta(state="running", rows=checkpoint["logs"])  # excludes a final evaluation
        if run_directory.previous_best_path.exists():
            with wrap_write_errors(run_directory.best_weights_path):
                run_directory.previous_best_path.replace(run_directory.best_weights_path)
    for log_name, log in logs.items():
        log.truncate_after_step(_get_last_counted_step(checkpoint, log_name, log) if checkpoint else _BEFORE_FIRST_STEP)
    return checkpoint, logs


def _get_last_counted_step(checkpoint: dict[str, Any], log_name: str, log: CsvLog) -> int:
    """Return the step up to which `checkpoint` counted the rows of `log`.

    An evaluation at the step of the checkpoint may have been logged after the checkpoint was saved.
    """
    step: int = checkpoint["step"]
    if log_name == "evaluations" and log.count_rows(step - 1) == checkpoint["logs"][log_name]:
        return step - 1
    return step


def _summarise_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return the progress fields of meta.json at the step of `checkpoint`."""
    tracker = EpisodeTracker(len(checkpoint["episodes"]["totals"]))
    tracker.load_state_dict(checkpoint["episodes"])
    return tracker.get_summary(checkpoint["step"], checkpoint["seconds"]) | {"rows": checkpoint["logs"]}


def _check_checkpoint(
    checkpoint: dict[str, Any], run_directory: RunDirectory, logs: dict[str, CsvLog], config: Config
) -> None:
    if get_custom_classes(config.model):  # custom code may have changed since the checkpoint
        check_weight_shapes(config, checkpoint["agent"]["weights"])
    run_directory.check_checkpoint(checkpoint["settings"], config)
    for log_name, log in logs.items():
        log.check_row_count(_get_last_counted_step(checkpoint, log_name, log), checkpoint["logs"][log_name])
