"""Access to the running statistics of Gymnasium's `NormalizeObservation` and `NormalizeReward` wrappers."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from wanderlust.envs.wrappers.checks import validate_reward
from wanderlust.envs.wrappers.layers import iterate_layers

Moments = dict[str, np.ndarray]  # the `mean`, `var` and `count` of one wrapper


class Normalizers:
    """The normalising wrappers of one environment, except those whose statistics the user has frozen."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._wrappers = [
            layer
            for layer in iterate_layers(env)
            if isinstance(layer, NormalizeObservation | NormalizeReward) and layer.update_running_mean
        ]
        self._statistics: list[Any] = [
            wrapper.return_rms if isinstance(wrapper, NormalizeReward) else wrapper.obs_rms
            for wrapper in self._wrappers
        ]
        self._initial_moments = self.get_moments()

    def get_moments(self) -> list[Moments]:
        return [
            {"mean": np.array(statistics.mean), "var": np.array(statistics.var), "count": np.array(statistics.count)}
            for statistics in self._statistics
        ]

    def set_moments(self, all_moments: Sequence[Moments] | None, frozen: bool) -> None:
        """Assign `all_moments`, one per wrapper, or the initial moments if it is None. `frozen` stops updates."""
        for wrapper, statistics, moments in zip(
            self._wrappers, self._statistics, all_moments or self._initial_moments, strict=True
        ):
            statistics.mean = np.asarray(moments["mean"]).copy()
            statistics.var = np.asarray(moments["var"]).copy()
            statistics.count = float(moments["count"])
            wrapper.update_running_mean = not frozen

    def state_dict(self) -> list[dict[str, np.ndarray]]:
        states = self.get_moments()
        for wrapper, state in zip(self._wrappers, states, strict=True):
            if isinstance(wrapper, NormalizeReward):
                state["discounted_reward"] = np.array(wrapper.discounted_reward)
        return states

    def load_state_dict(self, states: Sequence[dict[str, np.ndarray]]) -> None:
        self.set_moments(states, frozen=False)
        for wrapper, state in zip(self._wrappers, states, strict=True):
            if isinstance(wrapper, NormalizeReward):
                wrapper.discounted_reward = np.asarray(state["discounted_reward"]).copy()


def merge_moments(env_moments: Sequence[Moments]) -> Moments:
    """Merge `env_moments`, the moments of one wrapper in each environment. The merged `count` is per environment."""
    means, variances, counts = (
        np.array([moments[name] for moments in env_moments], np.float64) for name in ("mean", "var", "count")
    )
    mean = np.average(means, axis=0, weights=counts)
    variance = np.average(variances + (means - mean) ** 2, axis=0, weights=counts)
    return {"mean": np.asarray(mean), "var": np.asarray(variance), "count": np.asarray(counts.mean())}


class RawRewardRecorder(gym.RewardWrapper[Any, Any]):
    """Accumulates rewards in `total`, because an outer wrapper may repeat an action within one agent step."""

    def __init__(self, env: gym.Env[Any, Any], env_id: str) -> None:
        super().__init__(env)
        self._env_id = env_id
        self.total_reward = 0.0

    def reward(self, reward: SupportsFloat) -> SupportsFloat:
        self.total_reward += validate_reward(reward, self._env_id)
        return reward


def insert_reward_recorder(env: gym.Env[Any, Any], env_id: str) -> RawRewardRecorder | None:
    """Record the input rewards of the innermost `NormalizeReward` of `env`, if any. Errors name `env_id`."""
    wrappers = [layer for layer in iterate_layers(env) if isinstance(layer, NormalizeReward)]
    if not wrappers:
        return None
    recorder = RawRewardRecorder(wrappers[-1].env, env_id)
    wrappers[-1].env = recorder
    return recorder
