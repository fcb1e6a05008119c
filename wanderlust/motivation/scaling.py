"""Normalise raw intrinsic rewards. Within a rollout, every scaling is non-decreasing in the signed raw reward."""

import torch
from torch import Tensor, nn

from wanderlust.motivation.base import MotivationSettings
from wanderlust.utils.running_statistics import RunningMeanStd

# The weight of the latest rollout in moving statistics. It is high because a predictor's error falls quickly.
_EMA_WEIGHT = 0.3
_MAX_RMS_MULTIPLE = 10


class WeightSchedule(nn.Module):
    """A reward weight that goes from 1 to `final_weight` in `duration_steps` steps, and is constant afterwards."""

    paid: Tensor  # elapsed steps, summed over all environments

    def __init__(self, is_exponential: bool, duration_steps: int, final_weight: float) -> None:
        super().__init__()
        self._is_exponential = is_exponential
        self._duration_steps = duration_steps
        self._final_weight = final_weight
        self.register_buffer("paid", torch.zeros((), dtype=torch.int64))

    def forward(self, rewards: Tensor) -> Tensor:
        """Multiply `rewards`, (T, env_count, ...), by the weights of their steps, and advance the schedule."""
        step_count, env_count = rewards.shape[:2]
        elapsed_steps = self.paid + env_count * torch.arange(step_count, device=rewards.device)
        progress = (elapsed_steps / self._duration_steps).clamp(max=1)
        self.paid += step_count * env_count
        weights = self._final_weight**progress if self._is_exponential else 1 - progress + progress * self._final_weight
        return rewards * weights.view(-1, *[1] * (rewards.ndim - 1))


class RewardScaler(nn.Module):
    """Applies the scaling of `settings` to rewards of shape (T, *`step_shape`). `gamma` discounts their return."""

    discounted: Tensor  # the running intrinsic return, which is reset neither between episodes nor between rollouts

    def __init__(self, settings: MotivationSettings, step_shape: tuple[int, ...], gamma: float) -> None:
        super().__init__()
        self._settings = settings
        self._gamma = gamma
        self.register_buffer("discounted", torch.zeros(step_shape))
        self.moments = RunningMeanStd()
        self.schedule: nn.Module = nn.Identity()
        if settings.schedule_steps and settings.schedule_end is not None:
            is_exponential = settings.schedule == "exponential"
            self.schedule = WeightSchedule(is_exponential, settings.schedule_steps, settings.schedule_end)

    def forward(self, raw_rewards: Tensor) -> tuple[Tensor, Tensor]:
        """Scale `raw_rewards`, (T, env_count, ...). Return the rewards and the fraction of them that was clipped."""
        scaling_functions = {
            "clip": self._clip_rewards,
            "deviation": self._divide_by_return_std,
            "recent": self._divide_by_moving_rms,
            "standard": self._standardise_rewards,
        }
        if self._settings.square_bonus:
            raw_rewards = raw_rewards * raw_rewards.abs()  # keeps the sign, so that the scaling stays monotonic
        rewards, clipped_fraction = scaling_functions[self._settings.scaling](raw_rewards)
        if self._settings.excess:
            rewards = (rewards - rewards.mean()).clamp(min=0)
        return self.schedule(rewards), clipped_fraction

    def _clip_rewards(self, raw_rewards: Tensor) -> tuple[Tensor, Tensor]:
        rewards = self._settings.scale * raw_rewards
        return rewards.clamp(-1, 1), (rewards.abs() > 1).float().mean()

    def _divide_by_return_std(self, raw_rewards: Tensor) -> tuple[Tensor, Tensor]:
        returns = [self.discounted.mul_(self._gamma).add_(step_rewards).clone() for step_rewards in raw_rewards]
        self.moments.update(torch.stack(returns).flatten())
        return self._settings.scale * raw_rewards / self.moments.std, raw_rewards.new_zeros(())

    def _standardise_rewards(self, raw_rewards: Tensor) -> tuple[Tensor, Tensor]:
        self.moments.update(raw_rewards.flatten(), _EMA_WEIGHT)
        return self._settings.scale * (raw_rewards - self.moments.mean) / self.moments.std, raw_rewards.new_zeros(())

    def _divide_by_moving_rms(self, raw_rewards: Tensor) -> tuple[Tensor, Tensor]:
        """Divide by the moving root mean square (RMS), and clip outliers both in the result and in the RMS update.

        The prediction error in a new room can be thousands of times the average. Without clipping, a few such frames
        would inflate the RMS and scale all other rewards to nearly 0.
        """
        moments = self.moments
        has_nonzero_rms = (moments.count > 0) & ((moments.mean != 0) | (moments.variance > 0))
        clip_limit = torch.where(has_nonzero_rms, _MAX_RMS_MULTIPLE * moments.root_mean_square, torch.inf)
        moments.update(raw_rewards.clamp(-clip_limit, clip_limit).flatten(), _EMA_WEIGHT)
        normalised_rewards = raw_rewards / moments.root_mean_square
        rewards = self._settings.scale / 100 * normalised_rewards.clamp(-_MAX_RMS_MULTIPLE, _MAX_RMS_MULTIPLE)
        return rewards, (normalised_rewards.abs() > _MAX_RMS_MULTIPLE).float().mean()
