"""A single in-process environment with the stepping interface of `EnvPool`."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from wanderlust.envs.batch import SerialEnvBatch
from wanderlust.envs.buffers import BufferStorage
from wanderlust.envs.factory import EnvDescriptor
from wanderlust.envs.wrappers.normalizers import Moments


class SingleEnv:
    """Built and seeded like environment `env_index` of an `EnvPool`, so the same actions produce the same episodes."""

    env_count = 1

    def __init__(self, env_descriptor: EnvDescriptor, env_index: int = 0) -> None:
        self.descriptor = env_descriptor
        self.env_index = env_index
        self.groups = [slice(0, 1)]
        storage = BufferStorage(1, env_descriptor.observation_space, env_descriptor.action_space, shared=False)
        self.buffers = replace(storage.create_views(), indices=np.array([env_index]))
        self._batch = env_descriptor.make_batch(self.buffers)

    def reset(self, seed: int) -> None:
        self._batch.reset_with_seeds([self.descriptor.derive_env_seed(seed, self.env_index)])

    def load_state(self, state: Any) -> None:
        """Restore `state`, an element of `EnvPool.save_env_states()`."""
        self._batch.load_env_states([state])

    def set_actions(self, env_slice: slice, actions: np.ndarray) -> None:
        self.buffers.actions[env_slice] = self.descriptor.convert_actions(actions)

    def start_step(self, group: int) -> None:
        self._batch.step()

    def finish_step(self, group: int) -> None:
        """Do nothing, because `start_step` is synchronous."""

    def freeze_moments(self, moments: list[Moments] | None) -> None:
        cast(SerialEnvBatch, self._batch).freeze_moments([moments])

    def render(self) -> np.ndarray:
        return np.asarray(self._batch.render()[0])

    def close(self) -> None:
        self._batch.close()
