"""Snapshots of a trial's visit counts at steps such as 600k, from which heat maps of earlier steps are plotted."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
import pandas as pd

from wanderlust.utils.errors import UserError
from wanderlust.utils.files import wrap_write_errors, write_atomically

_SUBDIRECTORY = "visit-history"
_MIN_STEP = 1000


def is_snapshot_step(step: int, iteration_steps: int) -> bool:
    """Return whether the iteration of `iteration_steps` that ended at `step` reached a step with one significant
    digit, such as 600k."""
    unit: int = 10 ** (len(str(step)) - 1)
    return step >= _MIN_STEP and step // unit * unit > step - iteration_steps


def save_visits(directory: Path, step: int, visits: np.ndarray) -> None:
    """Save the snapshot of `step` in the trial `directory`. `visits` has the columns of visits.csv."""
    path = _get_snapshot_path(directory, step)
    with wrap_write_errors(path):
        path.parent.mkdir(exist_ok=True)
    with write_atomically(path) as temporary_path:
        np.savez_compressed(temporary_path, visits=visits)


def load_visits(directory: Path, max_step: float) -> pd.DataFrame | None:
    """Return the latest snapshot in the trial `directory` up to `max_step`, or None if there is none."""
    suffixes = (path.stem.removeprefix("step-") for path in (directory / _SUBDIRECTORY).glob("step-*.npz"))
    steps = [int(suffix) for suffix in suffixes if suffix.isdecimal() and int(suffix) <= max_step]
    if not steps:
        return None
    path = _get_snapshot_path(directory, max(steps))
    try:
        with path.open("rb") as file, np.load(file) as archive:
            return pd.DataFrame(archive["visits"], columns=["room", "x", "y", "steps"])
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is corrupt ({error}). Restore or delete the file.") from error


def _get_snapshot_path(directory: Path, step: int) -> Path:
    return directory / _SUBDIRECTORY / f"step-{step:012}.npz"
