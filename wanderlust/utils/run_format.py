"""The format of run directories, which writers and readers share."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wanderlust import __version__
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path, read_text

FORMAT_VERSION = 1
SWEEPS_DIRECTORY = "sweeps"  # in the output directory; it holds the list of each sweep's trials
SCORE_WINDOW = 100  # a run's score is the mean of this many latest episodes
# These settings control how and where a trial runs, but not its algorithm. They may change when it is resumed.
OPERATIONAL_KEYS = {
    *("env.workers", "env.timeout", "run.steps", "run.trials", "run.jobs", "run.out", "run.name", "run.log"),
    *("run.device", "run.precision", "run.cuda_graphs", "run.threads"),
    *("run.checkpoint_seconds", "run.checkpoint_every", "run.keep_checkpoints"),
    *("run.eval_every", "run.eval_episodes", "run.eval_at_start", "env.eval_levels", "env.eval_max_steps"),
}


def flatten_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the nested `config` with dotted keys, such as `ppo.lr`."""
    flattened_config: dict[str, Any] = {}
    for name, value in config.items():
        flattened_config |= (
            {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
        )
    return flattened_config


def check_format(format_version: object, source: object) -> None:
    """Raise a UserError that names `source` unless `format_version` is supported."""
    if not isinstance(format_version, int) or isinstance(format_version, bool) or format_version < 1:
        raise UserError(f"{source}: format must be a positive integer, got {format_version!r:.40}")
    if format_version > FORMAT_VERSION:
        raise UserError(
            f"{source} has format {format_version}, and Wanderlust {__version__} supports formats up to "
            f"{FORMAT_VERSION}. Upgrade Wanderlust to open it."
        )


def read_meta(directory: Path) -> dict[str, Any]:
    """Return the contents of meta.json in the trial directory `directory`."""
    path = directory / "meta.json"
    try:
        meta = json.loads(read_text(path, 2**20))
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is corrupt: {error}") from error
    check_format(meta.get("format") if isinstance(meta, dict) else None, path)
    return dict(meta)


def find_runs(directories: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return each trial directory in or under `directories` once, with seeds in numerical order."""
    trials_by_real_path: dict[Path, Path] = {}
    for directory in (expand_path(name) for name in directories):
        if not os.path.isdir(directory):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            raise UserError(f"there is no directory {directory}")
        trials = list(iterate_trials(directory))
        if not trials:
            raise UserError(f"there is no run in {directory}: no subdirectory has both config.yaml and meta.json")
        for trial in sorted(trials, key=lambda path: (path.parent, len(path.name), path.name)):
            trials_by_real_path.setdefault(trial.resolve(), trial)
    return list(trials_by_real_path.values())


def is_trial(directory: Path) -> bool:
    return all(os.path.isfile(directory / name) for name in ("meta.json", "config.yaml"))  # noqa: PTH113


def iterate_trials(directory: Path) -> Iterator[Path]:
    """Yield the trial directories under `directory`. It follows symbolic links to runs that are stored elsewhere."""
    visited_paths = set()
    for current_directory, subdirectories, _ in os.walk(directory, followlinks=True):
        real_path = os.path.realpath(current_directory)
        is_new = real_path not in visited_paths
        is_trial_directory = is_trial(Path(current_directory))
        visited_paths.add(real_path)
        subdirectories[:] = sorted(subdirectories) if is_new and not is_trial_directory else []
        if is_new and is_trial_directory:
            yield Path(current_directory)
