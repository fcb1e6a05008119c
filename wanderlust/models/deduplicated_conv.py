"""CPU convolutions that compute each unique input patch once.

Most of a game's screen is identical between frames. In a minibatch of Atari frames, only about 1/15 of the first
layer's patches are unique, and 1/3 of the third layer's. A layer's output is therefore represented as a table of
unique feature vectors and a map of ids into that table, and the next layer deduplicates patches of ids. Outputs and
gradients equal those of dense convolutions, up to rounding.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wanderlust.utils.devices import disable_autocast

PIXEL_SCALES = {torch.uint8: 255, torch.int16: 32}  # divisors of raw (uint8) and mean-centred (int16) pixels
_MIN_PIXEL_COUNT = 2**15  # in a batch; below it, the fixed overhead of deduplication exceeds the saving
_MAX_UNIQUE_FRACTION = 0.7  # of a layer's patches; above it, the dense convolution is faster


def apply_convolutions(layers: Sequence[Any], images: Tensor) -> Tensor:
    """Apply `layers`, which alternate convolutions and activations, to `images` (B, C, H, W).

    Patches are deduplicated up to the first layer for which the dense convolution is faster.
    """
    pixel_count = images.numel() // min(images.shape[1], 4)  # every four channels cost as much as another pixel
    if not images.is_cpu or images.requires_grad or pixel_count < _MIN_PIXEL_COUNT:
        return _apply_dense(layers, images)
    max_unique_fraction = _MAX_UNIQUE_FRACTION
    if torch.is_autocast_enabled("cpu"):  # bf16 speeds up only the dense convolution
        max_unique_fraction /= 2
    feature_table = None
    keys = _view_as_words(images)  # the pixel bits for the first layer, and then ids into `feature_table`
    applied_layer_count = 0
    with disable_autocast(images):
        for convolution, activation in zip(layers[::2], layers[1::2], strict=True):
            patches, patch_ids = _deduplicate_patches(convolution, keys, max_unique_fraction)
            if not len(patches):
                break
            weight = convolution.weight
            if feature_table is None:
                inputs = torch.from_numpy(patches.view(np.uint8)).view(images.dtype).to(weight.dtype, copy=True)
                if images.dtype in PIXEL_SCALES:
                    inputs.div_(PIXEL_SCALES[images.dtype])
            else:
                inputs = _gather_features(feature_table, patches).flatten(1)
            feature_table = activation(F.linear(inputs, weight.permute(0, 2, 3, 1).flatten(1), convolution.bias))
            keys = patch_ids[..., None]
            applied_layer_count += 2
    maps = images if feature_table is None else _gather_features(feature_table, keys[..., 0]).permute(0, 3, 1, 2)
    return _apply_dense(layers[applied_layer_count:], maps)


def _apply_dense(layers: Sequence[nn.Module], maps: Tensor) -> Tensor:
    for layer in layers:
        maps = layer(maps)
    return maps


def _view_as_words(images: Tensor) -> np.ndarray:
    """Return the bytes of `images` as (B, H, W, words), in the widest unsigned type that divides a pixel's size."""
    pixels = images.permute(0, 2, 3, 1)
    pixel_bytes = pixels.reshape(-1).contiguous().view(torch.uint8).numpy().reshape(*pixels.shape[:3], -1)
    return pixel_bytes.view(f"u{math.gcd(pixel_bytes.shape[3], 8)}")


def _deduplicate_patches(
    convolution: nn.Conv2d, keys: np.ndarray, max_unique_fraction: float
) -> tuple[np.ndarray, np.ndarray]:
    from wanderlust.models.unique_patches import find_unique_patches  # deferred, since importing numba is slow

    kernel_size = convolution.kernel_size[0]
    stride = convolution.stride[0]
    padding = int(convolution.padding[0])
    position_count = math.prod((size + 2 * padding - kernel_size) // stride + 1 for size in keys.shape[1:3])
    max_count = int(max_unique_fraction * len(keys) * position_count)
    return find_unique_patches(keys, kernel_size, stride, padding, max_count)


def _gather_features(feature_table: Tensor, ids: np.ndarray) -> Tensor:
    """Return the row of `feature_table` for each of the 1-based `ids`. Id 0 is the zero padding."""
    rows = F.pad(feature_table, (0, 0, 1, 0)).index_select(0, torch.from_numpy(ids.ravel().astype(np.int64)))
    return rows.view(*ids.shape, -1)
