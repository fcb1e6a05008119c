"""Traverses the wrappers of a Gymnasium environment."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym


def iterate_layers(env: gym.Env[Any, Any]) -> Iterator[gym.Env[Any, Any]]:
    """Yield `env` and each environment that it delegates to through the attribute `env`, outermost first."""
    layer: object = env
    visited_ids = set()  # an environment may refer back to its wrapper
    while isinstance(layer, gym.Env) and id(layer) not in visited_ids:
        visited_ids.add(id(layer))
        yield layer
        layer = vars(layer).get("env")
