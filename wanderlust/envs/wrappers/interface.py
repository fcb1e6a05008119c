"""Rejects an environment that implements the legacy Gym API, with an error that names the difference."""

import inspect
import numbers
from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.utils.errors import UserError


def create_interface_error(env_id: str, difference: str) -> UserError:
    """Return the error for an `env_id` whose interface deviates from Gymnasium's as `difference` describes."""
    return UserError(
        f"{env_id} does not implement Gymnasium's interface, and may use the legacy Gym API: {difference}. "
        "See https://gymnasium.farama.org/introduction/migration_guide/"
    )


class InterfaceCheck(gym.Wrapper[Any, Any, Any, Any]):
    """Validates the signature of `reset`, and the results of `reset` and `step`."""

    def __init__(self, env: gym.Env[Any, Any], env_id: str) -> None:
        super().__init__(env)
        self._env_id = env_id
        try:
            inspect.signature(env.reset).bind(seed=None, options=None)
        except TypeError:
            raise create_interface_error(env_id, "reset() must accept the keywords seed and options") from None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result: Any = self.env.reset(seed=seed, options=options)
        # An observation with two components has the length of (observation, info), but its second item is numeric.
        if not _has_length(result, 2) or isinstance(result[1], numbers.Number | np.ndarray | np.generic):
            difference = f"reset() must return (observation, info), and returned {result!r:.100}"
            raise create_interface_error(self._env_id, difference)
        return result[0], result[1]

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if not _has_length(result, 5):
            difference = (
                f"step() must return (observation, reward, terminated, truncated, info), and returned {result!r:.100}"
            )
            raise create_interface_error(self._env_id, difference)
        return result


def insert_interface_check(env: gym.Env[Any, Any], env_id: str) -> gym.Env[Any, Any]:
    """Insert an `InterfaceCheck` into `env`, and return the outermost wrapper. Its errors name `env_id`.

    The check goes inside Gymnasium's wrappers, which would fail first, and outside the user's wrappers, which may
    convert the interface.
    """
    if isinstance(env, gym.Wrapper) and type(env).__module__.startswith("gymnasium.wrappers."):
        env.env = insert_interface_check(env.env, env_id)
        return env
    return InterfaceCheck(env, env_id)


def _has_length(result: object, length: int) -> bool:
    return isinstance(result, tuple | list) and len(result) == length
