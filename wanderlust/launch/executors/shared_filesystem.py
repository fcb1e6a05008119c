"""Checks that the nodes of a cluster share the output directory. It does not import torch, so it starts quickly."""

import contextlib
import secrets
from collections.abc import Iterator
from pathlib import Path

import filelock

from wanderlust import __version__
from wanderlust.utils.files import wrap_write_errors
from wanderlust.utils.locks import make_file_lock


@contextlib.contextmanager
def create_storage_probe(output_directory: Path) -> Iterator[Path]:
    """Yield the path of a locked temporary file in `output_directory`, for `inspect_storage`."""
    probe_path = output_directory.absolute() / f".probe-{secrets.token_hex(8)}"
    with wrap_write_errors(output_directory):
        output_directory.mkdir(parents=True, exist_ok=True)
    lock = make_file_lock(probe_path, 0)
    try:
        with wrap_write_errors(output_directory):
            lock.acquire()
        yield probe_path
    finally:
        lock.release()
        probe_path.unlink(missing_ok=True)


def inspect_storage(probe_path: Path, version: str) -> str | None:
    """On a node, return an error message unless it has the package `version` and sees `probe_path` as locked."""
    if version != __version__:
        return f"has Wanderlust {__version__}, not {version}"
    if not probe_path.exists():
        return f"cannot access {probe_path.parent}, which all nodes must share under that path"
    try:
        with make_file_lock(probe_path, 0):
            return f"does not share the file locks in {probe_path.parent}. Mount it with flock support"
    except filelock.Timeout:
        return None
    except OSError as error:
        return f"cannot write to {probe_path.parent}: {error.strerror}"
