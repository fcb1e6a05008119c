"""The built-in Gymnasium environments. Importing this package registers them."""

from typing import Any

import gymnasium as gym

PIXELS_PREFIX = "Pixels/"  # `Pixels/<id>` observes the rendered frames of the environment `<id>`
MINATAR_GAMES = ("Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders")


def _register_task(env_id: str, entry_point: str, **kwargs: Any) -> None:
    if env_id not in gym.registry:  # a user's registration takes precedence
        gym.register(env_id, f"{__name__}.{entry_point}", kwargs=kwargs)


def register_pixels(inner_id: str) -> str:
    """Register the pixel-observation variant of the environment `inner_id`, and return its id."""
    env_id = PIXELS_PREFIX + inner_id.replace("/", "_")
    _register_task(env_id, "pixels:FromPixels", inner=gym.spec(inner_id))
    return env_id


def get_class_name(env_id: str) -> str | None:
    """Return the class name of `env_id` if this package defines the environment, and otherwise None."""
    entry_point = gym.registry[env_id].entry_point if env_id in gym.registry else ""
    module_name, _, class_name = str(entry_point).partition(":")
    return class_name if module_name.startswith(f"{__name__}.") else None


_register_task("Collect-v0", "collect:Collect")
_register_task("MemoryGame-v0", "memory_game:MemoryGame")
register_pixels("CartPole-v1")
for _game in MINATAR_GAMES:
    _register_task(f"MinAtar/{_game}-v1", "min_atar:MinAtar", game=_game)
