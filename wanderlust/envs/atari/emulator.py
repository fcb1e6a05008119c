"""The ALE emulator, extended with snapshots that restore its complete state.

ale-py's snapshots omit part of the video chip (TIA): its two frame buffers, the positions of the ball and the missiles,
and whether a frame is in progress. A frame remains in progress when a game computes for longer than one `act` call
allows, as Qbert does at start-up and the board games do during their move search. After such an incomplete restore,
the pixels or even the game dynamics differ. Therefore a saved state also contains a keyframe, which is a recent
snapshot from a frame boundary, and the actions since that keyframe. Loading replays those actions.
"""

import atexit
import collections
import struct
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ale_py import Action, ALEInterface, ALEState, LoggerMode, roms

from wanderlust.envs.names import get_atari_games
from wanderlust.utils.errors import UserError

_KEYFRAME_INTERVAL = 16  # in frames; loading replays one to two intervals
# ale-py's snapshots corrupt this game's stroke counter, from which it computes the score. Loading replays the episode.
_FULL_REPLAY_GAME = "MiniatureGolf"
# In these games every reset reaches the same state, so restoring a snapshot replaces the 64 or more frames that a reset
# emulates. Other games preserve part of their RAM across a reset. A test compares both methods for each listed game.
FIXED_START_GAMES = frozenset({"Gravitar", "MontezumaRevenge", "Pitfall", "Venture"})


def get_rom_path(game: str) -> Path:
    """Return the path of ale-py's ROM for `game`, such as "MontezumaRevenge"."""
    path = roms.get_rom_path(get_atari_games()[game])
    assert path is not None
    return path


def _is_mid_frame(snapshot: bytes) -> bool:
    """Return whether `snapshot` has a frame in progress. The TIA's sixth and seventh integers are scanline counts."""
    tia_offset = snapshot.index(b"\3\0\0\0TIA") + 7
    previous_scanline_count, current_scanline_count = struct.unpack_from("<20x2i", snapshot, tia_offset)
    return bool(previous_scanline_count != current_scanline_count)


def _check_available(game: str, parameter: str, value: int, available_values: list[int]) -> None:
    if value not in available_values:
        raise UserError(f"{parameter} must be one of {', '.join(map(str, available_values))} in {game}, got {value}")


@dataclass
class _Keyframe:
    snapshot: bytes
    precedes_reset: bool = False  # a reset follows the snapshot, which clears the video chip
    actions: list[Action] = field(default_factory=list)  # one per frame since the snapshot


class _ResetResult(NamedTuple):
    """The state after a reset. A snapshot omits the screen, so the screen is stored in each format."""

    snapshot: ALEState
    screens: dict[str, np.ndarray]  # by the name of the getter


