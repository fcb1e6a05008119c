"""Compiled functions work with and without a writable cache directory."""

import errno
import runpy
from unittest import mock

import numba.extending
import numpy as np
import pytest

from tests.support import ROOT
from wanderlust.envs.atari import preprocessing


def load_on_read_only_file_system(path):
    # Numba tests each candidate directory by creating a temporary file in it.
    with mock.patch("tempfile.TemporaryFile", side_effect=OSError(errno.EROFS, "Read-only file system")):
        return runpy.run_path(str(ROOT / "wanderlust" / path))


@pytest.mark.parametrize("path", ["models/unique_patches.py", "envs/minigrid/multiroom_generation.py"])
def test_module_loads_without_cache(path):
    functions = filter(numba.extending.is_jitted, load_on_read_only_file_system(path).values())
    assert {function.stats.cache_path for function in functions} == {None}


def test_function_compiles_without_cache():
    append_frame = load_on_read_only_file_system("envs/atari/preprocessing.py")["_append_frame"]
    frame_stack = np.array([[0x04030201]], np.uint32)
    append_frame(np.array([[5]], np.uint8), frame_stack)
    assert frame_stack.item() == 0x05040302


def test_writable_directory_is_used_as_cache():
    assert preprocessing._append_frame.stats.cache_path
