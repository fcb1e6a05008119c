"""Text decoding, atomic writes and path validation."""

import contextlib
import io
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wanderlust.utils.errors import RunError, UserError

PARTIAL_PREFIX = ".partial-"  # the name prefix of an atomic write's temporary directory


def read_text(path: Path, max_bytes: int | None = None) -> str:
    """Read `path` as UTF-8 or UTF-16, with universal newlines. A file larger than `max_bytes` is an error."""
    try:
        with path.open("rb") as file:
            data = file.read(-1 if max_bytes is None else max_bytes + 1)
        if max_bytes is not None and len(data) > max_bytes:
            raise UserError(f"{path} is larger than the limit of {max_bytes:,} bytes. Is it the right file?")
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line_number}: this is not UTF-8 or UTF-16 text. Save it as UTF-8.") from error


@contextlib.contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert an OSError in the block into a RunError that names `path`."""
    try:
        yield
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror or error}") from error


@contextlib.contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is synced to disk and renamed to `path` if the block succeeds."""
    with wrap_write_errors(path):
        temporary_directory = Path(tempfile.mkdtemp(prefix=PARTIAL_PREFIX, dir=path.parent))
        try:
            temporary_path = temporary_directory / path.name
            temporary_path.touch()
            mode = temporary_path.stat().st_mode  # some writers would make the file private
            yield temporary_path
            temporary_path.chmod(mode)
            sync_to_disk(temporary_path)
            temporary_path.replace(path)
            if os.name == "posix":
                sync_to_disk(path.parent)
        finally:
            shutil.rmtree(temporary_directory, ignore_errors=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="\n")


def sync_to_disk(path: Path) -> None:
    file_descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(file_descriptor)
    finally:
        os.close(file_descriptor)


def prepare_output_path(path: Path, suffixes: tuple[str, ...]) -> None:
    """Check that `path` ends in one of `suffixes` and is writable, and create its parent directory."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"{path} must end in {' or '.join(suffixes)}")
    try:
        if path.is_dir():
            raise UserError(f"{path} is a directory")
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def expand_path(name: str | os.PathLike[str]) -> Path:
    """Expand ~ in `name`. An unknown user name, as in ~runs, is left unchanged."""
    return Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
