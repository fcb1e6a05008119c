"""Screenshots of a game's rooms. They are used only for figures, and never as an agent's input.

A game renders a room correctly only after the player has entered it. So a separate emulator's RAM is set to a position
next to one of the room's entrances, and an action is repeated until the player enters.
"""

import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from ale_py import Action

from wanderlust.envs.atari.emulator import Emulator
from wanderlust.envs.atari.ram_annotations import PROBES

_INTRO_FRAMES = 300
_MAX_ENTRY_FRAMES = 120
_SCREENSHOT_DELAY_FRAMES = 6
# In Montezuma's Revenge, the colours depend on the floor, and the lowest floor is invisible without the torch.
_FLOOR_ADDRESS = 80
_INVENTORY_ADDRESS = 65
_TORCH_BIT = 128
# The (hall, x, y) of a doorway to each of Venture's rooms.
_DOORWAYS = [(8, 110, 46), (8, 35, 38), (8, 89, 10), (8, 23, 18), (9, 17, 8), (9, 113, 22), (9, 83, 40), (9, 17, 60)]


class _RoomEntry(NamedTuple):
    """Set the player's position to `start`, and repeat `action` until the room changes."""

    start: tuple[int, int, int] | None  # (room, x, y), or None for the current position
    action: Action


_EntrySequence = list[_RoomEntry]


def _generate_montezuma_entries(room: int) -> Iterator[_EntrySequence]:
    """Yield an entry from each adjacent room on the same floor, because a wall may block one side."""
    if room % 100 not in (0, 3, 8, 15):
        yield [_RoomEntry((room - 1, 152, 235), Action.RIGHT)]
    if room % 100 not in (2, 7, 14, 23):
        yield [_RoomEntry((room + 1, 1, 235), Action.LEFT)]


def _generate_pitfall_entries(room: int) -> Iterator[_EntrySequence]:
    if room in (rooms := list_pitfall_rooms()):
        yield [_RoomEntry((rooms[rooms.index(room) - 1], 148, 32), Action.RIGHT)]


def _generate_private_eye_entries(room: int) -> Iterator[_EntrySequence]:
    yield [_RoomEntry(((room - 1) % 32, 150, 0), Action.RIGHT)]


def _generate_venture_entries(room: int) -> Iterator[_EntrySequence]:
    entries = []
    if room not in (0, 1, 2, 3, 8):  # the second hall is loaded when the player leaves one of its rooms
        entries = [_RoomEntry(_DOORWAYS[4], Action.NOOP), _RoomEntry(None, Action.LEFT)]
    yield entries + [_RoomEntry(doorway, Action.NOOP) for doorway in _DOORWAYS[room : room + 1]]


# For each game, a function that yields the candidate entry sequences for a room.
_ENTRY_GENERATORS: dict[str, Callable[[int], Iterator[_EntrySequence]]] = {
    "MontezumaRevenge": _generate_montezuma_entries,
    "Pitfall": _generate_pitfall_entries,
    "PrivateEye": _generate_private_eye_entries,
    "Venture": _generate_venture_entries,
}


def list_pitfall_rooms() -> list[int]:
    """Return Pitfall's 255 room ids from west to east, centred on the start room.

    The ids are the successive states of a linear-feedback shift register.
    """
    rooms = [196]
    while len(rooms) < 255:
        rooms.append((rooms[-1] << 1) % 256 + (rooms[-1] & 0b10111000).bit_count() % 2)
    return rooms[128:] + rooms[:128]


def convert_to_screen_position(game: str, room: int, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Convert the RAM coordinates `x` and `y` in `room` of `game` to the pixel (column, row) of the player's centre.

    The offsets were measured on screenshots.
    """
    match game:
        case "MontezumaRevenge":
            return x + 3, 320 - y
        case "Pitfall":  # y is signed, and negative at the top of a swing
            return x + 4, 82 + (y + 64) % 256 - 64
        case "PrivateEye":  # y is the height of a jump
            return x + 4, 160 - y
        case _:  # Venture, whose halls (rooms 8 and 9) render the player as a dot
            return (x - 1, 2 * y + 26) if room >= 8 else (x + 4, 2 * y + 22)


@functools.lru_cache(maxsize=4)
def capture_rooms(game: str, rooms: tuple[int, ...]) -> dict[int, np.ndarray]:
    """Return an RGB screenshot, (height, width, 3), for each of `rooms` that exists in `game`."""
    emulator = Emulator(game)
    emulator.start_episode()
    _emulate_noops(emulator, _INTRO_FRAMES)
    start_state = emulator.cloneState()
    screenshots = {}
    for room in rooms:
        for entries in _ENTRY_GENERATORS[game](room):
            emulator.restoreState(start_state)
            for entry in entries:
                _enter_room(emulator, entry)
            if _read_room(emulator) == room:
                screenshots[room] = _take_screenshot(emulator)
                break
    return screenshots


def _enter_room(emulator: Emulator, entry: _RoomEntry) -> None:
    probe = PROBES[emulator.game]
    if entry.start:
        room, x, y = entry.start
        if probe.level_address is not None:
            level, room = divmod(room, 100)
            emulator.setRAM(probe.level_address, level)
            emulator.setRAM(_FLOOR_ADDRESS, math.isqrt(room + 1) - 1)
            emulator.setRAM(_INVENTORY_ADDRESS, _TORCH_BIT)
        emulator.setRAM(probe.room_address, room)
        emulator.setRAM(probe.x_address, x)
        emulator.setRAM(probe.y_address, y)
    start_room = _read_room(emulator)
    for _ in range(_MAX_ENTRY_FRAMES):
        if _read_room(emulator) != start_room:
            break
        emulator.act(entry.action)


def _emulate_noops(emulator: Emulator, frame_count: int) -> None:
    for _ in range(frame_count):
        emulator.act(Action.NOOP)


def _read_room(emulator: Emulator) -> int:
    return PROBES[emulator.game].read_position(emulator.getRAM())["room"]


def _take_screenshot(emulator: Emulator) -> np.ndarray:
    """Return the maximum of two consecutive screens, because some sprites appear only in alternate frames."""
    _emulate_noops(emulator, _SCREENSHOT_DELAY_FRAMES)
    first_screen = emulator.getScreenRGB()
    _emulate_noops(emulator, 1)
    return np.asarray(np.maximum(first_screen, emulator.getScreenRGB()))
