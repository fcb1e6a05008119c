"""Separable resize filters, which reproduce OpenCV's area and Pillow's bicubic interpolation bit for bit."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

_PILLOW_FIXED_POINT_SCALE = 2**22  # Pillow's weights are integer multiples of the reciprocal


class ResizeFilter(NamedTuple):
    """Along one axis, output[i] = Σ_k weights[i, k] × input[starts[i] + k], summed in order in the weights' dtype."""

    starts: np.ndarray  # (output_size,)
    weights: np.ndarray  # (output_size, tap_count)


def make_area_filter(input_size: int, output_size: int) -> ResizeFilter:
    """Return OpenCV's INTER_AREA filter from `input_size` to `output_size` pixels.

    An input pixel's weight is proportional to its overlap with the output pixel. Overlaps up to 0.001 are ignored.
    """
    scale = 1 / (output_size / input_size)

    def compute_weights(output_index: int) -> np.ndarray:
        left = output_index * scale
        pixels = np.arange(input_size)
        overlaps = np.minimum(pixels + 1, left + scale) - np.maximum(pixels, left)
        return (np.where(overlaps > 1e-3, overlaps, 0) / min(scale, input_size - left)).astype(np.float32)

    return _make_banded_filter(compute_weights, output_size)


def make_bicubic_filter(input_size: int, output_size: int) -> ResizeFilter:
    """Return Pillow's bicubic filter from `input_size` to `output_size` pixels.

    The kernel is Keys's cubic with a = −0.5. For downsampling, it is widened by the scale factor to prevent aliasing.
    """
    scale = input_size / output_size

    def compute_weights(output_index: int) -> np.ndarray:
        x = np.abs((np.arange(input_size) + 0.5 - (output_index + 0.5) * scale) / max(scale, 1))
        kernel = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, -0.5 * (((x - 5) * x + 8) * x - 4)) * (x < 2)
        scaled_weights = kernel / math.fsum(kernel) * _PILLOW_FIXED_POINT_SCALE
        return np.trunc(scaled_weights + np.copysign(0.5, scaled_weights)) / _PILLOW_FIXED_POINT_SCALE

    return _make_banded_filter(compute_weights, output_size)


FILTERS = {"area": make_area_filter, "bicubic": make_bicubic_filter}


def get_library_resizer(resize: str, height: int, width: int, size: int) -> Callable[[np.ndarray], np.ndarray] | None:
    """Return the library's function for `resize` from (`height`, `width`) to (`size`, `size`), if it is required.

    It is required at the sizes where the library does not use a horizontal and then a vertical pass of these filters.
    """
    if resize == "area" and (size > width or height % size == width % size == 0):
        return lambda screen: cv2.resize(screen, (size, size), interpolation=cv2.INTER_AREA)
    if resize == "bicubic" and height - size > 2 * (width - size):  # here, Pillow 13 starts with the vertical pass
        return lambda screen: np.asarray(Image.fromarray(screen).resize((size, size), Image.Resampling.BICUBIC))
    return None


def _make_banded_filter(compute_weights: Callable[[int], np.ndarray], output_size: int) -> ResizeFilter:
    """Reduce each row of the weight matrix to a band of uniform width that contains all its nonzero weights."""
    matrix = np.array([compute_weights(output_index) for output_index in range(output_size)])
    input_size = matrix.shape[1]
    nonzero_starts = (matrix != 0).argmax(1)
    nonzero_stops = input_size - (matrix != 0)[:, ::-1].argmax(1)
    tap_count = (nonzero_stops - nonzero_starts).max()
    starts = np.minimum(nonzero_starts, input_size - tap_count)
    return ResizeFilter(starts, np.take_along_axis(matrix, starts[:, None] + np.arange(tap_count), axis=1))
