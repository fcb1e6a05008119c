"""Resolves a user's name for an environment to its canonical id."""

import functools
import re

import gymnasium as gym
from ale_py import roms

from wanderlust.envs import tasks
from wanderlust.envs.mazes.levels import MAZES, PARTIAL_MAZE
from wanderlust.envs.minigrid.tasks import MINIGRID_PREFIX, register_tasks
from wanderlust.utils.errors import UserError, normalise_name, suggest_name

HARD_GAMES = ("MontezumaRevenge", "Gravitar", "Venture", "PrivateEye", "Solaris", "Pitfall")

# ale-py includes these ROMs but cannot load them in single-player mode.
_MULTIPLAYER_ROMS = {"combat", "joust", "maze_craze", "warlords"}
_ALIASES = {"montezuma": "MontezumaRevenge", "montezumasrevenge": "MontezumaRevenge"}
_ATARI_ID_PATTERN = re.compile(r"(?:ale/)?(.*?)(?:noframeskip|deterministic)?(?:-v[045])?", re.IGNORECASE | re.DOTALL)
_MAX_NAME_LENGTH = 200


@functools.cache
def get_atari_games() -> dict[str, str]:
    """Return the ROM id of each single-player Atari game, by the game's name."""
    rom_ids = sorted(set(roms.get_all_rom_ids()) - _MULTIPLAYER_ROMS)
    return {rom_id.title().replace("_", ""): rom_id for rom_id in rom_ids}


def is_partial_maze(env_id: str) -> bool:
    """Return whether `env_id` is the built-in partially observable maze. A user's registration shadows that name."""
    return env_id == PARTIAL_MAZE and env_id not in gym.registry


def resolve_env_id(name: object) -> str:
    """Return the canonical id of the Atari game, maze or registered Gymnasium environment that `name` refers to."""
    if not isinstance(name, str) or len(name) > _MAX_NAME_LENGTH:
        raise UserError(f"env.id must be a string of at most {_MAX_NAME_LENGTH} characters, got {name!r:.100}")
    if ":" in name:
        raise UserError(
            f"the environment id {name!r} would import a module, which a setting is not allowed to do. "
            "Call gymnasium.register in your script or in a file that you --import, and use the registered id."
        )
    normalised_name = normalise_name(name)
    if normalised_name.startswith(normalise_name(MINIGRID_PREFIX)) and name not in gym.registry:
        register_tasks()

    # ale-py's registrations are excluded: Atari runs in `WrapperHardAtari`, and "-ram" ids would expose the RAM.
    gymnasium_ids = [spec.id for spec in gym.registry.values() if not str(spec.entry_point).startswith("ale_py")]
    if name in gymnasium_ids:
        return name
    builtin_ids = {normalise_name(env_id): env_id for env_id in (*get_atari_games(), *MAZES)} | _ALIASES
    match = _ATARI_ID_PATTERN.fullmatch(name.strip())
    if match and normalise_name(match[1]) in builtin_ids:
        return builtin_ids[normalise_name(match[1])]
    for env_id in (*gymnasium_ids, PARTIAL_MAZE):
        if normalise_name(env_id) == normalised_name:
            return env_id
    if name.lower().startswith(tasks.PIXELS_PREFIX.lower()):
        inner_id = resolve_env_id(name[len(tasks.PIXELS_PREFIX) :])
        if inner_id not in gymnasium_ids or inner_id.startswith(tasks.PIXELS_PREFIX):
            raise UserError(f"the prefix {tasks.PIXELS_PREFIX} needs a Gymnasium id, got {inner_id}. Omit the prefix.")
        return tasks.register_pixels(inner_id)

    versioned_ids = [
        env_id for env_id in gymnasium_ids if normalise_name(env_id.rpartition("-v")[0]) == normalised_name
    ]
    if not versioned_ids:
        hint = suggest_name(name, [*get_atari_games(), *MAZES, PARTIAL_MAZE, *gymnasium_ids])
        raise UserError(f"unknown environment {name!r}. {hint}")
    latest_id = max(versioned_ids, key=lambda env_id: gym.registry[env_id].version or 0)
    if tasks.get_class_name(latest_id):  # a built-in task has only one version, so the suffix is optional
        return latest_id
    raise UserError(f"unknown environment {name!r}. Did you mean {latest_id}?")
