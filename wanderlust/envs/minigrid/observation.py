"""A faster implementation of MiniGrid's partial observation."""

import functools
from typing import Any

import numpy as np

_DIRECTION_VECTORS = ((1, 0), (0, 1), (-1, 0), (0, -1))
_OUT_OF_BOUNDS = -1

# MiniGrid encodes a cell as (object, colour, state).
_UNSEEN_CODE = (0, 0, 0)
_EMPTY_CODE = (1, 0, 0)
_WALL_CODE = (2, 5, 0)


def generate_observation(env: Any) -> dict[str, Any]:
    """Return the result of `env.gen_obs()`. That copies and rotates the grid, whereas this reads only visible rows."""
    view_size = env.agent_view_size
    cells = env.grid.grid
    index_rows = _compute_view_indices(
        env.grid.width, env.grid.height, view_size, *map(int, env.agent_pos), env.agent_dir
    )
    # Bit i of a mask corresponds to column i of the current row.
    full_mask = (1 << view_size) - 1
    agent_column = view_size // 2
    visible_mask = 1 << agent_column
    codes = bytearray()
    for cell_indices in index_rows:
        row_codes = []
        transparent_mask = 0
        column_bit = 1
        for cell_index in cell_indices:
            if cell_index == _OUT_OF_BOUNDS:
                row_codes.append(_WALL_CODE)
            elif (cell := cells[cell_index]) is None:
                row_codes.append(_EMPTY_CODE)
                transparent_mask |= column_bit
            else:
                row_codes.append(cell.encode())
                if cell.see_behind():
                    transparent_mask |= column_bit
            column_bit <<= 1
        if env.see_through_walls:
            visible_mask = full_mask
        else:
            occluded_columns, visible_mask = _propagate_visibility(visible_mask, transparent_mask, view_size)
            for column in occluded_columns:
                row_codes[column] = _UNSEEN_CODE
        for code in row_codes:
            codes.extend(code)
        if not visible_mask:
            break
    codes.extend(bytes(3 * view_size**2 - len(codes)))  # the remaining rows are unseen
    codes[3 * agent_column : 3 * (agent_column + 1)] = env.carrying.encode() if env.carrying else _EMPTY_CODE
    image = np.ndarray((view_size, view_size, 3), np.uint8, codes)[::-1].transpose(1, 0, 2)
    return {"image": image, "direction": env.agent_dir, "mission": env.mission}


@functools.lru_cache(2**12)
def _compute_view_indices(width: int, height: int, view_size: int, x: int, y: int, direction: int) -> list[list[int]]:
    """Return the flat grid index of each cell in the view: rows from the agent forwards, columns from its left."""
    dx, dy = _DIRECTION_VECTORS[direction]

    def compute_index(forward_offset: int, right_offset: int) -> int:
        column = x + forward_offset * dx - right_offset * dy
        row = y + forward_offset * dy + right_offset * dx
        return row * width + column if 0 <= column < width and 0 <= row < height else _OUT_OF_BOUNDS

    return [[compute_index(row, column - view_size // 2) for column in range(view_size)] for row in range(view_size)]


@functools.lru_cache(2**14)
def _propagate_visibility(visible_mask: int, transparent_mask: int, view_size: int) -> tuple[tuple[int, ...], int]:
    """Return the occluded columns of this row, and the initial `visible_mask` of the next row.

    A visible, transparent cell reveals its two neighbours in this row and the three adjacent cells in the next row.
    """
    for _ in range(view_size):
        source_mask = visible_mask & transparent_mask
        visible_mask |= source_mask << 1 | source_mask >> 1
    source_mask = visible_mask & transparent_mask
    occluded_columns = tuple(column for column in range(view_size) if not visible_mask >> column & 1)
    return occluded_columns, (source_mask | source_mask << 1 | source_mask >> 1) & (1 << view_size) - 1