class Emulator(ALEInterface):
    """An `ALEInterface` for `game`, with ALE's `mode` and `difficulty` (None selects the default).

    `state_dict` is valid only if the emulation advances through `start_episode` and `emulate_frame`, which record the
    keyframes, instead of the inherited `reset_game` and `act`.
    """

    def __init__(self, game: str, mode: int | None = None, difficulty: int | None = None) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        super().__init__()
        # The environment implements sticky actions, because ALE's snapshots omit the previous action.
        self.setFloat("repeat_action_probability", 0.0)
        self.setInt("random_seed", 0)
        self.loadROM(get_rom_path(game))
        if mode is not None:
            _check_available(game, "mode", mode, self.getAvailableModes())
            self.setMode(mode)
        if difficulty is not None:
            _check_available(game, "difficulty", difficulty, self.getAvailableDifficulties())
            self.setDifficulty(difficulty)
        self.game = game
        self.variation = mode, difficulty
        self._initial_state = self.cloneState(include_rng=True)
        self._keyframes = collections.deque([_Keyframe(self._initial_state.serialize())], maxlen=2)
        self._has_fixed_start = game in FIXED_START_GAMES and self.variation == (None, None)
        self._cached_reset: _ResetResult | None = None
        self._restored_reset: _ResetResult | None = None  # supplies the screen until the next frame is emulated

    def getScreen(self, array: np.ndarray | None = None) -> Any:
        return self._read_screen("getScreen", array)

    def getScreenGrayscale(self, array: np.ndarray | None = None) -> Any:
        return self._read_screen("getScreenGrayscale", array)

    def getScreenRGB(self, array: np.ndarray | None = None) -> Any:
        return self._read_screen("getScreenRGB", array)

    def restore_initial_state(self) -> None:
        """Restore the state after ROM loading, so that the next episode equals the first episode of a new emulator."""
        self.restoreState(self._initial_state)

    def start_episode(self) -> None:
        """Record a keyframe and reset the game."""
        self._start_from_keyframe(_Keyframe(self.cloneState(include_rng=True).serialize(), precedes_reset=True))

    def emulate_frame(self, action: Action) -> int:
        """Emulate one frame with `action`, and return its score. After game over, the screen no longer changes."""
        score = self.act(action)
        actions = self._keyframes[-1].actions
        actions.append(action)
        self._restored_reset = None
        needs_keyframe = len(actions) % _KEYFRAME_INTERVAL == 0 and self.game != _FULL_REPLAY_GAME
        if needs_keyframe and not _is_mid_frame(snapshot := self.cloneState().serialize()):
            self._keyframes.append(_Keyframe(snapshot))
        return score

    def state_dict(self) -> dict[str, Any]:
        """Return the current snapshot and, under "lead_up", the oldest keyframe and the actions since then."""
        actions = [action.value for keyframe in self._keyframes for action in keyframe.actions]
        return {
            "emulator": np.frombuffer(self.cloneState(include_rng=True).serialize(), np.uint8),
            "lead_up": {
                "emulator": np.frombuffer(self._keyframes[0].snapshot, np.uint8),
                "new_game": self._keyframes[0].precedes_reset,
                "actions": np.array(actions, np.uint8),
            },
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the keyframe in `state`, replay its actions, and then restore the final snapshot."""
        keyframe_state = state["lead_up"]
        keyframe = _Keyframe(np.asarray(keyframe_state["emulator"]).tobytes(), keyframe_state["new_game"])
        if not keyframe.precedes_reset:
            self._advance_to_frame_boundary()
        self.restoreState(ALEState(keyframe.snapshot))
        self._start_from_keyframe(keyframe)
        for action in np.asarray(keyframe_state["actions"]).tolist():
            self.emulate_frame(Action(action))
        if self.game != _FULL_REPLAY_GAME:
            self.restoreState(ALEState(np.asarray(state["emulator"]).tobytes()))

    def _start_from_keyframe(self, keyframe: _Keyframe) -> None:
        self._keyframes = collections.deque([keyframe], maxlen=2)
        self._restored_reset = None
        if not keyframe.precedes_reset:
            return
        if self._cached_reset:
            self.restoreState(self._cached_reset.snapshot)
            self._restored_reset = self._cached_reset
            return
        self.reset_game()
        if self._has_fixed_start:
            screens = {name: self._read_screen(name) for name in ("getScreen", "getScreenGrayscale", "getScreenRGB")}
            self._cached_reset = _ResetResult(self.cloneState(include_rng=True), screens)

    def _read_screen(self, getter_name: str, array: np.ndarray | None = None) -> Any:
        """Return the screen, or write it into `array`."""
        if not self._restored_reset:
            getter = getattr(ALEInterface, getter_name)
            return getter(self) if array is None else getter(self, array)
        screen = self._restored_reset.screens[getter_name]
        return screen.copy() if array is None else np.copyto(array, screen)

    def _advance_to_frame_boundary(self) -> None:
        """Reach any frame boundary. The current frame can last minutes, so this resets the game first."""
        if _is_mid_frame(self.cloneState().serialize()):
            self.restore_initial_state()
            self.reset_game()
            while _is_mid_frame(self.cloneState().serialize()):
                self.act(Action.NOOP)


# Loading a ROM takes as long as emulating 1,000 frames, so the emulators of closed environments are reused.
_idle_emulators: collections.deque[Emulator] = collections.deque(maxlen=32)
atexit.register(_idle_emulators.clear)  # otherwise ale-py reports them as leaks


def acquire_emulator(game: str, mode: int | None, difficulty: int | None) -> Emulator:
    """Return an emulator for `game`, `mode` and `difficulty` in its initial state, reusing an idle one if possible."""
    for emulator in _idle_emulators:
        if emulator.game == game and emulator.variation == (mode, difficulty):
            _idle_emulators.remove(emulator)
            emulator.restore_initial_state()
            return emulator
    return Emulator(game, mode, difficulty)


def release_emulator(emulator: Emulator) -> None:
    """Make `emulator` available to `acquire_emulator`."""
    _idle_emulators.append(emulator)
