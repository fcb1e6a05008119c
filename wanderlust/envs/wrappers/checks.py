"""Validates the outputs of an environment, so that an error names the environment and not a later computation."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.utils.errors import RunError, UserError

FLOAT32_MAX = float(np.finfo(np.float32).max)


def validate_reward(reward: Any, env_id: str) -> float:
    """Return the `reward` of `env_id` as a float. It must be a finite scalar, or an array with one element."""
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except TypeError, ValueError:
        raise RunError(f"{env_id} returned the reward {reward!r:.100}, which must be a scalar") from None
    if not abs(value) <= FLOAT32_MAX:  # also true for NaN
        raise RunError(f"{env_id} returned the reward {value}, which must be finite in float32. Fix the environment.")
    return value


def check_finite(values: np.ndarray, description: str, env_id: str) -> None:
    """Raise `RunError` if `values` from `env_id` has a non-finite element. `description` names them in the message."""
    if values.dtype != np.uint8 and not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0])
        raise RunError(
            f"{env_id} returned {description} with {values[index]} at index {index[-1]}. Fix the environment."
        )


def check_observation(observation: Any, space: gym.Space[Any], env_id: str) -> None:
    """Raise `RunError` if the leaf `space` cannot store the `observation` of `env_id` without changing its values."""
    if space.shape is None or space.dtype is None:
        return
    if isinstance(space, gym.spaces.Discrete) and space.contains(observation):  # much faster than the array operations
        return
    values = np.asarray(observation)
    if values.size != math.prod(space.shape):
        mismatch = f"the shape {values.shape}"
    elif isinstance(space, gym.spaces.Discrete | gym.spaces.MultiDiscrete):
        sizes = space.n if isinstance(space, gym.spaces.Discrete) else space.nvec
        if values.dtype.kind in "biu":
            indices = values.reshape(space.shape) - space.start
            if ((indices >= 0) & (indices < sizes)).all():
                return
        mismatch = f"the value {observation!r:.100}"
    elif values.dtype == space.dtype or space.dtype.kind == "f":
        return
    else:
        with np.errstate(invalid="ignore"):
            lossy_values = values[values.astype(space.dtype) != values]
        if not lossy_values.size:
            return
        mismatch = f"the {values.dtype} value {lossy_values[0]!s}"
    raise RunError(
        f"{env_id} returned an observation with {mismatch}, which its space {space!r:.200} cannot represent. "
        "Correct the observation or the observation_space."
    )


def validate_frame(frame: Any, env_id: str) -> np.ndarray:
    """Return the `frame` that `env_id` rendered as a uint8 array (height, width) or (height, width, 3 or 4)."""
    pixels = np.asarray(frame)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        actual = "None" if frame is None else f"{pixels.dtype} of shape {pixels.shape}"
        raise UserError(f"{env_id} cannot be rendered: render() must return uint8 (height, width, 3), got {actual}")
    return pixels
