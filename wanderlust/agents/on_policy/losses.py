"""The policy and value losses of PPO (Schulman et al., arXiv 1707.06347)."""

import torch
from torch import Tensor

from wanderlust.models.distributions import ActionDistribution


def compute_policy_terms(
    distribution: ActionDistribution,
    actions: Tensor,
    old_log_prob: Tensor,
    advantages: Tensor,
    clip_range: float | None,
) -> dict[str, Tensor]:
    """Return the clipped surrogate loss, the entropy, the approximate KL divergence and the clip fraction.

    `distribution` is the current policy for B samples. `old_log_prob` (B,) is the log-probability of `actions` under
    the behaviour policy, and `advantages` is (B,). If `clip_range` is None, the loss is the vanilla policy gradient
    loss −A log π, and the last two terms are omitted.
    """
    log_prob = distribution.log_prob(actions)
    if clip_range is None:
        return {"policy_loss": -(log_prob * advantages).mean(), "entropy": distribution.entropy().mean()}
    log_ratio = log_prob - old_log_prob
    ratio = log_ratio.exp()
    surrogate = torch.min(ratio * advantages, ratio.clamp(1 - clip_range, 1 + clip_range) * advantages)
    return {
        "policy_loss": -surrogate.mean(),
        "entropy": distribution.entropy().mean(),
        "kl": (ratio - 1 - log_ratio).detach().mean(),
        "clip_fraction": ((ratio - 1).abs() > clip_range).float().mean(),
    }


def compute_value_loss(
    values: Tensor, returns: Tensor, old_values: Tensor | None = None, clip_range: float | None = None
) -> Tensor:
    """Return the mean squared error between `values` and `returns` (B, S), summed over the S reward streams.

    Given `old_values` and `clip_range`, each error is at least that of the value clipped to `old_values ± clip_range`.
    """
    errors = (values - returns).square()
    if old_values is not None and clip_range is not None:
        clipped_values = old_values + (values - old_values).clamp(-clip_range, clip_range)
        errors = torch.max(errors, (clipped_values - returns).square())
    return errors.sum(-1).mean()
