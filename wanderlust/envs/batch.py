"""Batches of environments that run in one process and write their results to `StepBuffers`."""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol, cast

import gymnasium as gym
import numpy as np

from wanderlust.envs.atari.env import WrapperHardAtari
from wanderlust.envs.buffers import NO_ROOM, StepBuffers
from wanderlust.envs.minigrid.wrapper import MiniGridWrapper
from wanderlust.envs.wrappers.action_replay import ActionReplayWrapper, get_transition_tables
from wanderlust.envs.wrappers.checks import check_finite
from wanderlust.envs.wrappers.global_rng import preserve_global_rng
from wanderlust.envs.wrappers.infos import Info, copy_info, iterate_numeric_items
from wanderlust.envs.wrappers.normalizers import Moments, Normalizers

SKIP_RESET = -1  # a sentinel seed: `reset_with_seeds` does not reset this environment
_POSITION_KEYS = ("room", "x", "y")


class EnvBatch(Protocol):
    """Consecutive environments of an `EnvPool`. Each method is called by the pool's method of the same name."""

    def reset_with_seeds(self, seeds: Sequence[int | None]) -> None:
        """Reset each environment with its entry of `seeds`, unless that is `SKIP_RESET`."""

    def step(self) -> None:
        """Apply the actions in the buffers, and reset each environment whose episode ends."""

    def render(self) -> list[Any]:
        """Return one frame per environment."""

    def save_env_states(self) -> list[Any]:
        """Return the state of each environment, or None for one that cannot be saved."""

    def load_env_states(self, states: Sequence[Any]) -> list[bool] | None:
        """Load one of `states` per environment. Return a success flag for each, or None if loading cannot fail."""

    def close(self) -> None: ...


