"""Renders a maze level as an RGB image."""

import numpy as np
from PIL import Image, ImageDraw

from wanderlust.envs.mazes.levels import HEADING_OFFSETS, GridCell, Level

_WALL_COLOUR = (70, 70, 70)
_GOAL_COLOUR = (0, 158, 115)
_AGENT_COLOUR = "#D55E00"
_AGENT_VERTICES = ((0.45, 0), (-0.4, 0.4), (-0.4, -0.4))  # (forward, right) from the centre of its cell, in cells


def render_level(level: Level, position: GridCell, heading: int, view_size: int = 0) -> np.ndarray:
    """Return a square uint8 image, (size, size, 3), of `level` with its outer walls and an agent at `position`.

    The agent points along `heading`, and its view of `view_size` × `view_size` cells is highlighted.
    """
    cell_pixels = max(480 // (max(level.shape) + 2), 4)
    height, width = level.shape
    agent_y, agent_x = position
    dy, dx = HEADING_OFFSETS[heading]

    cell_colours = np.full((height + 2, width + 2, 3), _WALL_COLOUR, np.uint8)
    cell_colours[1:-1, 1:-1] = 205 if view_size else 240
    for forward in range(view_size):
        for right in range(-(view_size // 2), view_size // 2 + 1):
            y = agent_y + forward * dy + right * dx
            x = agent_x + forward * dx - right * dy
            if 0 <= y < height and 0 <= x < width:
                cell_colours[y + 1, x + 1] = 255
    for y, x in level.walls:
        cell_colours[y + 1, x + 1] = _WALL_COLOUR
    cell_colours[level.goal[0] + 1, level.goal[1] + 1] = _GOAL_COLOUR

    image = Image.fromarray(cell_colours.repeat(cell_pixels, axis=0).repeat(cell_pixels, axis=1))
    vertices = [
        (
            cell_pixels * (agent_x + 1.5 + forward * dx - right * dy),
            cell_pixels * (agent_y + 1.5 + forward * dy + right * dx),
        )
        for forward, right in _AGENT_VERTICES
    ]
    ImageDraw.Draw(image).polygon(vertices, _AGENT_COLOUR)
    # Padding to a square lets levels with different aspect ratios share one video.
    padded_image = Image.new("RGB", (max(image.size),) * 2, _WALL_COLOUR)
    padded_image.paste(image)
    return np.asarray(padded_image)
