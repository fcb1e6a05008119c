"""The arrays that pass actions to the environments and step results back to the caller."""

import math
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from wanderlust.utils.processes import SPAWN_CONTEXT

NO_ROOM = -1  # the value of `room` in an environment without rooms

# The scalar results of one step of one environment.
OUTCOME_DTYPE = np.dtype(
    [
        ("score", "f8"),  # the raw reward
        ("reward", "f8"),  # the training reward
        ("room", "i4"),  # `room`, `x` and `y` are the position after the step, before any automatic reset
        ("x", "i4"),
        ("y", "i4"),
        ("lives", "i4"),
        ("terminated", "?"),
        ("truncated", "?"),
        ("game_over", "?"),  # equals `terminated | truncated`, except after a terminal life loss
        ("restored", "?"),  # the episode started from a snapshot, so its score does not measure the agent
    ],
    align=True,
)


def is_image(space: gym.Space[Any]) -> bool:
    """Return whether `space` is a three-dimensional uint8 Box."""
    return isinstance(space, gym.spaces.Box) and space.dtype == np.uint8 and len(space.shape) == 3


def get_action_cardinalities(action_space: gym.Space[Any]) -> tuple[int, ...]:
    """Return the number of values of each entry of a MultiDiscrete or MultiBinary `action_space`, and otherwise ()."""
    if isinstance(action_space, gym.spaces.MultiBinary):
        return (2,) * math.prod(action_space.shape)
    if isinstance(action_space, gym.spaces.MultiDiscrete):
        return tuple(action_space.nvec.ravel().tolist())
    return ()


@dataclass(frozen=True)
class StepBuffers:
    """The inputs and outputs of one step. Every array has one row per environment."""

    actions: np.ndarray
    observations: np.ndarray  # after an automatic reset, the first observation of the new episode
    final_observations: np.ndarray  # valid only in the rows whose episode ended in this step
    outcomes: np.ndarray  # (env_count,), of OUTCOME_DTYPE
    rewards: np.ndarray  # (env_count, agent_count), valid only in a multi-agent environment
    indices: np.ndarray  # (env_count,), the index of each row in the pool

    def __getitem__(self, rows: slice) -> StepBuffers:
        return StepBuffers(*(array[rows] for array in vars(self).values()))


class BufferStorage:
    """Allocates the `StepBuffers` of `env_count` environments with the given spaces.

    If `shared`, it uses shared memory and can be passed to a worker process at start-up. The shared blocks are
    anonymous, so they are freed when the last process exits. They use the temporary directory if /dev/shm is too small.
    """

    def __init__(
        self, env_count: int, observation_space: gym.Space[Any], action_space: gym.Space[Any], shared: bool
    ) -> None:
        assert observation_space.shape is not None and action_space.shape is not None
        self._is_image = is_image(observation_space)
        stored_shape = observation_space.shape
        if self._is_image:
            stored_shape = (*stored_shape[1:], stored_shape[0])
        agent_count = max(len(get_action_cardinalities(action_space)), 1)
        self._layout: list[tuple[tuple[int, ...], np.dtype[Any]]] = [
            ((env_count, *action_space.shape), np.dtype(action_space.dtype)),
            ((env_count, *stored_shape), np.dtype(observation_space.dtype)),
            ((env_count, *stored_shape), np.dtype(observation_space.dtype)),
            ((env_count,), OUTCOME_DTYPE),
            ((env_count, agent_count), np.dtype(np.float64)),
        ]
        byte_counts = [math.prod(shape) * dtype.itemsize for shape, dtype in self._layout]
        self._blocks: list[Any] = [
            SPAWN_CONTEXT.RawArray("B", byte_count) if shared else bytearray(byte_count) for byte_count in byte_counts
        ]

    def create_views(self) -> StepBuffers:
        """Return arrays backed by this storage. Images are (N, C, H, W), with channels-last strides for convolution."""
        actions, observations, final_observations, outcomes, rewards = (
            np.frombuffer(block, dtype).reshape(shape)
            for block, (shape, dtype) in zip(self._blocks, self._layout, strict=True)
        )
        if self._is_image:
            observations = observations.transpose(0, 3, 1, 2)
            final_observations = final_observations.transpose(0, 3, 1, 2)
        return StepBuffers(actions, observations, final_observations, outcomes, rewards, np.arange(len(actions)))
