"""The emulator, frame preprocessing and frame stack that an Atari environment and its simulator share."""

from collections.abc import Sequence

import numpy as np
from ale_py import Action

from wanderlust.envs.atari.emulator import acquire_emulator, release_emulator
from wanderlust.envs.atari.protocols import FRAME_STACK
from wanderlust.envs.atari.ram_annotations import PROBES


class EmulatorCore:
    """Emulates frames and converts them to observations. It has no randomness and no episode state.

    The constructor's parameters are those of `WrapperHardAtari`.
    """

    def __init__(
        self,
        game: str,
        *,
        frame_size: int,
        resize: str,
        mode: int | None,
        difficulty: int | None,
        full_actions: bool,
        colour: bool,
    ) -> None:
        from wanderlust.envs.atari.preprocessing import FramePreprocessor  # deferred, because it imports numba

        self.game = game
        self.emulator = acquire_emulator(game, mode, difficulty)
        self.actions = self.emulator.getLegalActionSet() if full_actions else self.emulator.getMinimalActionSet()
        # Go-Explore reads the grayscale screens even if the observations are RGB.
        self.preprocessor = FramePreprocessor(self.emulator, frame_size, resize)
        channel_count = 3 if colour else 0
        self._rgb_preprocessors = [
            FramePreprocessor(self.emulator, frame_size, resize, channel) for channel in range(channel_count)
        ]
        self._frame_size = frame_size
        self._probe = PROBES.get(game)
        self._ram = np.zeros(self.emulator.getRAMSize(), np.uint8)
        # Each uint32 packs one pixel of four frames, so a bit shift advances the stack in channels-last layout.
        self.frame_stack = np.zeros((3, frame_size, frame_size) if colour else (frame_size, frame_size), "<u4")

    def reset_game(self, noop_count: int = 0) -> None:
        """Reset the game, then emulate `noop_count` frames of NOOP."""
        self.emulator.start_episode()
        for _ in range(noop_count):
            self.emulator.emulate_frame(Action.NOOP)
        self.refresh_screens()

    def emulate_frames(self, actions: Sequence[Action]) -> float:
        """Emulate one frame per entry of `actions`, capture the last two screens, and return the raw score."""
        score = 0.0
        for slot, action in enumerate(actions, start=2 - len(actions)):
            score += self.emulator.emulate_frame(action)
            if slot >= 0:
                self._capture_screen(slot)
        return _correct_score_overflow(self.game, score)

    def refresh_screens(self) -> None:
        """Overwrite both captured screens with the current one, as is required after a reset or a restore."""
        for slot in range(2):
            self._capture_screen(slot)

    def push_frame(self) -> None:
        """Max-pool and resize the two captured screens, and append the result to the frame stack."""
        if not self._rgb_preprocessors:
            self.preprocessor.push_frame(self.frame_stack)
        for channel, preprocessor in enumerate(self._rgb_preprocessors):
            preprocessor.push_frame(self.frame_stack[channel])

    def reset_frame_stack(self) -> None:
        """Fill the frame stack with copies of its last frame."""
        self.frame_stack = ((self.frame_stack >> 24) * 0x01010101).astype("<u4", copy=False)

    def get_observation(self) -> np.ndarray:
        """Return a copy of the frame stack as uint8 (channels, height, width), with channels-last strides."""
        size = self._frame_size
        frames = self.frame_stack.view(np.uint8).reshape(-1, size, size, FRAME_STACK).transpose(1, 2, 3, 0)
        return frames.copy().reshape(size, size, -1).transpose(2, 0, 1)

    def read_position(self) -> dict[str, int]:
        """Return the player's `room`, `x` and `y` from the RAM, or an empty dictionary without annotations."""
        if not self._probe:
            return {}
        self.emulator.getRAM(self._ram)
        return self._probe.read_position(self._ram)

    def close(self) -> None:
        """Release the emulator for reuse. Further calls have no effect."""
        if hasattr(self, "emulator"):
            release_emulator(self.emulator)
            del self.emulator

    def _capture_screen(self, slot: int) -> None:
        for preprocessor in (self.preprocessor, *self._rgb_preprocessors):
            preprocessor.capture_screen(self.emulator, slot)


def _correct_score_overflow(game: str, score: float) -> float:
    """Undo the wraparound of a score counter with n >= 4 digits, which ALE reports as a loss of almost 10**n.

    Skiing is exempt: its penalty for missed gates is the only true loss of that magnitude.
    """
    if score > -8000 or game == "Skiing":
        return score
    modulus: int = 10 ** len(str(int(-score) - 1))
    return score + modulus if -score >= 0.8 * modulus else score
