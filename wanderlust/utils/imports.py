"""`--import`, the only way in which a command executes user code."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path

from wanderlust.utils.errors import UserError
from wanderlust.utils.files import expand_path

imported_modules: list[str] = []  # subprocesses repeat these imports


def import_code(name: str) -> None:
    """Import `name`, which is the path of a Python file or the name of an installed module."""
    module_name = name
    if name.lower().endswith(".py") or not all(component.isidentifier() for component in name.split(".")):
        name = str(path := expand_path(name).absolute())
        module_name = _make_importable(path)
    try:
        importlib.import_module(module_name)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == name]
        line_text = f", line {frames[-1].lineno}" if frames else ""
        error_type = "" if isinstance(error, UserError) else f"{type(error).__name__}: "
        raise UserError(f"cannot import {name}{line_text}: {error_type}{error}") from error
    if name not in imported_modules:
        imported_modules.append(name)


def _make_importable(path: Path) -> str:
    """Add the directory of `path` to `sys.path`, for sibling imports and workers, and return the module name."""
    if path.suffix != ".py" or "." in path.stem or not path.is_file():
        raise UserError(f"cannot import {path}: it must be an existing file named like my_bonus.py, with one dot")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # last, so that it shadows no other module
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(path.stem) if path.stem != "__main__" else None
    if not (spec and spec.origin and Path(spec.origin).resolve() == path.resolve()):
        raise UserError(f"cannot import {path}: Python already has a module {path.stem}. Rename the file.")
    return path.stem
