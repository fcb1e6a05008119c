"""Numba compilation that does not depend on a writable file system."""

from collections.abc import Callable
from typing import cast

import numba


def compile_with_cache[Function: Callable[..., object]](function: Function) -> Function:
    """Apply `numba.njit` with its disk cache, or without it if no cache directory is writable."""
    try:
        return cast(Function, numba.njit(cache=True)(function))
    except RuntimeError:  # numba found no writable directory, so each process compiles the function again
        return cast(Function, numba.njit(function))
