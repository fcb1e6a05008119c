"""Build the shell command that reproduces a run."""

import shlex
from pathlib import Path

from wanderlust.envs.names import resolve_env_id
from wanderlust.plots.analysis.path_suffixes import make_absolute
from wanderlust.plots.analysis.runs import Run
from wanderlust.utils.errors import UserError
from wanderlust.utils.imports import imported_modules

_IMPORT_PLACEHOLDER = "YOUR_FILE.py"


def build_repeat_command(run: Run, relative_directory: Path) -> str:
    """Return the command for `run`. `relative_directory` is the run directory, relative to where the command runs."""
    working_directory = make_absolute(run.directory)
    for _ in relative_directory.parts:
        working_directory = working_directory.parent
    arguments = ["wanderlust"]
    for import_name in _get_imports(run):
        arguments += ["--import", _shorten_import(Path(import_name), working_directory)]
    return shlex.join([*arguments, "--config", str(relative_directory / "config.yaml"), "--out", "repeated"])


def _get_imports(run: Run) -> list[str]:
    """Return the recorded imports of `run`. If it has none, as when started by a script, use this process's."""
    return list(run.meta.get("imports") or imported_modules or [_IMPORT_PLACEHOLDER] * _needs_user_code(run))


def _needs_user_code(run: Run) -> bool:
    try:
        resolve_env_id(run.env_id)
    except UserError:
        return True
    return bool(run.meta.get("own_models"))


def _shorten_import(path: Path, working_directory: Path) -> str:
    """Return `path` relative to `working_directory`, or only its name, since the report has no absolute paths."""
    return str(path.relative_to(working_directory)) if path.is_relative_to(working_directory) else path.name
