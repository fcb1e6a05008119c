"""Fast level generation for MiniGrid's MultiRoom tasks.

The minigrid package uses rejection sampling, which takes thousands of attempts for twelve large rooms. Here compiled
code consumes the same random numbers as the rejected attempts. The package's first attempt then succeeds, and yields
the level that it would have generated anyway.
"""

from typing import Any

import numpy as np

from wanderlust.utils.compilation import compile_with_cache

_MIN_ROOM_SIZE = 4
_MAX_EXIT_ATTEMPTS = 8
_WEST_WALL = 2  # walls are numbered east, south, west, north, so `wall % 2` is the axis of a wall's normal
_NO_LIMIT = -1


def generate_grid(env: Any, width: int, height: int) -> None:
    """Replace `_gen_grid` of a MultiRoom `env` with a fixed room count. `width` and `height` are in cells."""
    rng = env.np_random
    initial_state = rng.bit_generator.state
    rejection_count = _skip_rejected_layouts(rng, _NO_LIMIT, env.maxNumRooms, env.maxRoomSize, width, height)
    rng.bit_generator.state = initial_state
    _skip_rejected_layouts(rng, rejection_count, env.maxNumRooms, env.maxRoomSize, width, height)
    type(env)._gen_grid(env, width, height)


@compile_with_cache
def _skip_rejected_layouts(
    rng: np.random.Generator, max_rejections: int, room_count: int, max_room_size: int, width: int, height: int
) -> int:
    """Sample layouts until one is valid or `max_rejections` is reached, and return the number of rejections."""
    rejection_count = 0
    rooms = np.zeros((room_count, 2, 2), np.int64)
    door = np.zeros(2, np.int64)
    while rejection_count != max_rejections:
        door[0] = rng.integers(0, width - 2)
        door[1] = rng.integers(0, width - 2)
        if _sample_layout(rng, rooms, door, max_room_size, width, height):
            break
        rejection_count += 1
    return rejection_count


@compile_with_cache
def _sample_layout(
    rng: np.random.Generator, rooms: np.ndarray, door: np.ndarray, max_room_size: int, width: int, height: int
) -> bool:
    """Fill `rooms` (room count, 2, 2) with each room's corner and size as (x, y). Return whether all rooms fit."""
    entry_wall = _WEST_WALL
    if not _sample_room(rng, rooms, 0, door, entry_wall, max_room_size, width, height):
        return False
    for room_index in range(1, len(rooms)):
        corner, size = rooms[room_index - 1]
        for _ in range(_MAX_EXIT_ATTEMPTS):
            exit_wall = int(rng.integers(0, 3))
            exit_wall += exit_wall >= entry_wall
            normal_axis = exit_wall % 2
            tangent_axis = 1 - normal_axis
            door[normal_axis] = corner[normal_axis] + (size[normal_axis] - 1) * (exit_wall < 2)
            door[tangent_axis] = corner[tangent_axis] + rng.integers(1, size[tangent_axis] - 1)
            next_entry_wall = (exit_wall + 2) % 4
            if _sample_room(rng, rooms, room_index, door, next_entry_wall, max_room_size, width, height):
                entry_wall = next_entry_wall
                break
        else:
            return False
    return True


@compile_with_cache
def _sample_room(
    rng: np.random.Generator,
    rooms: np.ndarray,
    room_index: int,
    door: np.ndarray,
    entry_wall: int,
    max_room_size: int,
    width: int,
    height: int,
) -> bool:
    """Sample `rooms[room_index]` with `door` in its `entry_wall`. Return whether it is in bounds and has no overlap."""
    corner, size = rooms[room_index]
    for axis in range(2):
        corner[axis] = door[axis]
        size[axis] = rng.integers(_MIN_ROOM_SIZE, max_room_size + 1)
    if room_index:
        normal_axis = entry_wall % 2
        tangent_axis = 1 - normal_axis
        corner[normal_axis] -= (size[normal_axis] - 1) * (entry_wall < 2)
        corner[tangent_axis] = rng.integers(door[tangent_axis] - size[tangent_axis] + 2, door[tangent_axis])
    left, top = corner
    right = left + size[0]
    bottom = top + size[1]
    if min(left, top) < 0 or right > width or bottom >= height:
        return False
    for other_index in range(room_index - 1):  # excludes the previous room, which shares a wall with this one
        (x, y), (other_width, other_height) = rooms[other_index]
        if right >= x and left < x + other_width and bottom >= y and top < y + other_height:
            return False
    return True
