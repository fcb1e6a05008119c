"""The tables of the `status` command: the progress of each trial, and a ranking of the sweep points."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from wanderlust.plots.analysis.comparisons import MethodComparison, compare_methods
from wanderlust.plots.analysis.runs import (
    SNAPSHOTS_TAG,
    describe_protocol_conflict,
    describe_variant,
    find_differing_keys,
    read_run,
)
from wanderlust.plots.analysis.score_history import ScoreHistory
from wanderlust.plots.tabulation.formats import Table, TableCell
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import read_text
from wanderlust.utils.locks import make_file_lock
from wanderlust.utils.run_format import SWEEPS_DIRECTORY, check_format, find_runs, iterate_trials

_STATES = ("finished", "running", "interrupted", "failed", "unstarted")


@dataclass
class TrialStatus:
    directory: Path
    budget: int = 0
    sweep_indices: dict[str, int] = field(default_factory=dict)  # the trial's index, by sweep name
    state: str = "unstarted"
    step: int = 0
    seconds: float | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    error_message: str = ""
    history: ScoreHistory | None = None


def read_statuses(root: Path) -> list[TrialStatus]:
    """Return the status of each trial under the directory `root`, including unstarted trials of its sweeps."""
    statuses: dict[Path, TrialStatus] = {}
    for manifest_path in sorted(root.glob(f"{SWEEPS_DIRECTORY}/*.json")):
        try:
            manifest = json.loads(read_text(manifest_path))
            check_format(manifest["format"], manifest_path)
            for trial in manifest["trials"]:
                directory = root / trial["folder"]
                status = statuses.setdefault(directory, TrialStatus(directory))
                status.sweep_indices[manifest_path.stem] = trial["index"]
                status.budget = max(status.budget, trial["steps"])
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise UserError(f"{manifest_path} is corrupt. Running its sweep again rewrites it.") from error
    if not statuses or any(iterate_trials(root)):
        for directory in find_runs([root]):
            status = statuses.setdefault(directory, TrialStatus(directory))
            try:
                _update_from_directory(status)
            except UserError as error:  # a corrupt trial must not prevent reporting the others
                status.state = "failed"
                status.error_message = str(error)
    return list(statuses.values())


def _update_from_directory(status: TrialStatus) -> None:
    run = read_run(status.directory)
    status.meta = run.meta
    status.budget = max(status.budget, run.settings.get("run.steps", 0))
    status.state = run.meta.get("state", "failed")
    status.error_message = (run.meta.get("error") or "").strip().rpartition("\n")[2]
    if len(updates := run.read_log("updates", ["seconds"])):
        status.step = int(updates["step"].iloc[-1])
        status.seconds = updates["seconds"].iloc[-1]
    episodes, has_all_episodes = run.read_episodes(["score"])
    status.history = ScoreHistory.from_logs(run, episodes, updates, has_all_episodes)
    if status.state == "running" and not _is_locked(status.directory):
        status.state = "failed"
        status.error_message = "its process no longer exists: it was killed, or its host failed"
    elif status.state == "finished" and status.step < status.budget:
        status.state = "interrupted"  # a sweep has since raised the budget


def _is_locked(directory: Path) -> bool:
    lock_path = directory / ".lock"
    if not lock_path.exists():
        return False
    try:
        with make_file_lock(lock_path, 0):
            return False
    except OSError:  # the lock is held, or the directory is read-only and the stored state cannot be verified
        return True


def build_progress_table(statuses: list[TrialStatus], root: Path) -> Table:
    """Return a table with one row for each of `statuses`. Trial paths are relative to `root`."""
    rows: list[list[TableCell]] = [
        [
            ",".join(map(str, status.sweep_indices.values())),
            str(status.directory.relative_to(root)),
            status.state,
            status.step,
            f"{min(status.step / max(status.budget, 1), 1):.0%}",
            status.seconds and status.seconds / 60,
            status.meta.get("peak_memory_mb"),
            *_get_latest_score(status),
            status.error_message,
        ]
        for status in statuses
    ]
    header = ["Index", "Trial", "State", "Steps", "Done", "Minutes", "Peak MB", "Score", "Measure", "At step", "Cause"]
    title = "The score is that of a trial's last evaluation, or else its training score at its last checkpoint."
    variants = [_describe_variant([status]) for status in statuses]
    return Table(title, header, rows).add_optional_column("Variant", variants)


def _get_latest_score(status: TrialStatus) -> tuple[TableCell, TableCell, TableCell]:
    """Return the score, its measure and its step, which includes any source steps."""
    history = status.history
    if history and history.evaluations:
        step = max(history.evaluations)
        return float(np.mean([score.mean_score for score in history.evaluations[step].values()])), "evaluation", step
    if status.meta.get("score") is None:
        return None, None, None
    start_step = history.start_step if history else 0
    return status.meta["score"], "training", start_step + status.meta.get("step", status.step)


def _describe_variant(statuses: list[TrialStatus]) -> str:
    return describe_variant(status.history.run for status in statuses if status.history)


def summarise_states(statuses: list[TrialStatus]) -> list[str]:
    """Return one line per state in `statuses`, with the trial count and each sweep's indices."""
    lines = []
    for state in _STATES:
        if trials := [status for status in statuses if status.state == state]:
            line = f"{state}: {len(trials)}"
            for sweep in sorted({sweep for trial in trials for sweep in trial.sweep_indices}):
                indices = (trial.sweep_indices[sweep] for trial in trials if sweep in trial.sweep_indices)
                line += f"; {sweep} {format_index_ranges(indices)}"
            lines.append(line)
    return lines


