"""The result of a trial, and its one-line summary."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from wanderlust.config.config import Config
from wanderlust.experiment.recording.progress_bar import format_scores
from wanderlust.experiment.trial import Trial
from wanderlust.storage.best_score import describe_regression, read_evaluation_means
from wanderlust.storage.run_directory import RunDirectory
from wanderlust.storage.source_steps import describe_source_steps, read_source_steps
from wanderlust.utils.errors import UserError


@dataclass(frozen=True)
class Result:
    """The result of a trial that finished or was stopped by a callback. As `os.PathLike`, it is the run directory."""

    folder: Path  # the run directory
    steps: int
    score: float | None  # mean of the last 100 training episodes; None if no episode ended
    rooms: int | None  # distinct rooms visited in training; None if the environment reports no rooms
    path_score: float | None = None  # score of Go-Explore's best trajectory, not of a policy
    stopped: bool = False  # whether a callback stopped the trial before the end of its budget

    def __fspath__(self) -> str:
        return str(self.folder)


def get_scores(trial: Trial) -> tuple[float | None, int | None, float | None]:
    """Return the current `score`, `rooms` and `path_score` of `trial`, as `Result` defines them."""
    return trial.episodes.score, trial.episodes.room_count, trial.agent.get_metadata().get("path_score")


def read_finished_result(config: Config) -> Result | None:
    """Return the stored result of the trial, or None unless it has finished at least `config.run.steps` steps."""
    meta = RunDirectory(config.directory).read_meta()
    if meta.get("state") != "finished" or meta["step"] < config.run.steps:
        return None
    return Result(config.directory, meta["step"], meta["score"], meta["rooms"], meta.get("path_score"))


def describe_result(result: Result) -> str:
    """Return the last evaluation score and the training score of `result`, each with its step."""
    run_directory = RunDirectory(result.folder)
    parts = [format_scores(result.score, result.rooms, result.path_score, result.steps)]
    with contextlib.suppress(UserError):  # a finished run is skipped even if its logs are corrupt
        if len(evaluations := read_evaluation_means(run_directory)):
            parts.insert(0, f"evaluation score {evaluations.iloc[-1]:,.2f} at step {evaluations.index[-1]:,}")
    if source_description := describe_source_steps(read_source_steps(run_directory.path)):
        parts.append(f"after {source_description}")
    summary = ", ".join(parts)
    regression = describe_regression(run_directory)
    return f"{summary}. {regression}" if regression else summary
