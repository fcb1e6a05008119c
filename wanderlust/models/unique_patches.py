"""Finds the unique patches that a convolution reads in a batch of maps, with a hash table compiled by numba.

The inner loops use unsigned indices, so that numba omits its check for negative ones.
"""

import numba
import numpy as np

from wanderlust.utils.compilation import compile_with_cache

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ (Fibonacci hashing), which mixes all bits into the high bits


@compile_with_cache
def find_unique_patches(
    maps: np.ndarray, kernel_size: int, stride: int, padding: int, max_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Deduplicate the patches of the unsigned `maps` (B, H, W, words), for a convolution with `kernel_size`, `stride`
    and zero `padding`.

    Return the flattened unique patches in order of first occurrence, and the 1-based patch id of each output position,
    (B, rows, columns). If there are more than `max_count` unique patches, the first array is empty.
    """
    batch_size, height, width, word_count = maps.shape
    row_count = (height + 2 * padding - kernel_size) // stride + 1
    column_count = (width + 2 * padding - kernel_size) // stride + 1
    flat_rows = maps.reshape(batch_size, height, width * word_count)
    padded = np.zeros((height + 2 * padding, (width + 2 * padding) * word_count), maps.dtype)
    patch_ids = np.empty((batch_size, row_count, column_count), np.uint32)
    # Row `unique_count` of `patches` is scratch space for the current patch.
    patches = np.empty((max_count + 1, kernel_size * kernel_size * word_count), maps.dtype)
    unique_count = 0
    multipliers = np.full(patches.shape[1], _HASH_MULTIPLIER).cumprod()
    hash_bits = int(np.log2(max_count + 1)) + 2
    slots = np.zeros(1 << hash_bits, np.uint32)  # patch ids, with linear probing; 0 marks an empty slot
    for sample_index in range(batch_size):
        for row in range(height):
            for offset in range(width * word_count):
                word = flat_rows[sample_index, row, offset]
                padded[np.uintp(padding + row), np.uintp(padding * word_count + offset)] = word
        for row in range(row_count):
            for column in range(column_count):
                top = row * stride
                left = column * stride * word_count
                digest = _copy_and_hash_patch(padded, top, left, kernel_size, patches, unique_count, multipliers)
                slot = int(digest >> np.uint64(64 - hash_bits)) & (len(slots) - 1)
                while slots[slot] and _are_rows_different(patches, slots[slot] - 1, unique_count):
                    slot = (slot + 1) & (len(slots) - 1)
                if not slots[slot]:
                    if unique_count == max_count:
                        return patches[:0], patch_ids
                    unique_count += 1
                    slots[slot] = unique_count
                patch_ids[sample_index, row, column] = slots[slot]
    return patches[:unique_count], patch_ids


@numba.njit(inline="always")
def _copy_and_hash_patch(
    padded: np.ndarray,
    top: int,
    left: int,
    kernel_size: int,
    patches: np.ndarray,
    patch_index: int,
    multipliers: np.ndarray,
) -> np.uint64:
    """Copy the patch at (`top`, `left`) of `padded` to `patches[patch_index]`, and return its hash."""
    digest = np.uint64(0)
    words_per_row = patches.shape[1] // kernel_size
    for row in range(kernel_size):
        for offset in range(words_per_row):
            word = np.uint64(padded[np.uintp(top + row), np.uintp(left + offset)])
            word_index = np.uintp(row * words_per_row + offset)
            patches[np.uintp(patch_index), word_index] = word
            digest += (word ^ word >> np.uint64(29)) * multipliers[word_index]
    return digest


@numba.njit(inline="always")
def _are_rows_different(patches: np.ndarray, row_a: int, row_b: int) -> bool:
    difference = np.uint64(0)
    for word_index in range(patches.shape[1]):
        difference |= patches[np.uintp(row_a), word_index] ^ patches[np.uintp(row_b), word_index]
    return bool(difference)