class SerialEnvBatch:
    """An `EnvBatch` that steps Gymnasium environments sequentially.

    `make_env(index)` creates the environment for each pool index in `buffers.indices`.
    """

    def __init__(self, make_env: Callable[[int], WrapperHardAtari | ActionReplayWrapper], buffers: StepBuffers) -> None:
        # If a constructor raises, the exit stack closes the environments that already exist.
        with preserve_global_rng(), contextlib.ExitStack() as stack:
            indices = buffers.indices.tolist()
            self._envs = [stack.enter_context(contextlib.closing(make_env(index))) for index in indices]
            stack.pop_all()
        self._buffers = buffers
        self._autoreset = True
        self._infos: list[tuple[Info, Info | None]] = [({}, None)] * len(self._envs)
        self._final_infos: list[list[dict[str, float]]] | None = None

        env = self._envs[0]
        wrapper = env if isinstance(env, ActionReplayWrapper) else None
        self._is_atari = wrapper is None
        # Only Atari's and MiniGrid's `info` is interpreted: other environments may give its keys other meanings.
        self._has_positions = wrapper is None or isinstance(wrapper.env, MiniGridWrapper)
        self._is_multi_discrete = isinstance(env.action_space, gym.spaces.MultiDiscrete)
        self._env_id = wrapper.env_id if wrapper else ""
        self._rng_guard = preserve_global_rng if wrapper and wrapper.global_rng else contextlib.nullcontext

    def reset_with_seeds(self, seeds: Sequence[int | None]) -> None:
        with self._rng_guard():
            for row, (env, seed) in enumerate(zip(self._envs, seeds, strict=True)):
                if seed != SKIP_RESET:
                    self._buffers.observations[row], info = env.reset(seed=seed)
                    self._write_outcome(row, 0.0, 0.0, False, False, info)
                    self._infos[row] = info, None
        check_finite(self._buffers.observations, "an observation", self._env_id)

    def step(self) -> None:
        buffers = self._buffers
        actions = buffers.actions.tolist() if self._is_atari else buffers.actions.copy()
        with self._rng_guard():
            for row, (env, action) in enumerate(zip(self._envs, actions, strict=True)):
                observation, reward, terminated, truncated, info = env.step(action)
                raw_reward = env.raw_reward if isinstance(env, ActionReplayWrapper) else reward
                self._write_outcome(row, reward, raw_reward, terminated, truncated, info)
                final_info = None
                if terminated or truncated:
                    buffers.final_observations[row] = observation
                    check_finite(buffers.final_observations[row], "an observation", self._env_id)
                    self._record_final_info(row, info)
                    final_info = copy_info(info)
                    if self._autoreset:
                        observation, info = env.reset()
                buffers.observations[row] = observation
                self._infos[row] = info, final_info
        check_finite(buffers.observations, "an observation", self._env_id)
        if self._is_multi_discrete:
            check_finite(buffers.rewards, "a list of rewards", self._env_id)

    def render(self) -> list[Any]:
        with self._rng_guard():
            return [env.render() for env in self._envs]

    def save_env_states(self) -> list[Any]:
        return [env.state_dict() for env in self._envs]

    def load_env_states(self, states: Sequence[Any]) -> list[bool]:
        with self._rng_guard():
            return [env.load_state_dict(state) is not False for env, state in zip(self._envs, states, strict=True)]

    def get_env(self, row: int) -> WrapperHardAtari | ActionReplayWrapper:
        """Return the environment that writes to `row` of this batch's buffers."""
        return self._envs[row]

    def get_infos(self) -> list[tuple[Info, Info | None]]:
        """Return each environment's latest `info`, and the final one if its latest step ended an episode."""
        return self._infos

    def start_recording_final_infos(self) -> None:
        """Record the numeric items of each episode's final `info`, until `pop_final_infos` is called."""
        self._final_infos = [[] for _ in self._envs]

    def pop_final_infos(self) -> list[list[dict[str, float]]]:
        """Stop recording, and return the recorded items, indexed by environment and then by episode."""
        final_infos = self._final_infos
        self._final_infos = None
        return final_infos or []

    def disable_autoreset(self) -> None:
        """Stop resetting an environment in the step that ends its episode."""
        self._autoreset = False

    def get_moments(self) -> list[list[Moments]]:
        """Return the statistics of each environment's normalising wrappers."""
        return [normalizers.get_moments() for normalizers in self._get_normalizers()]

    def set_moments(self, env_moments: Sequence[list[Moments]]) -> None:
        """Set each environment's statistics to its entry of `env_moments`. They continue to be updated."""
        for normalizers, moments in zip(self._get_normalizers(), env_moments, strict=True):
            normalizers.set_moments(moments, frozen=False)

    def freeze_moments(self, env_moments: Sequence[list[Moments] | None]) -> None:
        """Set the statistics to `env_moments` and stop their updates. An entry of None reinitialises them instead."""
        for normalizers, moments in zip(self._get_normalizers(), env_moments, strict=True):
            normalizers.set_moments(moments, frozen=moments is not None)

    def get_model_tables(self) -> list[Any]:
        """Return a one-element list with the transition tables of the first environment."""
        return [get_transition_tables(self._envs[0])]

    def close(self) -> None:
        with self._rng_guard():
            for env in self._envs:
                env.close()

    def _get_normalizers(self) -> list[Normalizers]:
        return [cast(ActionReplayWrapper, env).normalizers for env in self._envs]

    def _record_final_info(self, row: int, info: Info) -> None:
        if self._final_infos is not None:
            items = {key: value for key, value in info.items() if not (self._has_positions and key in _POSITION_KEYS)}
            self._final_infos[row].append(dict(iterate_numeric_items(items)))

    def _write_outcome(
        self, row: int, reward: float, raw_reward: float, terminated: bool, truncated: bool, info: dict[str, Any]
    ) -> None:
        if self._is_multi_discrete:
            agent_rewards = info.get("rewards", ())
            has_agent_rewards = np.shape(agent_rewards) == self._buffers.rewards[row].shape
            self._buffers.rewards[row] = agent_rewards if has_agent_rewards else reward
        info = info if self._has_positions else {}
        self._buffers.outcomes[row] = (
            info.get("score", raw_reward),
            reward,
            info.get("room", NO_ROOM) if self._is_atari else NO_ROOM,  # MiniGrid has positions but no rooms
            info.get("x", 0),
            info.get("y", 0),
            info.get("lives", 0),
            terminated,
            truncated,
            info.get("game_over", terminated or truncated),
            False,  # restored
        )
