"""Intrinsic rewards for an external training loop."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from numpy.typing import ArrayLike

from wanderlust.agents.on_policy.settings import IntrinsicStreamSettings
from wanderlust.config.model_registry import get_model_spec, resolve_model_name
from wanderlust.config.overrides import make_overrides
from wanderlust.config.resolve import resolve_motivation_settings
from wanderlust.envs.buffers import is_image
from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions, make_record_dtype, to_channels_last
from wanderlust.motivation.trainer import MotivationTrainer
from wanderlust.utils.devices import ComputeConfig, to_device
from wanderlust.utils.errors import UserError
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.seeds import GLOBAL_RNG_LOCK

_MIN_ROLLOUT_LENGTH = 8
_REWARD_SPACE = gym.spaces.Box(-np.inf, np.inf, ())


class StandaloneBonus:
    """An intrinsic reward, with its scaling and training, for `env_count` environments of an external training loop.

    `model` names any intrinsic reward that does not depend on the agent. `observation_space` is `Discrete`, a `Box`
    of vectors, or a uint8 `Box` (channels, height, width) of `stack` frames with the most recent last.
    `action_space` is `Discrete` or a `Box`. `settings` holds keys of the `motivation` section, which override those
    of `preset`. The networks run on `device`, and sample from torch's global generator.
    """

    def __init__(
        self,
        model: str,
        observation_space: gym.Space[Any],
        action_space: gym.Space[Any],
        env_count: int,
        *,
        stack: int = 1,
        preset: str = "quick",
        device: str = "auto",
        settings: dict[str, Any] | None = None,
    ) -> None:
        self._observation_space = observation_space
        self._action_space = action_space
        self._compute = ComputeConfig.resolve(device)
        context = _build_context(observation_space, action_space, env_count, stack)
        model = resolve_model_name(model)
        spec = get_model_spec(model)
        if not (spec.is_standalone and spec.motivation):
            raise UserError(f"model must be an intrinsic reward that does not change the agent, got {model}")
        # The type is never "atari", because those preset values are tuned for the built-in PPO.
        env_type = "pixels" if is_image(observation_space) else "vector"
        motivation_settings = resolve_motivation_settings(
            model, preset, env_type, make_overrides({"motivation": settings})
        )
        with GLOBAL_RNG_LOCK:
            motivation = spec.motivation(motivation_settings, context)
            self._trainer = MotivationTrainer(motivation, IntrinsicStreamSettings().bonus_gamma, self._compute)
        self._episode_starts = np.ones(env_count, bool)
        self._is_first_rollout = True
        self.metrics: dict[str, float] = {}
        """The metrics of the latest rollout, under their column names in updates.csv."""

    @torch.inference_mode(False)
    def update(
        self,
        observations: ArrayLike,
        actions: ArrayLike,
        next_observations: ArrayLike,
        ended: ArrayLike,
        rewards: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return the scaled intrinsic rewards of a rollout, (steps, env_count), and then train on that rollout.

        `observations`, `actions`, `next_observations`, `ended` (the done flags) and `rewards` have the shape
        (steps, env_count, ...), and continue from the previous call. Where `ended` is true, `next_observations` must
        hold the episode's final observation. `rewards`, the extrinsic rewards, are needed only if the model reads them.
        """
        dones = np.asarray(ended)
        rollout = self._build_transitions(observations, actions, next_observations, dones)
        rollout.records["reward"] = (
            np.nan if rewards is None else _flatten_rollout("rewards", rewards, _REWARD_SPACE, dones.shape)[:, 0]
        )
        # There is no warm-up with random actions, so the first rollout initialises the input statistics.
        is_warmup = self._is_first_rollout and self._trainer.warmup_steps > 0
        if is_warmup:
            self._trainer.update_statistics(rollout)
        metrics = Metrics()
        with GLOBAL_RNG_LOCK, torch.enable_grad():
            intrinsic_rewards = self._trainer.compute_rewards(rollout, metrics, observed=is_warmup)[..., 0]
            self._trainer.update_networks(rollout, metrics)
        self._episode_starts = dones[-1].astype(bool)
        self._is_first_rollout = False
        self.metrics = metrics.compute_means()
        return intrinsic_rewards.cpu().numpy()

    def state_dict(self) -> dict[str, Any]:
        """Return all persistent state, as tensors and built-in types that `torch.save` accepts."""
        return {
            "weights": self._trainer.state_dict(),
            "optimisers": {name: optimiser.state_dict() for name, optimiser in self._trainer.optimisers.items()},
            "first": self._episode_starts.tolist(),
            "fresh": self._is_first_rollout,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore `state`, a result of `state_dict`."""
        self._trainer.load_state_dict(state["weights"])
        for name, optimiser in self._trainer.optimisers.items():
            optimiser.load_state_dict(state["optimisers"][name])
        self._episode_starts = np.array(state["first"])
        self._is_first_rollout = state["fresh"]

    def _build_transitions(
        self, observations: ArrayLike, actions: ArrayLike, next_observations: ArrayLike, dones: np.ndarray
    ) -> Transitions:
        """Validate the arguments of `update`, and convert them to time-ordered transitions."""
        context = self._trainer.motivation.context
        env_count = context.env_count
        space = self._observation_space
        if dones.ndim != 2 or dones.shape[1] != env_count:
            raise UserError(f"ended must have the shape (steps, {env_count}), got {dones.shape}")
        if len(dones) < _MIN_ROLLOUT_LENGTH:
            raise UserError(
                f"the rollout must have at least {_MIN_ROLLOUT_LENGTH} steps to estimate the reward scale, "
                f"got {len(dones)}"
            )
        states = _flatten_rollout("observations", observations, space, dones.shape)
        next_states = _flatten_rollout("next_observations", next_observations, space, dones.shape)
        rows = np.arange(dones.size)
        records = np.zeros(len(rows), make_record_dtype(context.action_size if context.continuous else None))
        records["action"] = _flatten_rollout("actions", actions, self._action_space, dones.shape)
        records["env"] = rows % env_count
        records["ended"] = dones.flatten()
        records["first"] = np.concatenate([self._episode_starts, records["ended"][:-env_count]])
        # As in `RolloutBuffer`, an s′ that equals the next step's s is stored once, and therefore encoded once.
        is_duplicate = np.zeros(len(rows), bool)
        is_duplicate[:-env_count] = (next_states[:-env_count] == states[env_count:]).all(tuple(range(1, states.ndim)))
        records["observation_row"] = rows
        records["next_observation_row"] = np.where(
            is_duplicate, rows + env_count, len(rows) + np.cumsum(~is_duplicate) - 1
        )
        store = np.concatenate([states, next_states[~is_duplicate]])
        if isinstance(space, gym.spaces.Discrete):
            store = (store[:, None] == np.arange(space.n)).astype(np.float32)
        device_store = to_device(np.ascontiguousarray(to_channels_last(store)), self._compute.device)
        return Transitions(device_store, records, records)


def _build_context(
    observation_space: gym.Space[Any], action_space: gym.Space[Any], env_count: int, stack: int
) -> EnvContext:
    """Validate the arguments of `StandaloneBonus` that describe the environment, and convert them to a context."""
    for name, space in (("observation_space", observation_space), ("action_space", action_space)):
        if not isinstance(space, gym.spaces.Box | gym.spaces.Discrete):
            raise UserError(f"{name} must be a Box or Discrete, got {space}. Flatten it first.")
    if env_count < 1:
        raise UserError(f"env_count must be >= 1, got {env_count}")
    shape = tuple(observation_space.shape or ())
    if is_image(observation_space):
        if shape[0] > shape[2]:
            raise UserError(f"the images of observation_space must be channels-first, got shape {shape}")
        if stack < 1 or shape[0] % stack:
            raise UserError(f"stack must be a positive divisor of the {shape[0]} image channels, got {stack}")
    else:
        if len(shape) > 2 or (len(shape) == 2 and observation_space.dtype == np.uint8):
            raise UserError(
                f"the images of observation_space must be uint8 (channels, height, width), got {observation_space}. "
                "Flatten any other space."
            )
        if stack != 1:
            raise UserError(f"stack must be 1 unless the observations are images, got {stack}")
        shape = (gym.spaces.flatdim(observation_space),)
    frame_shape = (shape[0] // stack, *shape[1:])
    is_continuous = isinstance(action_space, gym.spaces.Box)
    return EnvContext(shape, frame_shape, gym.spaces.flatdim(action_space), env_count, continuous=is_continuous)


def _flatten_rollout(name: str, values: ArrayLike, space: gym.Space[Any], rollout_shape: tuple[int, ...]) -> np.ndarray:
    """Check that `values`, the argument `name`, holds `rollout_shape` = (steps, env_count) elements of `space`.

    Return one row per transition: a zero-based index, an image or a float32 vector.
    """
    array = np.asarray(values)
    expected_shape = (*rollout_shape, *(space.shape or ()))
    if array.shape != expected_shape:
        raise UserError(f"{name} must have the shape {expected_shape}, got {array.shape}")
    if isinstance(space, gym.spaces.Discrete):
        is_valid = np.isin(array - space.start, np.arange(space.n))
        if not is_valid.all():
            raise UserError(f"{name} must be in {space}, got {array[~is_valid][0]}")
        return np.asarray(array - space.start, np.int64).flatten()
    if is_image(space):
        if array.dtype != np.uint8:
            raise UserError(f"{name} must be uint8 images, got {array.dtype}")
        return array.reshape(-1, *expected_shape[2:])
    is_finite = np.isfinite(array)
    if not is_finite.all():
        raise UserError(f"{name} must be finite, got {array[~is_finite][0]}")
    return array.reshape(rollout_shape[0] * rollout_shape[1], -1).astype(np.float32)
