"""File locks, which the operating system releases when their process exits."""

import errno
from pathlib import Path
from typing import Any

import filelock


class _SystemLock(filelock.FileLock):
    def acquire(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().acquire(*args, **kwargs)
        except OSError as error:
            if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP):
                raise OSError(error.errno, "its file system is mounted without flock support") from error
            raise


def make_file_lock(path: Path, timeout: float) -> filelock.BaseFileLock:
    """Return a lock on `path` whose `acquire` raises `filelock.Timeout` after `timeout` seconds.

    It raises OSError on a file system without flock. A marker file would become stale if its process were killed.
    """
    return _SystemLock(path, timeout=timeout, fallback_to_soft=False)
