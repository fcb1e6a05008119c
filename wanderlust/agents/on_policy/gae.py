"""Generalised advantage estimation, or GAE (Schulman et al., arXiv 1506.02438), for several reward streams.

Shapes use T for time steps, N for environments and S for reward streams.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from wanderlust.agents.on_policy.settings import IntrinsicStreamSettings, PolicyGradientSettings
from wanderlust.experience.rollout_buffer import RolloutBuffer
from wanderlust.experience.transitions import CHUNK_SIZE
from wanderlust.utils.devices import ComputeConfig, to_device

# (observations, recurrent state, episode starts) -> values
CriticFn = Callable[[Tensor, Tensor, Tensor], Tensor]


class RewardStream(NamedTuple):
    """The extrinsic or the intrinsic rewards of a rollout. Each stream has a separate value head."""

    rewards: Tensor  # (T, N)
    gamma: float
    weight: float  # the coefficient of its advantages
    episodic: bool = True  # whether returns stop at the end of an episode


class ValueEstimates(NamedTuple):
    """The critic's outputs for a rollout."""

    values: Tensor  # (T, N, S), of the observation of each step
    last_values: Tensor  # (N, S), of the observation after the last step
    timeout_values: Tensor  # (T, N, S), of the final observation where a truncation is bootstrapped, and 0 elsewhere


def make_extrinsic_stream(rollout: RolloutBuffer, settings: PolicyGradientSettings, scale: float = 1.0) -> RewardStream:
    """Return the extrinsic rewards of `rollout` times `scale`, with the discount and weight in `settings`."""
    # With a weight of 0 the critic must not learn these rewards either, or they would train the shared encoder.
    rewards = rollout.upload_rewards() * (scale if settings.game_weight else 0)
    return RewardStream(rewards, settings.gamma, settings.game_weight)


def make_intrinsic_stream(rewards: Tensor, settings: IntrinsicStreamSettings) -> RewardStream:
    """Return the intrinsic `rewards` (T, N), with the discount and weight in `settings`."""
    return RewardStream(rewards, settings.bonus_gamma, settings.bonus_weight, settings.bonus_episodic)


@torch.no_grad()
def estimate_values(
    rollout: RolloutBuffer, critic: CriticFn, settings: PolicyGradientSettings, compute: ComputeConfig
) -> ValueEstimates:
    """Return the values recorded in `rollout`, and the bootstrap values, which `critic` computes.

    Truncated episodes are bootstrapped only if `settings.bootstrap_timeouts` is set.
    """
    values = rollout.outputs["values"]
    recurrent_states = rollout.next_recurrent_states
    timeout_values = torch.zeros_like(values)
    with compute.autocast():
        if settings.bootstrap_timeouts:
            timeout_rows = np.flatnonzero(rollout.outcomes["truncated"] & ~rollout.outcomes["terminated"])
            for start in range(0, len(timeout_rows), CHUNK_SIZE):
                rows = timeout_rows[start : start + CHUNK_SIZE]
                chunk = rollout.get_transitions()[rows]
                indices = to_device(rows, compute.device)
                timeout_values.flatten(0, 1)[indices] = critic(
                    chunk.next_observations, recurrent_states.flatten(0, 1)[indices], torch.zeros_like(chunk.first)
                )
        episode_starts = to_device(rollout.dones[-1], compute.device)
        last_state = recurrent_states[-1].to(rollout.initial_recurrent_state.dtype)
        last_values = critic(rollout.last_observations, last_state, episode_starts)
    return ValueEstimates(values, last_values, timeout_values)


def compute_gae(
    rewards: Tensor, values: Tensor, last_values: Tensor, dones: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """Return the advantages Aₜ = δₜ + γ λ Aₜ₊₁, where δₜ = rₜ + γ Vₜ₊₁ − Vₜ.

    `rewards`, `values` and `dones` are (T, ...), and `last_values` follows `values[-1]`. γ is `gamma`, or 0 where
    `dones` is 1. λ is `gae_lambda`.
    """
    discounts = gamma * (1 - dones)
    advantages = rewards + discounts * torch.cat([values[1:], last_values[None]]) - values
    for time_step in reversed(range(len(rewards) - 1)):
        advantages[time_step].addcmul_(discounts[time_step], advantages[time_step + 1], value=gae_lambda)
    return advantages


def compute_advantages_and_returns(
    streams: Sequence[RewardStream], estimates: ValueEstimates, dones: Tensor, gae_lambda: float
) -> tuple[Tensor, Tensor]:
    """Return the weighted sum of the advantages of `streams` (T, N), and each stream's value targets (T, N, S).

    `estimates` has a column for each stream. `dones` (T, N) applies only to episodic streams.
    """
    stream_advantages = []
    for index, stream in enumerate(streams):
        rewards = stream.rewards
        if stream.episodic:
            rewards = rewards + stream.gamma * estimates.timeout_values[..., index]
        stream_dones = dones if stream.episodic else torch.zeros_like(dones)
        values = estimates.values[..., index]
        last_values = estimates.last_values[..., index]
        stream_advantages.append(compute_gae(rewards, values, last_values, stream_dones, stream.gamma, gae_lambda))
    weighted_advantages = [
        stream.weight * advantages for stream, advantages in zip(streams, stream_advantages, strict=True)
    ]
    return torch.stack(weighted_advantages).sum(0), torch.stack(stream_advantages, dim=-1) + estimates.values