def format_index_ranges(indices: Iterable[int]) -> str:
    """Format `indices` for Slurm's --array option, as in "1-3,5"."""
    ranges: list[list[int]] = []
    for index in sorted(indices):
        if ranges and ranges[-1][1] == index - 1:
            ranges[-1][1] = index
        else:
            ranges.append([index, index])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges)


def build_ranking_table(statuses: list[TrialStatus]) -> tuple[Table, list[str]]:
    """Rank each environment's sweep points by the finished trials in `statuses`, at a common budget.

    Return the table, with the highest score first, and the notes on the comparison.
    """
    rows: list[list[TableCell]] = []
    variants = []
    notes = []
    for env_name, points in sorted(_group_by_sweep_point(statuses).items()):
        comparisons = compare_methods({point: _select_scored_histories(trials) for point, trials in points.items()})
        ranked_points: dict[str, MethodComparison | None] = {
            point: comparison
            for comparison in comparisons
            for point, _ in sorted(comparison.scores.items(), key=lambda item: -item[1].mean())
        }
        ranked_points |= {point: None for point in points if point not in ranked_points}
        for point, comparison in ranked_points.items():
            rows.append([env_name, *_build_ranking_cells(point, points[point], comparison)])
            variants.append(_describe_variant(points[point]))
        notes += [note for comparison in comparisons for note in comparison.notes]
        compared_runs = (
            history.run
            for comparison in comparisons
            for histories in comparison.histories.values()
            for history in histories
        )
        if conflict := describe_protocol_conflict(compared_runs):
            notes.append(conflict)
    header = ["Game", "Label", "Index", "Scored seeds", "Seeds", "Score", "Standard error", "Budget", "Measure"]
    return Table("Points by score.", header, rows).add_optional_column("Variant", variants), notes


def _group_by_sweep_point(statuses: list[TrialStatus]) -> dict[str, dict[str, list[TrialStatus]]]:
    """Group by environment and sweep point. Trials share a point only if they share their parent and settings."""
    trials_by_parent: dict[Path, list[TrialStatus]] = {}
    for status in statuses:
        trials_by_parent.setdefault(status.directory.absolute().parent, []).append(status)
    points_by_env: dict[str, dict[str, list[TrialStatus]]] = {}
    for parent, trials in trials_by_parent.items():
        runs = (trial.history.run for trial in trials if trial.history)
        differing_keys = [key for key in find_differing_keys(runs) if key != "run.steps"]
        for trial in trials:
            qualifiers = [f"{key}={trial.history.run.settings.get(key)}" for key in differing_keys if trial.history]
            point = f"{parent} ({', '.join(qualifiers)})" if qualifiers else str(parent)
            points_by_env.setdefault(parent.parent.name, {}).setdefault(point, []).append(trial)
    return points_by_env


def _build_ranking_cells(point: str, trials: list[TrialStatus], comparison: MethodComparison | None) -> list[TableCell]:
    label = Path(point).name + SNAPSHOTS_TAG * any(trial.meta.get("snapshots") for trial in trials)
    first_index = min((index for trial in trials for index in trial.sweep_indices.values()), default=None)
    if comparison is None:
        return [label, first_index, 0, len(trials), None, None, None, None]
    scores = comparison.scores[point]
    mean = float(scores.mean())
    standard_error = scores.std(ddof=1) / math.sqrt(len(scores)) if len(scores) > 1 else None
    return [label, first_index, len(scores), len(trials), mean, standard_error, comparison.budget, comparison.measure]


def _select_scored_histories(trials: list[TrialStatus]) -> list[ScoreHistory]:
    finished_histories = [trial.history for trial in trials if trial.state == "finished" and trial.history]
    return [history for history in finished_histories if len(history.training_scores) or history.evaluations]
