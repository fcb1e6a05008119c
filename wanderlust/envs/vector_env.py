"""Adapts an `EnvPool` to Gymnasium's `VectorEnv` interface."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

from wanderlust.envs.batch import SKIP_RESET
from wanderlust.envs.buffers import NO_ROOM
from wanderlust.envs.pool import EnvPool
from wanderlust.envs.wrappers.infos import Info, stack_infos
from wanderlust.utils.errors import UserError


class MultiEnvParallel(gym.vector.VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """A parallel vector environment with `count` copies of `env`: an Atari game, a maze or a Gymnasium id.

    `workers` is the number of worker processes, and does not affect the results: 0 steps in this process, and None
    selects a default for the host. `timeout` is the maximum response time of a worker, in seconds. `options` are passed
    to `WrapperHardAtari` or to `gymnasium.make`; every environment accepts `max_steps`.

    Autoreset is same-step: in the rows where `info["_final_obs"]` is true, `info["final_obs"]` and `info["final_info"]`
    hold the last observation and `info` of the episode that ended. Images are uint8 (channels, height, width), and all
    other observations are float32 vectors.
    """

    def __init__(
        self, env: str, count: int, *, workers: int | None = None, timeout: float = 120.0, **options: Any
    ) -> None:
        self._pool = EnvPool(env, count, workers, timeout, **options)
        self._has_reset = False
        descriptor = self._pool.descriptor
        self.num_envs = count
        self.single_observation_space = descriptor.observation_space
        self.single_action_space = descriptor.action_space
        self.observation_space = batch_space(descriptor.observation_space, count)
        self.action_space = batch_space(descriptor.action_space, count)
        self.render_mode = options.get("render_mode")
        self.metadata = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP, "render_fps": descriptor.render_fps}

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset the environments, or only those where the boolean array `options["reset_mask"]` is true.

        An integer `seed` is hashed with each environment's index. The entries of a sequence are used unchanged.
        """
        seeds = self._resolve_seeds(seed)
        mask = self._resolve_reset_mask(options or {})
        self._pool.reset_with_seeds([seeds[row] if mask[row] else SKIP_RESET for row in range(self.num_envs)])
        self._has_reset = True
        return self._pool.buffers.observations.copy(order="K"), self._build_info(mask, np.zeros_like(mask))

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Step all environments with `actions`, of shape (count, *single_action_space.shape)."""
        buffers = self._pool.buffers
        actions = np.asarray(actions)
        is_discrete = isinstance(self.single_action_space, gym.spaces.Discrete)
        if actions.shape != buffers.actions.shape or (is_discrete and not self.action_space.contains(actions)):
            raise UserError(f"actions must be {self.num_envs} elements of {self.single_action_space}, got {actions}")
        buffers.actions[:] = actions
        self._pool.step()
        rewards, terminated, truncated = (buffers.outcomes[key].copy() for key in ("reward", "terminated", "truncated"))
        info = self._build_info(np.ones(self.num_envs, bool), terminated | truncated)
        return buffers.observations.copy(order="K"), rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        return tuple(self._pool.render())

    def state_dict(self) -> dict[str, Any]:
        """Return the complete state, from which `load_state_dict` resumes exactly with any number of workers."""
        if (state := self._pool.state_dict()) is None:
            raise UserError(
                "the environments cannot be saved: they were not reset, or an episode is too long to replay"
            )
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore a `state` that `state_dict` returned."""
        if not self._pool.load_state_dict(state):
            raise UserError(
                "state cannot be restored: replaying the same seed and actions produced a different episode"
            )
        self._has_reset = True

    def close_extras(self, **kwargs: Any) -> None:
        self._pool.close()

    def __enter__(self) -> MultiEnvParallel:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _resolve_seeds(self, seed: int | Sequence[int | None] | None) -> list[int | None]:
        if not isinstance(seed, Sequence | np.ndarray):
            return self._pool.derive_env_seeds(seed)
        if len(seed) != self.num_envs:
            raise UserError(f"seed must have {self.num_envs} entries, got {len(seed)}")
        for env_seed in seed:
            if env_seed is not None and not (isinstance(env_seed, int | np.integer) and 0 <= env_seed < 2**63):
                raise UserError(f"each entry of seed must be None or an integer in [0, 2**63), got {env_seed!r:.100}")
        return [None if env_seed is None else int(env_seed) for env_seed in seed]

    def _resolve_reset_mask(self, options: dict[str, Any]) -> np.ndarray:
        if unknown_keys := sorted(options.keys() - {"reset_mask"}):
            raise UserError(f"options may contain only reset_mask, got {unknown_keys[0]!r}")
        mask = np.array(options.get("reset_mask", [True] * self.num_envs))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise UserError(f"reset_mask must be {self.num_envs} booleans, got {mask!r:.100}")
        if not (self._has_reset or mask.all()):
            raise UserError(f"reset_mask must select all environments in the first reset, got {mask!r:.100}")
        return mask

    def _build_info(self, mask: np.ndarray, done: np.ndarray) -> dict[str, Any]:
        """Return the vector `info`. `mask` marks the rows that were stepped or reset, and `done` those that ended."""
        env_type = self._pool.descriptor.env_type
        outcomes = self._pool.buffers.outcomes
        has_positions = env_type == "minigrid" or outcomes["room"][0] != NO_ROOM
        keys = ["score", "game_over", *(("room", "x", "y") if has_positions else ())]
        outcome_info = {key: np.where(mask, outcomes[key], outcomes[key].dtype.type(0)) for key in keys}
        if has_positions:
            outcome_info["room"] = outcome_info["room"].clip(0)  # NO_ROOM is reported as room 0, as in visits.csv
        outcome_info |= {f"_{key}": mask.copy() for key in keys}
        if env_type == "atari" and not done.any():  # this avoids a round trip to every worker
            return outcome_info | {"lives": np.where(mask, outcomes["lives"], 0).astype(int), "_lives": mask.copy()}

        infos: list[tuple[Info, Info | None]]
        if env_type in ("maze", "levels"):
            infos = [
                ({}, {key: outcome_info[key][row].item() for key in keys} if is_done else None)
                for row, is_done in enumerate(done)
            ]
        else:
            infos = self._pool.get_infos()
        row_infos: dict[int, Info] = {}
        for row in np.flatnonzero(mask).tolist():
            info, final_info = infos[row]
            if done[row]:
                info = info | {"final_obs": self._pool.buffers.final_observations[row].copy(), "final_info": final_info}
            row_infos[row] = info
        env_info = stack_infos(row_infos, self.num_envs)
        return env_info | outcome_info if env_type in ("atari", "minigrid") else outcome_info | env_info
