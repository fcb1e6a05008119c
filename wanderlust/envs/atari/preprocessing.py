"""Converts the last two screens to a frame: grayscale conversion, max-pooling and resizing.

Few rows of the screen change in a step, so only the changed rows are recomputed.
"""

import functools

import numpy as np
from ale_py import ALEInterface

from wanderlust.envs.atari.resize_filters import FILTERS, ResizeFilter, get_library_resizer
from wanderlust.utils.compilation import compile_with_cache


class FramePreprocessor:
    """Computes frames of `size` × `size` pixels from the screens of `emulator`, with the interpolation `resize`.

    If `channel` is given, it replaces the grayscale value with the red (0), green (1) or blue (2) intensity.
    All its arrays are a function of the last two screens, so it needs no `state_dict`.
    """

    def __init__(self, emulator: ALEInterface, size: int, resize: str, channel: int | None = None) -> None:
        height, width = emulator.getScreenDims()
        self._channel = channel
        self._screen = np.zeros((height, width), np.uint8)
        self._palette = np.full(256, -1, np.int16)  # the intensity of each palette index, or -1 until it first occurs
        # Palette index 0 is black, so these two arrays are consistent from the start.
        self.palette_screens = np.zeros((2, height, width), np.uint8)
        self.grayscale_screens = np.zeros((2, height, width), np.uint8)
        self._changed_rows = np.zeros(height, bool)
        self._horizontal_filter = _get_filter(resize, width, size)
        self._vertical_filter = _get_filter(resize, height, size)
        self._resized_rows = np.zeros((height, size), self._horizontal_filter.weights.dtype)
        self._frame = np.zeros((size, size), np.uint8)
        self._pillow_rounding = resize == "bicubic"
        self._library_resizer = get_library_resizer(resize, height, width, size)

    def capture_screen(self, emulator: ALEInterface, slot: int) -> None:
        """Store the current screen of `emulator` as the older (`slot` 0) or the newer (`slot` 1) of the two screens."""
        emulator.getScreen(self._screen)
        while not _update_grayscale(
            self._screen, self._palette, self.palette_screens[slot], self.grayscale_screens[slot], self._changed_rows
        ):
            if self._channel is None:
                self._palette[self._screen] = emulator.getScreenGrayscale()
            else:
                self._palette[self._screen] = emulator.getScreenRGB()[..., self._channel]

    def push_frame(self, frame_stack: np.ndarray) -> None:
        """Compute the frame and append it to `frame_stack`, uint32 (size, size), as each pixel's highest byte."""
        if self._library_resizer:
            self._frame[:] = self._library_resizer(self.grayscale_screens.max(0))
        else:
            _resize_changed_rows(
                self.grayscale_screens,
                self._changed_rows,
                *self._horizontal_filter,
                *self._vertical_filter,
                self._pillow_rounding,
                self._resized_rows,
                self._frame,
            )
        _append_frame(self._frame, frame_stack)


@functools.cache
def _get_filter(resize: str, input_size: int, output_size: int) -> ResizeFilter:
    return FILTERS[resize](input_size, output_size)


@compile_with_cache
def _update_grayscale(
    screen: np.ndarray,
    palette: np.ndarray,
    palette_screen: np.ndarray,
    grayscale_screen: np.ndarray,
    changed_rows: np.ndarray,
) -> bool:
    """Update `palette_screen` and `grayscale_screen` to match `screen`, and flag the differences in `changed_rows`.

    Return False, with the update incomplete, if `screen` contains an index that is missing from `palette`.
    """
    new_words = screen.view(np.uint64)  # each comparison covers eight pixels
    old_words = palette_screen.view(np.uint64)
    for row in range(len(new_words)):
        for word_index in range(new_words.shape[1]):
            if new_words[row, word_index] != old_words[row, word_index]:
                for column in range(8 * word_index, 8 * word_index + 8):
                    if palette[screen[row, column]] < 0:
                        return False
                    grayscale_screen[row, column] = palette[screen[row, column]]
                old_words[row, word_index] = new_words[row, word_index]
                changed_rows[row] = True
    return True


@compile_with_cache
def _resize_changed_rows(
    screens: np.ndarray,
    changed_rows: np.ndarray,
    horizontal_starts: np.ndarray,
    horizontal_weights: np.ndarray,
    vertical_starts: np.ndarray,
    vertical_weights: np.ndarray,
    pillow_rounding: bool,
    resized_rows: np.ndarray,
    frame: np.ndarray,
) -> None:
    """Resize the maximum of the two `screens` into `frame`, and clear `changed_rows`.

    The horizontal pass writes to `resized_rows`, which the vertical pass reads. Pillow rounds half up after each pass,
    whereas OpenCV rounds half to even, and only after the second pass.
    """
    pooled_row = np.empty(screens.shape[2], resized_rows.dtype)
    sums = np.empty(len(frame), resized_rows.dtype)
    for row in np.flatnonzero(changed_rows):
        for column in range(len(pooled_row)):
            pooled_row[column] = max(screens[0, row, column], screens[1, row, column])
        sums[:] = 0
        for tap in range(horizontal_weights.shape[1]):
            for column in range(len(sums)):
                sums[column] += horizontal_weights[column, tap] * pooled_row[np.uintp(horizontal_starts[column] + tap)]
        for column, total in enumerate(sums):
            resized_rows[row, column] = min(max(np.floor(total + 0.5), 0), 255) if pillow_rounding else total
    for frame_row, start in enumerate(vertical_starts):
        if changed_rows[start : start + vertical_weights.shape[1]].any():
            sums[:] = 0
            for tap, weight in enumerate(vertical_weights[frame_row]):
                for column in range(len(sums)):
                    sums[column] += weight * resized_rows[start + tap, column]
            for column, total in enumerate(sums):
                rounded = np.floor(total + 0.5) if pillow_rounding else np.rint(total)
                frame[frame_row, column] = min(max(rounded, 0), 255)
    changed_rows[:] = False


@compile_with_cache
def _append_frame(frame: np.ndarray, frame_stack: np.ndarray) -> None:
    for row in range(len(frame)):
        for column in range(len(frame)):
            frame_stack[row, column] = frame_stack[row, column] >> 8 | frame[row, column] << 24
