"""Converts any observation to one array: a uint8 image (channels, height, width) or a float32 vector."""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from wanderlust.envs.wrappers.checks import check_observation
from wanderlust.utils.errors import RunError, UserError

ChannelAxis = Literal["auto", "first", "last", "shorter"]
_LeafPath = tuple[Any, ...]  # the keys and indices that lead to a leaf of nested Dict and Tuple spaces


class ArrayObservation(gym.ObservationWrapper[np.ndarray, Any, Any]):
    """Converts the observations of `env` to channels-first images or to vectors. Errors name `env_id`.

    Without `keep_images`, every observation other than a single frame is flattened. With it, a stack of colour frames
    is also an image. In a space with several leaves, the images then come first in the vector, channels-last and
    scaled to [0, 1], and `flattened_image_shapes` has their (channels, height, width).
    """

    def __init__(self, env: gym.Env[Any, Any], env_id: str, channel_axis: ChannelAxis, keep_images: bool) -> None:
        super().__init__(env)
        self._env_id = env_id
        self._channel_axis = channel_axis
        self._leaf_spaces = dict(_iterate_leaf_spaces(env.observation_space, ()))
        subspaces = self._leaf_spaces if keep_images else {(): env.observation_space}
        image_ranks = (2, 3, 4) if keep_images else (2, 3)
        self._image_shapes = {
            path: self._to_channels_first(np.empty(space.shape or (), np.uint8)).shape
            for path, space in subspaces.items()
            if _is_image_space(space, image_ranks)
        }
        self._vector_spaces = {path: space for path, space in subspaces.items() if path not in self._image_shapes}
        image_shapes = tuple(self._image_shapes.values())
        self.flattened_image_shapes = image_shapes if len(subspaces) > 1 else ()
        if image_shapes and not self.flattened_image_shapes:
            self.observation_space = gym.spaces.Box(0, 255, image_shapes[0], np.uint8)
        else:
            vector_size = sum(_compute_flat_size(space, env_id) for space in self._vector_spaces.values())
            total_size = sum(map(math.prod, image_shapes)) + vector_size
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, (total_size,), np.float32)

    def observation(self, observation: Any) -> np.ndarray:
        for path, space in self._leaf_spaces.items():
            check_observation(_get_leaf(observation, path), space, self._env_id)
        if not self._image_shapes:
            return np.asarray(gym.spaces.flatten(self.env.observation_space, observation))
        images = [self._get_image(observation, path, shape) for path, shape in self._image_shapes.items()]
        if not self.flattened_image_shapes:
            return images[0]
        flattened_images = [image.transpose(1, 2, 0).ravel() / np.float32(255) for image in images]
        vectors = [
            np.asarray(gym.spaces.flatten(space, _get_leaf(observation, path)))
            for path, space in self._vector_spaces.items()
        ]
        return np.concatenate([*flattened_images, *vectors], dtype=np.float32)

    def _get_image(self, observation: Any, path: _LeafPath, expected_shape: tuple[int, ...]) -> np.ndarray:
        pixels = np.asarray(_get_leaf(observation, path))
        if pixels.ndim < 2 or (image := self._to_channels_first(pixels)).shape != expected_shape:
            raise RunError(
                f"{self._env_id} returned an image of shape {pixels.shape}, but its observation_space declares "
                f"{self._leaf_spaces[path].shape}"
            )
        return image

    def _to_channels_first(self, image: np.ndarray) -> np.ndarray:
        """Return `image` as (channels, height, width). The frames of a 4-D stack are concatenated as channels."""
        if image.ndim == 2:
            return image[None]
        if not _is_channels_first(image.shape[-3:], self._channel_axis):
            image = image.swapaxes(-1, -2).swapaxes(-2, -3)
        return image.reshape(-1, *image.shape[-2:])


def get_category_sizes(space: gym.Space[Any] | None) -> tuple[int, ...]:
    """Return the sizes of the one-hot groups that `space` flattens to, or () if any part of it is not discrete."""
    if isinstance(space, gym.spaces.Discrete):
        return (int(space.n),)
    if isinstance(space, gym.spaces.MultiDiscrete):
        return tuple(space.nvec.ravel().tolist())
    if isinstance(space, gym.spaces.Tuple):
        subspace_sizes = [get_category_sizes(subspace) for subspace in space.spaces]
        if all(subspace_sizes):
            return sum(subspace_sizes, ())
    return ()


def _iterate_leaf_spaces(space: gym.Space[Any], path: _LeafPath) -> Iterator[tuple[_LeafPath, gym.Space[Any]]]:
    if isinstance(space, gym.spaces.Dict | gym.spaces.Tuple):
        for key, subspace in space.spaces.items() if isinstance(space, gym.spaces.Dict) else enumerate(space.spaces):
            yield from _iterate_leaf_spaces(subspace, (*path, key))
    else:
        yield path, space


def _get_leaf(observation: Any, path: _LeafPath) -> Any:
    return functools.reduce(operator.getitem, path, observation)


def _is_image_space(space: gym.Space[Any], ranks: tuple[int, ...]) -> bool:
    return isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(space.shape) in ranks


def _compute_flat_size(space: gym.Space[Any], env_id: str) -> int:
    size = 0
    for _, leaf_space in _iterate_leaf_spaces(space, ()):
        try:
            size += gym.spaces.flatdim(leaf_space)
        except NotImplementedError, ValueError:
            raise UserError(
                f"the observation_space of {env_id} contains a {type(leaf_space).__name__}, which does not fit in an "
                "array. Remove it with a wrapper, such as gymnasium.wrappers.FilterObservation."
            ) from None
    return size


def _is_channels_first(shape: tuple[int, ...], channel_axis: ChannelAxis) -> bool:
    if channel_axis in ("first", "last"):
        return channel_axis == "first"
    first_size, middle_size, last_size = shape
    if channel_axis == "shorter" or (min(first_size, last_size) <= 4 and middle_size not in (first_size, last_size)):
        return first_size < last_size
    # Height and width are taken to be the adjacent pair of axes whose aspect ratio is closest to 1.
    trailing_ratio = max(middle_size / last_size, last_size / middle_size)
    leading_ratio = max(first_size / middle_size, middle_size / first_size)
    return trailing_ratio < leading_ratio
