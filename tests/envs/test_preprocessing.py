"""Atari frame preprocessing matches OpenCV and Pillow bit for bit."""

import collections

import cv2
import numpy as np
import pytest
from PIL import Image

from wanderlust.envs.atari.preprocessing import FramePreprocessor

REFERENCE_RESIZERS = {
    "area": lambda screen, size: cv2.resize(screen, (size, size), interpolation=cv2.INTER_AREA),
    "bicubic": lambda screen, size: np.asarray(Image.fromarray(screen).resize((size, size), Image.Resampling.BICUBIC)),
}


class NoiseEmulator:
    """A fake emulator that resamples five random rows per frame. Noise covers more rounding cases than a game."""

    def __init__(self, height):
        self.rng = np.random.default_rng(0)
        self.palette = np.append(0, self.rng.permutation(255) + 1).astype(np.uint8)
        self.screen = self.rng.integers(256, size=(height, 160), dtype=np.uint8)

    def emulate_frame(self):
        self.screen[self.rng.integers(len(self.screen), size=5)] = self.rng.integers(256, size=(5, 160))

    def getScreenDims(self):
        return self.screen.shape

    def getScreen(self, array):
        array[:] = self.screen

    def getScreenGrayscale(self):
        return cv2.LUT(self.screen, self.palette)


@pytest.mark.parametrize("height", [210, 250])
@pytest.mark.parametrize("resize", REFERENCE_RESIZERS)
def test_every_size_matches_reference(resize, height):
    for size in [*range(1, 130), 159, 160, 161, 210, 224]:
        emulator = NoiseEmulator(height)
        preprocessor = FramePreprocessor(emulator, size, resize)
        frame_stack = np.zeros((size, size), "<u4")
        expected = []
        for _ in range(4):
            screens = []
            for slot in range(2):
                emulator.emulate_frame()
                preprocessor.capture_screen(emulator, slot)
                screens.append(emulator.getScreenGrayscale())
            preprocessor.push_frame(frame_stack)
            expected.append(REFERENCE_RESIZERS[resize](np.maximum(*screens), size))
        assert np.array_equal(frame_stack.view(np.uint8).reshape(size, size, 4), np.dstack(expected)), size


@pytest.mark.parametrize(("game", "resize", "size"), [("MontezumaRevenge", "area", 64), ("Solaris", "bicubic", 96)])
def test_game_frames_match_reference(atari_factory, monkeypatch, game, resize, size):
    env = atari_factory(game, frame_size=size, resize=resize, max_steps=150)
    env.reset(seed=0)
    resize_screen = REFERENCE_RESIZERS[resize]
    emulator = env.core.emulator
    emulate_frame = emulator.emulate_frame
    last_screens = collections.deque(maxlen=2)

    def emulate_and_record(action):
        score = emulate_frame(action)
        last_screens.append(emulator.getScreenGrayscale())
        return score

    monkeypatch.setattr(emulator, "emulate_frame", emulate_and_record)
    for action in np.random.default_rng(0).integers(18, size=400):  # includes life losses and resets
        observation, _, terminated, truncated, _ = env.step(action)
        assert np.array_equal(observation[-1], resize_screen(np.maximum(*last_screens), size))
        if terminated or truncated:
            observation, _ = env.reset()
            assert (observation == resize_screen(emulator.getScreenGrayscale(), size)).all()
