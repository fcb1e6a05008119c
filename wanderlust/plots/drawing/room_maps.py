"""The screenshots and layout of each environment's rooms, and the binning of logged positions."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

MONTEZUMA = "MontezumaRevenge"
# The (row, column) of each room of a Montezuma level. Rooms are numbered row by row, in rows of 3, 5, 7 and 9.
PYRAMID_LAYOUT = [(row, column) for row in range(4) for column in range(3 - row, 6 + row)]
# The range of screen rows that excludes the score display.
_PLAYFIELD_ROWS = {MONTEZUMA: (48, 196), "Pitfall": (52, 184), "PrivateEye": (28, 180), "Venture": (20, 188)}
_SCREEN_WIDTH = 160
_PIXELS_PER_BIN = 4
_MAX_BINS_PER_AXIS = 40


@dataclass(frozen=True)
class RoomMap:
    bin_shape: tuple[int, int]  # the rows and columns of bins in one room
    # Maps (room, x, y) to the bins' (columns, rows).
    find_bins: Callable[[int, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
    room_order: list[int]
    screenshots: dict[int, np.ndarray] = field(default_factory=dict)
    layout: dict[int, tuple[int, int]] = field(default_factory=dict)  # (row, column) by room; empty if there is no grid

    def compute_histogram(self, room: int, visits: pd.DataFrame) -> np.ndarray:
        """Return the steps per bin of `room` in the log `visits`. Off-screen positions, between rooms, are dropped."""
        room_visits = visits[visits["room"] == room]
        columns, rows = self.find_bins(room, room_visits["x"].to_numpy(int), room_visits["y"].to_numpy(int))
        edges = [np.arange(bin_count + 1) - 0.5 for bin_count in self.bin_shape]
        return np.histogram2d(rows, columns, edges, weights=room_visits["steps"].to_numpy(float))[0]


def build_room_map(env_id: str, visits: pd.DataFrame, with_screenshots: bool = True) -> RoomMap:
    """Return the map of the rooms of `env_id` in the log `visits`. `with_screenshots` applies only to Atari."""
    from wanderlust.envs.mazes.levels import MAZES  # imported lazily, so that plotting curves needs no emulator

    rooms = sorted(set(visits["room"].tolist()))
    if env_id in _PLAYFIELD_ROWS:
        return build_atari_room_map(env_id, rooms, with_screenshots)
    if env_id in MAZES:
        return _build_maze_room_map(env_id)
    left = int(visits["x"].min())
    top = int(visits["y"].min())
    height = int(visits["y"].max()) - top + 1
    width = int(visits["x"].max()) - left + 1
    # The bin size is an integer, so that all bins cover the same number of positions.
    bin_size = math.ceil(max(height, width) / _MAX_BINS_PER_AXIS)
    bin_shape = math.ceil(height / bin_size), math.ceil(width / bin_size)
    return RoomMap(bin_shape, lambda _, x, y: ((x - left) // bin_size, (y - top) // bin_size), rooms)


def build_atari_room_map(game: str, rooms: Collection[int], with_screenshots: bool = True) -> RoomMap:
    """Return the map of `rooms` in `game`. `with_screenshots` captures each room in the game's default mode.

    For Montezuma's Revenge, the map stacks the full pyramids of all levels that contain one of `rooms`.
    """
    from wanderlust.envs.atari.room_screenshots import capture_rooms, convert_to_screen_position, list_pitfall_rooms

    top, bottom = _PLAYFIELD_ROWS[game]
    room_order = sorted(rooms)
    layout = {}
    if game == MONTEZUMA:
        layout = {
            100 * level + room: (4 * level_index + row, column)
            for level_index, level in enumerate(sorted({room // 100 for room in rooms}))
            for room, (row, column) in enumerate(PYRAMID_LAYOUT)
        }
        room_order = list(layout)
    if game == "Pitfall":
        room_order = [room for room in list_pitfall_rooms() if room in rooms]

    def find_bins(room: int, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns, rows = convert_to_screen_position(game, room, x, y)
        return columns // _PIXELS_PER_BIN, (rows - top) // _PIXELS_PER_BIN

    screens = capture_rooms(game, tuple(room_order) if with_screenshots else ())
    screenshots = {room: screen[top:bottom] for room, screen in screens.items()}
    bin_shape = (bottom - top) // _PIXELS_PER_BIN, _SCREEN_WIDTH // _PIXELS_PER_BIN
    return RoomMap(bin_shape, find_bins, room_order, screenshots, layout)


def _build_maze_room_map(env_id: str) -> RoomMap:
    from wanderlust.envs.mazes.levels import MAZES
    from wanderlust.envs.mazes.sparse_maze import ROOM_SIZE

    level = MAZES[env_id]
    image = np.zeros((*level.shape, 3), np.uint8)
    for brightness, cells in ((90, level.walls), (170, level.tv_cells), (255, [level.goal])):
        for cell in cells:
            image[cell] = brightness
    grid_shape = [size // ROOM_SIZE for size in level.shape]
    layout = dict(enumerate((row, column) for row, column in np.ndindex(*grid_shape)))
    screenshots = {
        room: image[ROOM_SIZE * row :, ROOM_SIZE * column :][:ROOM_SIZE, :ROOM_SIZE]
        for room, (row, column) in layout.items()
    }
    return RoomMap((ROOM_SIZE, ROOM_SIZE), lambda _, x, y: (x, y), list(layout), screenshots, layout)
