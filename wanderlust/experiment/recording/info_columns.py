"""Maps each key of an environment's `info` to a unique column of episodes.csv."""

import collections
import itertools
import re
import unicodedata
from collections.abc import Iterable, Mapping

from wanderlust.envs.wrappers.infos import KEY_SEPARATOR
from wanderlust.storage.log_writer import get_info_column

_SYMBOL_NAMES = {"+": "plus", "-": "minus"}


class InfoColumns:
    """`columns` maps keys to column names. An assignment never changes, so it is saved in checkpoints."""

    def __init__(self, columns: Mapping[str, str]) -> None:
        self.columns = dict(columns)

    def rename_keys[Value](self, values: Mapping[str, Value]) -> dict[str, Value]:
        """Return `values` with each `info` key replaced by its column name."""
        if new_keys := values.keys() - self.columns.keys():
            self._assign_columns(new_keys)
        return {self.columns[key]: value for key, value in values.items()}

    def _assign_columns(self, keys: Iterable[str]) -> None:
        default_names = {key: get_info_column(_normalize_key(key)) for key in keys}
        used_names = set(self.columns.values())
        name_counts = collections.Counter([*default_names.values(), *used_names])
        # A key that is already a valid column name has priority for that name.
        for key in sorted(default_names, key=lambda key: (key != _normalize_key(key), key)):
            column_name = default_names[key]
            if not column_name or name_counts[column_name] > 1:
                column_name = get_info_column(_normalize_key(_replace_symbols(key)) or "info")
            candidates = itertools.chain([column_name], (f"{column_name}_{suffix}" for suffix in itertools.count(2)))
            self.columns[key] = next(candidate for candidate in candidates if candidate not in used_names)
            used_names.add(self.columns[key])


def _normalize_key(key: str) -> str:
    return "_".join(re.sub(r"\W+", "_", part.lower()).strip("_") for part in key.split(KEY_SEPARATOR))


def _replace_symbols(key: str) -> str:
    def get_symbol_name(match: re.Match[str]) -> str:
        return f" {_SYMBOL_NAMES.get(match[0]) or unicodedata.name(match[0], '')} "

    return re.sub(rf"[^\w{KEY_SEPARATOR}]", get_symbol_name, key)
