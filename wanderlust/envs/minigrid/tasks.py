"""Registers the MiniGrid environment ids."""

import importlib

import gymnasium as gym

from wanderlust.utils.errors import require_package

MINIGRID_PREFIX = "MiniGrid-"
_MULTI_ROOM_SIZES = ((7, 4), (7, 8), (12, 10))  # (room count, maximum room size) in the RIDE and NovelD papers


def register_tasks() -> None:
    """Register the tasks of the minigrid package, and the MultiRoom tasks from papers that it lacks."""
    require_package("minigrid", "MiniGrid")
    importlib.import_module("minigrid")
    for room_count, max_room_size in _MULTI_ROOM_SIZES:
        env_id = f"{MINIGRID_PREFIX}MultiRoom-N{room_count}-S{max_room_size}-v0"
        if env_id not in gym.registry:
            kwargs = {"minNumRooms": room_count, "maxNumRooms": room_count, "maxRoomSize": max_room_size}
            gym.register(env_id, "minigrid.envs:MultiRoomEnv", kwargs=kwargs)
