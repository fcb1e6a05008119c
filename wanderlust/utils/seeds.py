"""Seed derivation, and the lock on the global random generators."""

import threading
import zlib

import numpy as np

# Held while the global random generators are in use, so that calls in several threads are serialised.
GLOBAL_RNG_LOCK = threading.RLock()


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """Return an independent 63-bit seed for each combination of `seed`, `purpose` and `index`.

    It is a hash, because with `seed + index` environment 1 of trial 0 would equal environment 0 of trial 1.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1, np.uint64)[0]) >> 1


def sample_seed() -> int:
    """Sample a seed for a NumPy generator from torch's global generator, which the training loop seeds."""
    import torch  # imported here, so that environment workers do not load it

    return int(torch.randint(2**62, ()))
