"""Writes a trial's CSV logs, which can be truncated to the step of a checkpoint."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from wanderlust.storage.log_reader import read_log
from wanderlust.utils.errors import UserError
from wanderlust.utils.files import sync_to_disk, wrap_write_errors, write_atomically, write_text

LogRow = Mapping[str, Any]
_INITIAL_COLUMNS = {  # a log without initial columns has no file until it has a row
    "episodes": ("step", "seconds", "env", "score", "reward", "intrinsic", "length", "rooms", "truncated"),
    "updates": ("step", "seconds", "rooms_total"),
    "rooms": ("step", "room"),
    "evaluations": (),
    "levels": (),
    "search": (),
    "restarts": (),
}
# The standard columns of episodes.csv, and the names to which `read_log` assigns a type.
_RESERVED_COLUMNS = {*_INITIAL_COLUMNS["episodes"], "steps", "room", "policy", "level", "layout"}


def get_info_column(name: str) -> str:
    """Return the column of episodes.csv for the key `name` of an environment's `info`."""
    return f"info_{name}" if name in _RESERVED_COLUMNS else name


class CsvLog:
    """An append-only CSV file of numbers, text and empty cells. A row with a new key adds a column."""

    def __init__(self, path: Path, initial_columns: Sequence[str]) -> None:
        """Read the file at `path` if it exists, without modifying it. A new log starts with `initial_columns`."""
        self._path = path
        self._is_optional = not initial_columns
        if path.exists():
            self._loaded_table = read_log(path, include_user_columns=True)
        else:
            self._loaded_table = pd.DataFrame(columns=[*initial_columns] or ["step"], dtype=int)
        self._columns = list(self._loaded_table.columns)
        self.row_count = len(self._loaded_table)
        self.last_step = int(self._loaded_table["step"].max()) if self.row_count else 0

    def count_rows(self, step: int) -> int:
        """Return the number of rows up to `step` that the file held when it was opened."""
        return int((self._loaded_table["step"] <= step).sum())

    def check_row_count(self, step: int, expected_count: int) -> None:
        """Raise `UserError` unless the file has `expected_count` rows up to `step`."""
        if (actual_count := self.count_rows(step)) != expected_count:
            raise UserError(
                f"{self._path} does not contain the {expected_count:,} rows that the checkpoint counted up to step "
                f"{step:,}, but {actual_count:,}. Restore the file, or train under another --name."
            )

    def truncate_after_step(self, step: int) -> None:
        """Delete the rows after `step`, and rewrite the others in their original order and format."""
        table = self._loaded_table[self._loaded_table["step"] <= step]
        self._loaded_table = self._loaded_table.iloc[:0].copy()  # frees the rows
        self.row_count = len(table)
        self.last_step = int(table["step"].max()) if self.row_count else 0
        if self._is_optional and not self.row_count:
            with wrap_write_errors(self._path):
                self._path.unlink(missing_ok=True)
        else:
            self._write_table(table)

    def append_rows(self, rows: Sequence[LogRow]) -> None:
        """Append `rows`. If they have new keys, the file is first rewritten with the new header."""
        if not rows:
            return
        names = dict.fromkeys(name for row in rows for name in row)
        original_names = {name.lower(): name for name in names}  # `read_log` converts names to lower case
        columns = [original_names.get(name, name) for name in self._columns]
        columns += [name for name in names if name not in columns]
        if columns != self._columns or not self.row_count:
            self._columns = columns
            self._write_table(read_log(self._path, include_user_columns=True) if self.row_count else self._loaded_table)
        with wrap_write_errors(self._path), self._path.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerows([_format_cell(row.get(name)) for name in columns] for row in rows)
        self.row_count += len(rows)
        self.last_step = rows[-1]["step"]

    def sync_file(self) -> None:
        with wrap_write_errors(self._path):
            if self.row_count:
                sync_to_disk(self._path)

    def _write_table(self, table: pd.DataFrame) -> None:
        table = table.reindex(columns=[name.lower() for name in self._columns]).astype(object)
        rows = table.where(table.notna(), None).itertuples(index=False)
        with (
            write_atomically(self._path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(self._columns)
            writer.writerows(map(_format_cell, row) for row in rows)


def open_logs(run_directory: Path) -> dict[str, CsvLog]:
    """Return every log of `run_directory`, by file stem."""
    return {name: CsvLog(run_directory / f"{name}.csv", columns) for name, columns in _INITIAL_COLUMNS.items()}


def write_visits(run_directory: Path, visits: np.ndarray) -> None:
    """Overwrite visits.csv in `run_directory` with the cumulative `visits`, whose rows are (room, x, y, steps)."""
    lines = "".join("{},{},{},{}\n".format(*row) for row in visits)
    write_text(run_directory / "visits.csv", "room,x,y,steps\n" + lines)


def _format_cell(value: float | str | None) -> str:
    """Format `value` idempotently: parsing the text and formatting it again gives the same text."""
    if value is None or isinstance(value, str):
        return value or ""
    rounded = value if value == int(value) else float(f"{value:.7g}")
    return str(int(rounded)) if rounded == int(rounded) else f"{rounded:.7g}"
