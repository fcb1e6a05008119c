"""A user's settings as dotted keys, each with its origin for error messages."""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from wanderlust.config.defaults import get_agent_entries
from wanderlust.utils.errors import UserError
from wanderlust.utils.yaml_io import Document, KeyPath, parse_document, read_document

SECTIONS = ("env", *get_agent_entries(), "motivation", "run")
# The names of command-line flags are also accepted as config keys and as keywords of `load_config`.
SHORT_KEYS = {"env": "env.id"} | {
    name: f"run.{name}" for name in ("steps", "seed", "trials", "jobs", "device", "out", "name", "log", "init_from")
}
_STRING_KEYS = {"env.id", "run.out", "run.name", "run.init_from"}  # `--set` does not parse their values as YAML


class Override(NamedTuple):
    """The value of one setting, and its origin, such as `--set` or `my.yaml, line 3`."""

    value: Any
    origin: str = ""

    @property
    def source(self) -> str:
        """The origin without its line number."""
        return self.origin.partition(", line ")[0]

    def make_error(self, message: str) -> UserError:
        """Return a `UserError` with the origin before `message`."""
        return UserError(f"{self.origin}: {message}" if self.origin else message)


Overrides = dict[str, Override]  # by dotted key


def make_overrides(values: Mapping[str, Any], get_origin: Callable[[KeyPath], str] = lambda key_path: "") -> Overrides:
    """Flatten the nested `values` to dotted keys. `get_origin` returns the origin of the value at a key path."""
    overrides: Overrides = {}
    for key_path, value in _iterate_leaves(values, ()):
        dotted_key = ".".join(key_path)
        key = SHORT_KEYS.get(dotted_key, dotted_key)
        override = Override(os.fspath(value) if isinstance(value, os.PathLike) else value, get_origin(key_path))
        if key in overrides:
            first_origin = overrides[key].origin
            raise override.make_error(f"{key} is set twice" + (f", first in {first_origin}" if first_origin else ""))
        overrides[key] = override
    return overrides


def read_overrides(path: Path) -> Overrides:
    """Read the settings in the YAML or JSON file at `path`."""
    document = read_document(path)
    if not isinstance(document.value, dict | None):
        raise UserError(f"{path} must contain a mapping of settings (`key: value` lines), got {document.value!r:.60}")
    return make_overrides(document.value or {}, lambda key_path: format_origin(path, document, key_path))


def format_origin(path: Path, document: Document, key_path: KeyPath) -> str:
    """Return `path`, followed by the line number of `key_path` if `document` has one."""
    return f"{path}, line {document.lines[key_path]}" if key_path in document.lines else str(path)


def parse_assignment(assignment: str) -> Overrides:
    """Parse one `assignment` of `--set`, which has the form `key=value`."""
    key, separator, text = (token.strip() for token in assignment.partition("="))
    if not (key and separator and text):
        raise UserError(f"--set takes key=value, such as ppo.lr=3e-4, got {assignment!r:.100}")
    value = text if SHORT_KEYS.get(key, key) in _STRING_KEYS else parse_document(text, f"--set {key}").value
    return make_overrides({key: value}, lambda key_path: "--set")


def _iterate_leaves(values: Mapping[str, Any], prefix: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    can_nest = prefix in ((), ("motivation",))  # the components of a combination are nested under `motivation`
    for key, value in values.items():
        is_section = not prefix and key in SECTIONS
        if is_section and value is None:  # an empty section
            continue
        if can_nest and isinstance(value, Mapping) and (value or is_section):
            yield from _iterate_leaves(value, (*prefix, str(key)))
        else:
            yield (*prefix, str(key)), value
