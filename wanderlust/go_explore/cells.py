"""The cell representation: maps the screen to a scene and to the player's position, without reading the RAM."""

import zlib
from typing import NamedTuple

import cv2
import numpy as np

from wanderlust.envs.simulator import Simulator
from wanderlust.go_explore.player_detection import PlayerColour
from wanderlust.utils.scene_detector import SCENE_CHANGE_FRACTION, SceneDetector

_GRID_COLUMNS = 20
_GRID_ROWS = 21  # on Atari, a tile has 8 × 10 pixels
# A displacement of these fractions of the screen size in one step means that the player has left the screen at one
# edge and entered the next screen at the opposite edge.
_CROSSING_WIDTH_FRACTION = 0.75
_CROSSING_HEIGHT_FRACTION = 0.4
_DESCRIPTOR_ROWS = 40  # the approximate row count after subsampling, which keeps the scene comparison cheap
_MAX_SCENES = 256  # bounds the cost of a lookup, and of the player detection that runs once in each scene
_DOWNSCALED_SIZE = (11, 8)  # the width, height and grey levels are those of Ecoffet et al., arXiv 1901.10995
_GREY_LEVELS = 8


class PlayerPosition(NamedTuple):
    """The player's last detected position. Checkpoints store the fields in this order."""

    x: int = -1  # in pixels; -1 until the first detection
    y: int = -1
    screen_x: int = 0  # net screen edges crossed rightwards, which distinguishes rooms that look identical
    screen_y: int = 0  # net screen edges crossed downwards


class CellMapper:
    """Computes the components of a cell from screens of `screen_shape` (height, width).

    With `player_colours`, these are a scene and the player's tile in it. Without, each downscaled screen is a scene.
    """

    def __init__(self, player_colours: list[PlayerColour], screen_shape: tuple[int, ...]) -> None:
        self.player_colours = player_colours
        self.screen_shape = screen_shape
        self._height, self._width = screen_shape
        self._stride = max(self._height // _DESCRIPTOR_ROWS, 1)

    def track_player(self, simulator: Simulator, previous: PlayerPosition) -> PlayerPosition:
        """Return the position of the first player colour on the screen of `simulator`, or `previous` if none is
        visible. Call it after every step, so that no screen crossing is missed."""
        screens = simulator.get_palette_screens()
        detections = (colour.find_position(screens, previous[:2]) for colour in self.player_colours)
        if not (detection := next(filter(None, detections), None)):
            return previous
        x, y = detection
        # With a shared colour, an unrelated isolated pixel would be mistaken for a screen crossing.
        if previous == PlayerPosition() or self.player_colours[-1].shared:
            return PlayerPosition(x, y)
        screen_x = previous.screen_x + _detect_crossing(x - previous.x, _CROSSING_WIDTH_FRACTION * self._width)
        screen_y = previous.screen_y + _detect_crossing(y - previous.y, _CROSSING_HEIGHT_FRACTION * self._height)
        return PlayerPosition(x, y, screen_x, screen_y)

    def compute_tile(self, position: PlayerPosition) -> int:
        """Return the row-major index of the grid tile that contains `position`."""
        row = position.y * _GRID_ROWS // self._height
        column = position.x * _GRID_COLUMNS // self._width
        return row * _GRID_COLUMNS + column

    def compute_descriptor(self, simulator: Simulator) -> np.ndarray:
        """Return the flat uint8 array that identifies the scene on the screen of `simulator`."""
        if self.player_colours:
            return simulator.get_palette_screens()[-1, :: self._stride, :: self._stride].flatten()
        downscaled = cv2.resize(simulator.get_grayscale_screen(), _DOWNSCALED_SIZE, interpolation=cv2.INTER_AREA)
        return np.asarray(downscaled // (256 // _GREY_LEVELS)).flatten()

    def may_change_scene(self, descriptor: np.ndarray, previous: np.ndarray) -> bool:
        """Return whether `descriptor` differs enough from `previous` to need a lookup in the `SceneIndex`."""
        threshold = SCENE_CHANGE_FRACTION / 2 * len(descriptor) if self.player_colours else 0
        return int(np.count_nonzero(descriptor != previous)) > threshold


class SceneIndex:
    """Assigns a stable id to each scene: its index in the `detector`, or the hash of a downscaled screen."""

    def __init__(self, cell_mapper: CellMapper) -> None:
        self._uses_hash = not cell_mapper.player_colours
        self.detector = SceneDetector(_MAX_SCENES)

    def find_scene(self, descriptor: np.ndarray) -> int | None:
        """Return the scene of `descriptor`, or None if it would start a new one."""
        if self._uses_hash:
            return zlib.crc32(descriptor.data)
        if self.detector.is_full:  # an eviction would change the ids, so the nearest scene is used at any distance
            return self.detector.find_scene(descriptor, max_change=1)
        return self.detector.find_scene(descriptor)

    def find_or_add_scene(self, descriptor: np.ndarray) -> int:
        scene = self.find_scene(descriptor)
        return self.detector.add_scene(descriptor) if scene is None else scene


def _detect_crossing(displacement: int, threshold: float) -> int:
    """Return the change of the screen coordinate: 1 if `displacement` < -`threshold`, -1 if > `threshold`, else 0."""
    return (displacement < -threshold) - (displacement > threshold)
