"""Counts the steps that other runs spent on a run's initial weights (`run.init_from`) and demonstration (`path`)."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wanderlust.storage.log_reader import read_log
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path
from wanderlust.utils.run_format import flatten_config, is_trial, read_meta
from wanderlust.utils.yaml_io import read_document


def get_source_steps(directory: Path, meta: Mapping[str, Any], settings: Mapping[str, Any]) -> int | None:
    """Return the source steps of the trial in `directory`: 0 if it has no source, and None if they are unknown.

    Training records the count in `meta`. Without that entry, it is derived from the sources in the flattened
    `settings`.
    """
    if "source_steps" in meta:
        recorded_steps: int | None = meta["source_steps"]
        return recorded_steps
    origin = meta.get("init_from")
    if settings.get("run.init_from") and not origin:
        return None
    step_counts = [_count_weight_steps(origin)]
    if path := settings.get(f"{settings.get('agent')}.path"):
        exploration_directory = _find_exploration_directory(expand_path(path), directory, settings)
        # Weights from the trial that found the trajectory already include the steps of its exploration phase.
        if not (origin and Path(origin["file"]).resolve().is_relative_to(exploration_directory.resolve())):
            step_counts.append(_count_exploration_steps(exploration_directory))
    return _sum_counts(step_counts)


def read_source_steps(directory: Path) -> int | None:
    """Return `get_source_steps` for the files in `directory`."""
    if not is_trial(directory):
        return 0
    return get_source_steps(
        directory, read_meta(directory), flatten_config(read_document(directory / "config.yaml").value)
    )


def describe_source_steps(source_steps: int | None) -> str:
    """Format `source_steps` for a label. The result is empty for a run that has no source."""
    if source_steps is None:
        return "unknown source steps"
    return f"{source_steps:,} source steps" if source_steps else ""


def _count_weight_steps(origin: Mapping[str, Any] | None) -> int | None:
    """Count the cumulative training steps of `origin`, the nested entry `init_from` of meta.json."""
    if not origin:
        return 0
    weights_path = Path(origin["file"])
    trial_directory = weights_path.parent.parent if weights_path.parent.name == "checkpoints" else weights_path.parent
    inherited_steps = _count_weight_steps(origin.get("init_from"))
    # Only the source's files record its demonstration, and they may have been deleted.
    with contextlib.suppress(UserError):
        if is_trial(trial_directory) and read_meta(trial_directory).get("init_from") == origin.get("init_from"):
            inherited_steps = read_source_steps(trial_directory)
    return _sum_counts([origin.get("step"), inherited_steps])


def _find_exploration_directory(path: Path, directory: Path, settings: Mapping[str, Any]) -> Path:
    """Return the trial directory of the demonstration `path`. A path under `run.out` is first resolved relative to the
    trial's `directory`, since both may have been moved together."""
    output_directory = expand_path(settings.get("run.out", "runs"))
    parents = directory.resolve().parents
    candidates = [path]
    if path.is_relative_to(output_directory) and len(parents) > 2:
        candidates.insert(0, parents[2] / path.relative_to(output_directory))
    resolved_path = next((candidate for candidate in candidates if candidate.exists()), path)
    return resolved_path.parent if resolved_path.is_file() else resolved_path


def _count_exploration_steps(exploration_directory: Path) -> int | None:
    try:
        steps = read_log(exploration_directory / "search.csv", ["step"])["step"]
    except UserError:
        return None
    return int(steps.max()) if len(steps) else None


def _sum_counts(counts: list[int | None]) -> int | None:
    """Return the sum of `counts`, or None if any is unknown."""
    return None if None in counts else sum(filter(None, counts))
