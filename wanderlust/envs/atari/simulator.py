"""The `Simulator` implementation for Atari games."""

import struct

import numpy as np

from wanderlust.envs.atari.env import WrapperHardAtari
from wanderlust.envs.atari.protocols import FRAME_SKIP
from wanderlust.envs.buffers import NO_ROOM

# A snapshot is this header, the current ALE state, the keyframe, and the actions since the keyframe.
# The header holds the sizes of the state and the keyframe in bytes, and whether the keyframe precedes a reset.
_SNAPSHOT_HEADER = struct.Struct("<2I?")


class AtariSimulator:
    """A `Simulator` that shares the `EmulatorCore` of `env`."""

    def __init__(self, env: WrapperHardAtari) -> None:
        self._env = env
        self._core = env.core
        self._emulator = env.core.emulator

    def restore_initial_state(self) -> None:
        self._emulator.restore_initial_state()
        self._core.reset_game()

    def reset_with_noops(self) -> None:
        self._env.reset_with_noops()

    def apply_action(self, action: int) -> tuple[float, bool]:
        score = self._core.emulate_frames([self._core.actions[action]] * FRAME_SKIP)
        return score, self._emulator.game_over(with_truncation=False)

    def get_lives(self) -> int:
        return self._emulator.lives()

    def get_palette_screens(self) -> np.ndarray:
        return self._core.preprocessor.palette_screens

    def get_grayscale_screen(self) -> np.ndarray:
        return np.asarray(self._core.preprocessor.grayscale_screens[-1])

    def save_snapshot(self) -> bytes:
        state = self._emulator.state_dict()
        keyframe = state["lead_up"]
        header = _SNAPSHOT_HEADER.pack(len(state["emulator"]), len(keyframe["emulator"]), keyframe["new_game"])
        return b"".join([header, state["emulator"], keyframe["emulator"], keyframe["actions"]])

    def restore_snapshot(self, snapshot: bytes) -> None:
        state_size, keyframe_size, precedes_reset = _SNAPSHOT_HEADER.unpack_from(snapshot)
        payload = np.frombuffer(snapshot, np.uint8, offset=_SNAPSHOT_HEADER.size)
        state_bytes, keyframe_bytes, actions = np.split(payload, [state_size, state_size + keyframe_size])
        keyframe = {"emulator": keyframe_bytes, "new_game": precedes_reset, "actions": actions}
        self._emulator.load_state_dict({"emulator": state_bytes, "lead_up": keyframe})
        self._core.refresh_screens()

    def start_episode(self) -> np.ndarray:
        return self._env.start_episode()

    def compute_observation(self) -> np.ndarray:
        self._core.push_frame()
        return self._core.get_observation()

    def render_frame(self) -> np.ndarray:
        return self._emulator.getScreenRGB()

    def get_position(self) -> tuple[int, int, int]:
        position = self._core.read_position()
        return position.get("room", NO_ROOM), position.get("x", 0), position.get("y", 0)
