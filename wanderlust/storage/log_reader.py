"""Reads CSV logs, including those that a crash has truncated or a spreadsheet program has saved again."""

import csv
import io
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from wanderlust.utils.errors import UserError
from wanderlust.utils.files import read_text

_INTEGER_COLUMNS = {"step", "steps", "room", "length"}
_SORT_COLUMNS = ("step", "env")
_TEXT_COLUMNS = ("policy", "level", "layout")
_REQUIRED_COLUMNS = {  # these must exist, and must have no empty cells
    "episodes.csv": ("step", "seconds", "score", "reward"),
    "updates.csv": ("step", "seconds"),
    "evaluations.csv": ("step", "seconds", "score"),
    "levels.csv": ("step", "regret", "walls", "layout"),
    "search.csv": ("step", "seconds", "best_score", "cells"),
    "rooms.csv": ("step", "room"),
    "visits.csv": ("room", "x", "y", "steps"),
}
_NUMBER_PATTERN = r"\W*\d[\W\deE]*"  # matches a number in any locale's format
_UNNAMED_PREFIX = " "  # of the generated name of a column without a header; real names are stripped


def read_log(path: Path, columns: Collection[str] | None = None, include_user_columns: bool = False) -> pd.DataFrame:
    """Return the log at `path`, with its rows in the order in which training wrote them.

    `columns` restricts the result to those of them that exist, plus `step` and `env`. With `include_user_columns`,
    text columns that a user has added to the file are returned too.
    """
    text, separator, header = _read_text_and_header(path)
    required_names = _REQUIRED_COLUMNS.get(path.name, ("step",))
    if not set(required_names) <= set(header) or len(set(header)) < len(header):
        raise UserError(
            f"the first line of {path} must be a header with unique column names that include "
            f"{', '.join(required_names)}, got {','.join(header)[:80]!r}"
        )
    text = _drop_incomplete_line(text, separator, header)
    if text.count(separator) != text.count("\n") * (len(header) - 1):
        _check_cell_counts(path, text, separator, len(header))

    selected_names = [
        name
        for name in header
        if (include_user_columns or not _is_unnamed(name)) and (columns is None or name in (*columns, *_SORT_COLUMNS))
    ]
    decimal_mark = "," if separator != "," and "," in text else "."
    try:
        table = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            decimal=decimal_mark,
            header=0,
            names=header,
            usecols=selected_names,
            converters={name: lambda cell: cell or None for name in _TEXT_COLUMNS if name in selected_names},
            low_memory=False,
        ).dropna(how="all")
    except ValueError as error:
        raise UserError(f"{path} is not valid CSV: {str(error).strip()}") from error
    if decimal_mark == ",":
        _replace_decimal_commas(path, table)

    parsed_columns = {}
    for name in selected_names:
        cells = table[name]
        if name in _TEXT_COLUMNS:
            parsed_columns[name] = cells
        elif _is_unnamed(name) or (name not in required_names and _is_text(cells)):
            if include_user_columns and cells.count():
                parsed_columns[name] = cells
        else:
            parsed_columns[name] = _parse_numbers(path, cells, name in required_names)
    table = pd.DataFrame(parsed_columns)
    if sort_names := [name for name in _SORT_COLUMNS if name in table]:  # a user may have sorted by another column
        table = table.sort_values(sort_names, kind="stable")
    return table.reset_index(drop=True)


def read_log_columns(path: Path) -> list[str]:
    """Return the column names of the log at `path`, in lower case."""
    _, _, header = _read_text_and_header(path)
    return [name for name in header if not _is_unnamed(name)]


def _read_text_and_header(path: Path) -> tuple[str, str, list[str]]:
    """Return the text of `path`, its separator and its column names."""
    text = read_text(path).lstrip()
    if text[:4].lower() == "sep=":  # Excel's separator declaration
        text = text.partition("\n")[2]
    header_line = text[: text.find("\n")] if "\n" in text else text
    separator = max(",;\t", key=header_line.count)
    names = [name.strip().strip('"').lower() for name in header_line.split(separator)]
    return text, separator, [name or f"{_UNNAMED_PREFIX}{index}" for index, name in enumerate(names)]


def _is_unnamed(name: str) -> bool:
    return name.startswith(_UNNAMED_PREFIX)


def _drop_incomplete_line(text: str, separator: str, header: list[str]) -> str:
    """Remove an unterminated last row from `text` if it lacks cells, and otherwise terminate it."""
    last_line = text[text.rfind("\n") + 1 :]
    if not last_line or "\n" not in text:
        return text
    lacks_cells = last_line.count(separator) < len(header) - 1
    lacks_last_value = last_line.endswith(separator) and not _is_unnamed(header[-1])
    return text[: -len(last_line)] if lacks_cells or lacks_last_value else text + "\n"


def _check_cell_counts(path: Path, text: str, separator: str, column_count: int) -> None:
    try:
        for line_number, cells in enumerate(csv.reader(io.StringIO(text), delimiter=separator), start=1):
            if "".join(cells).strip() and len(cells) != column_count:
                raise UserError(f"{path}, line {line_number}: {len(cells)} cells, but the header has {column_count}")
    except csv.Error as error:
        raise UserError(f"{path} is not valid CSV: {error}") from error


def _replace_decimal_commas(path: Path, table: pd.DataFrame) -> None:
    """Replace decimal commas in place, in the numeric columns of `table` that pandas could not parse. A point in such
    a column is a thousands separator, which is rejected."""
    for name in table.columns:
        cells = table[name]
        if name in _TEXT_COLUMNS or cells.dtype.kind != "O" or _is_text(cells):
            continue
        if cells.astype(str).str.contains(".", regex=False).any():
            raise UserError(
                f"{path} has decimal commas, but the column {name} contains points. "
                "Save it without thousands separators."
            )
        table[name] = cells.str.replace(",", ".")


def _is_text(cells: pd.Series) -> bool:
    return cells.dtype.kind == "O" and cells.count() > 0 and not cells.astype(str).str.fullmatch(_NUMBER_PATTERN).any()


def _parse_numbers(path: Path, cells: pd.Series, is_required: bool) -> pd.Series:
    numbers = pd.to_numeric(cells, errors="coerce")
    is_invalid = ~numbers.abs().lt(np.inf) & (cells.notna() | is_required)
    if cells.name in _INTEGER_COLUMNS and numbers.dtype.kind != "i":  # a point can only be a thousands separator
        is_invalid |= numbers % 1 != 0
    if is_invalid.any():
        row_index = int(cells.index[is_invalid][0])
        expected_type = "an integer" if cells.name in _INTEGER_COLUMNS else "a number"
        raise UserError(
            f"{path}, row {row_index + 1}: {cells.name} must be {expected_type}, got {str(cells[row_index])[:40]!r}"
        )
    return numbers
