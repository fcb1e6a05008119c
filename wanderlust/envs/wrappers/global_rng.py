"""Gives each environment a separate state of the global RNGs of Python, NumPy and, if it is imported, torch."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random.mtrand import get_bit_generator, set_bit_generator

from wanderlust.utils.seeds import GLOBAL_RNG_LOCK


def _get_torch_generator() -> Any:
    """Return torch's default generator, or None if torch is not imported."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


@contextlib.contextmanager
def preserve_global_rng() -> Iterator[None]:
    """Restore the global RNG states on exit. This is slow, so one block should enclose many `GlobalRNGState` blocks."""
    with GLOBAL_RNG_LOCK:
        python_state = random.getstate()
        bit_generator = get_bit_generator()
        numpy_state = np.random.get_state(legacy=False)
        torch_generator = _get_torch_generator()
        torch_state = torch_generator and torch_generator.get_state()
        try:
            yield
        finally:
            random.setstate(python_state)
            set_bit_generator(bit_generator)
            # NumPy generates normal samples in pairs, and `set_bit_generator` discards the cached second sample.
            if numpy_state["has_gauss"]:
                np.random.set_state(numpy_state)
            if torch_generator:
                torch_generator.set_state(torch_state)


class GlobalRNGState:
    """A context manager that installs one environment's global RNG states on entry, and saves them on exit.

    It does not restore the caller's states, so every use must be inside `preserve_global_rng`.
    """

    def __init__(self, seed: int) -> None:
        self._bit_generator = np.random.MT19937(0)
        self.set_seed(seed)

    def set_seed(self, seed: int) -> None:
        """Seed all global RNGs with `seed`, and leave them installed."""
        set_bit_generator(self._bit_generator)
        # Both libraries use MT19937, so without the extra word NumPy and Python would generate the same sequence.
        np.random.seed([*divmod(seed, 2**32), 1])
        random.seed(seed)
        self._torch_generator = _get_torch_generator()
        if self._torch_generator:
            self._torch_generator.manual_seed(seed)
        self._save_states()

    def __enter__(self) -> None:
        set_bit_generator(self._bit_generator)
        random.setstate(self._python_state)
        if self._torch_generator:
            self._torch_generator.set_state(self._torch_state)

    def __exit__(self, *exception_info: object) -> None:
        self._save_states()

    def _save_states(self) -> None:
        """Save the RNG states of Python and torch. NumPy updates `_bit_generator` in place, so it needs no copy."""
        self._python_state = random.getstate()
        self._torch_state: Any = self._torch_generator and self._torch_generator.get_state()
