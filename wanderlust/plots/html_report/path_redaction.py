"""Remove absolute paths, which reveal user and directory names, from the text of the report."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PureWindowsPath

from wanderlust.plots.analysis.path_suffixes import find_unique_suffixes, make_absolute

_PREFIX_PATTERN = r"(?:~\w*|[A-Za-z]:|\.\.)?[/\\]"  # of a path that is absolute or leaves the working directory
_BOUNDARY_PATTERN = r"(?<![\w.*/\\~-])(?!//)"  # not within a word, a longer path or a URL
_COMPONENT_PATTERN = r"""[^\s/\\'",()\[\]]+"""


def make_relative_paths(directories: Iterable[Path], roots: Sequence[Path]) -> dict[Path, Path]:
    """Map `directories` to paths relative to the working directory, or else to the containing entry of `roots`."""
    working_directory = Path.cwd()
    home_directory = Path.home()
    root_suffixes = find_unique_suffixes(roots)
    relative_paths = {}
    for directory in directories:
        absolute_path = make_absolute(directory)
        root = next(root for root in roots if directory.is_relative_to(root))
        if absolute_path.is_relative_to(working_directory) and working_directory not in home_directory.parents:
            relative_paths[directory] = absolute_path.relative_to(working_directory)
        elif absolute_path.is_relative_to(home_directory) and home_directory.is_relative_to(make_absolute(root)):
            relative_paths[directory] = absolute_path.relative_to(home_directory)  # omits the user name
        else:
            relative_paths[directory] = root_suffixes[root] / directory.relative_to(root)
    return relative_paths


class PathRedactor:
    """Replaces each path in `replacements` with its value, and any other absolute path with its last component.

    Paths among `setting_values` are matched literally, so they are redacted even if they contain spaces.
    """

    def __init__(self, replacements: dict[Path, Path], setting_values: Iterable[object]) -> None:
        self._replacements = {path: _get_basename(path) for path in _find_paths(setting_values)}
        self._replacements |= {str(path): str(replacement) for path, replacement in replacements.items()}
        longest_first = sorted(self._replacements, key=len, reverse=True)
        literal_patterns = "".join(rf"{re.escape(path)}(?![\w-])|" for path in longest_first)
        generic_pattern = rf"{_PREFIX_PATTERN}(?:[/\\]*{_COMPONENT_PATTERN}[/\\]+)+{_COMPONENT_PATTERN}"
        self._pattern = re.compile(rf"{_BOUNDARY_PATTERN}(?:{literal_patterns}{generic_pattern})")

    def redact_paths(self, value: object) -> str:
        """Return `value` as text without absolute paths."""
        return self._pattern.sub(
            lambda match: self._replacements.get(match[0]) or _get_basename(match[0]), _format_value(value)
        )


def _format_value(value: object) -> str:
    """Format list items with str, since repr would double the backslashes in a path."""
    return f"[{', '.join(map(_format_value, value))}]" if isinstance(value, list) else str(value)


def _get_basename(path: str) -> str:
    return PureWindowsPath(path).name  # accepts both slashes and backslashes as separators


def _find_paths(values: Iterable[object]) -> Iterator[str]:
    for value in values:
        if isinstance(value, list):
            yield from _find_paths(value)
        elif isinstance(value, str) and re.match(_PREFIX_PATTERN, value) and _get_basename(value):
            yield value
