"""Converts MiniGrid's observations to one-hot images."""

import functools
import sys
from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.envs.minigrid.observation import generate_observation

_OBJECT_COUNT = 11
_COLOUR_COUNT = 6
_DOOR_STATE_COUNT = 3
_CHANNEL_COUNT = _OBJECT_COUNT + _COLOUR_COUNT + _DOOR_STATE_COUNT


def has_minigrid_observations(env: gym.Env[Any, Any]) -> bool:
    """Return whether `env` is a MiniGrid environment whose observations no wrapper has changed."""
    base_class = getattr(sys.modules.get("minigrid.minigrid_env"), "MiniGridEnv", ())
    space = env.observation_space
    if not (isinstance(env.unwrapped, base_class) and isinstance(space, gym.spaces.Dict)):
        return False
    view_size = env.get_wrapper_attr("agent_view_size")
    is_original = space is env.unwrapped.observation_space and space.keys() == {"image", "direction", "mission"}
    return is_original and space["image"].shape == (view_size, view_size, 3)


class MiniGridWrapper(gym.Wrapper[np.ndarray, Any, Any, Any]):
    """Observes only the agent's partial view, as uint8 (20, size, size): a channel per object, colour and door state.

    Values are 0 or 255, so views remain distinct for models that quantise pixel values.
    `info` also contains the agent's position, for the logs, and `success` in the last step of an episode.
    """

    action_names = ("left", "right", "forward", "pick up", "drop", "toggle", "done")

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        base_env: Any = env.unwrapped
        view_size = base_env.agent_view_size
        self._base_env = base_env
        self._image_shape = (view_size, view_size, _CHANNEL_COUNT)
        cell_offsets = _CHANNEL_COUNT * np.arange(view_size**2)[:, None]
        group_offsets = (0, _OBJECT_COUNT, _OBJECT_COUNT + _COLOUR_COUNT)
        self._one_hot_offsets = (cell_offsets + group_offsets).ravel()
        self.observation_space = gym.spaces.Box(0, 255, (_CHANNEL_COUNT, view_size, view_size), np.uint8)
        if all(getattr(base_env, name).__module__ == "minigrid.minigrid_env" for name in ("gen_obs", "gen_obs_grid")):
            base_env.gen_obs = functools.partial(generate_observation, base_env)
        if type(base_env).__module__ == "minigrid.envs.multiroom" and base_env.minNumRooms == base_env.maxNumRooms:
            from wanderlust.envs.minigrid.multiroom_generation import generate_grid  # imports numba, which is slow

            base_env._gen_grid = functools.partial(generate_grid, base_env)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._encode_one_hot(observation["image"]), info | self._get_position()

    def step(self, action: Any) -> tuple[np.ndarray, Any, bool, bool, dict[str, Any]]:
        # MiniGrid compares the action with enum members, which is slow for NumPy integers.
        observation, reward, terminated, truncated, info = self.env.step(int(action))
        if terminated or truncated:
            info = {"success": terminated and float(reward) > 0} | info
        return self._encode_one_hot(observation["image"]), reward, terminated, truncated, info | self._get_position()

    def _encode_one_hot(self, codes: np.ndarray) -> np.ndarray:
        image = np.zeros(self._image_shape, np.uint8)
        image.ravel()[self._one_hot_offsets + codes.ravel()] = 255
        return image.transpose(2, 0, 1)

    def _get_position(self) -> dict[str, int]:
        x, y = self._base_env.agent_pos
        return {"room": 0, "x": int(x), "y": int(y)}
