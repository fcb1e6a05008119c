"""Skips the steps of environments that have completed their evaluation episodes.

One Atari episode is often many times as long as the others, and the entire pool would be stepped until it ends.
"""

import numpy as np
from torch import Tensor

from wanderlust.envs.pool import EnvPool
from wanderlust.experience.policy_runner import PolicyFn, PolicyOutputs
from wanderlust.experiment.evaluation.single_env import SingleEnv
from wanderlust.utils.devices import to_device

MIGRATION_COST_STEPS = 300  # the time to create an emulator and load a state into it, in environment steps


class ActiveEnvs:
    """Wraps `pool` for a `PolicyRunner`, and steps only the groups that have episodes remaining.

    The caller decrements `remaining_episodes` (env_count,) in place. No step is pending after the last episode. Once
    the idle Atari environments have cost more time on `core_count` cores than a migration, the active ones migrate
    from the pool to this process, where they produce identical steps.
    """

    def __init__(self, pool: EnvPool, remaining_episodes: np.ndarray, core_count: int) -> None:
        self._pool = pool
        self._remaining_episodes = remaining_episodes
        self._core_count = core_count
        self.env_count = pool.env_count
        self.groups = pool.groups
        self.buffers = pool.buffers
        self._pending_groups: list[int] = []
        self._migrated_envs: dict[int, SingleEnv] = {}
        self._next_group = 0
        self._wasted_steps = 0.0  # the steps that an earlier migration would have saved

    def wrap_policy(self, policy_fn: PolicyFn) -> PolicyFn:
        """In Atari, restrict `policy_fn` to the active environments. The outputs for the others are arbitrary."""
        group_outputs: dict[int, PolicyOutputs] = {}

        def act_in_active_envs(observations: Tensor, recurrent_state: Tensor, episode_starts: Tensor) -> PolicyOutputs:
            group = self._next_group
            is_active = self._remaining_episodes[self.groups[group]] > 0
            if is_active.all():
                group_outputs[group] = policy_fn(observations, recurrent_state, episode_starts)
            elif is_active.any():
                indices = to_device(np.flatnonzero(is_active), observations.device)
                output_indices = to_device((is_active.cumsum() - 1).clip(0), observations.device)
                outputs = policy_fn(observations[indices], recurrent_state[indices], episode_starts[indices])
                group_outputs[group] = {name: values[output_indices] for name, values in outputs.items()}
            return group_outputs[group]

        return act_in_active_envs if self._pool.descriptor.env_type == "atari" else policy_fn

    def set_actions(self, env_slice: slice, actions: np.ndarray) -> None:
        self._pool.set_actions(env_slice, actions)

    def start_step(self, group: int) -> None:
        env_slice = self.groups[group]
        self._next_group = (group + 1) % len(self.groups)
        active_indices = env_slice.start + np.flatnonzero(self._remaining_episodes[env_slice])
        if not len(active_indices):
            return
        if self._pool.descriptor.env_type == "atari" and not self._migrated_envs:
            steps_per_core = (env_slice.stop - env_slice.start) / self._core_count
            self._wasted_steps += max(0, steps_per_core - len(active_indices))
            if self._wasted_steps > MIGRATION_COST_STEPS * np.count_nonzero(self._remaining_episodes):
                self._migrate_active_envs()
        if not self._migrated_envs:
            self._pool.start_step(group)
            self._pending_groups.append(group)
            return
        for env_index in active_indices:
            env = self._migrated_envs[env_index]
            env.buffers.actions[0] = self.buffers.actions[env_index]
            env.start_step(0)
            self.buffers.observations[env_index] = env.buffers.observations[0]
            self.buffers.outcomes[env_index] = env.buffers.outcomes[0]

    def finish_step(self, group: int) -> None:
        if group in self._pending_groups:
            self._pending_groups.remove(group)
            self._pool.finish_step(group)

    def close(self) -> None:
        """Close the migrated environments, but not the pool."""
        while self._migrated_envs:
            _, env = self._migrated_envs.popitem()
            env.close()

    def _migrate_active_envs(self) -> None:
        for group in tuple(self._pending_groups):
            self.finish_step(group)
        states = self._pool.save_env_states()
        for env_index in np.flatnonzero(self._remaining_episodes).tolist():
            self._migrated_envs[env_index] = SingleEnv(self._pool.descriptor, env_index)
            self._migrated_envs[env_index].load_state(states[env_index])
