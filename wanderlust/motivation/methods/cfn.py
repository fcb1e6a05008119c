"""Coin flip networks (Lobel et al., arXiv 2306.03186).

    reward = √mean (f(s′) + p(s′))²  ≈ 1 / √(visit count)

Each visit is stored in a replay buffer with random ±1 labels, on which f + p regresses. The optimal prediction is the
mean of a state's labels, whose expected square is 1 / (visit count). The prior p is a frozen random network with
standardised outputs, so the reward of a state on which f has not been trained is close to 1.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Embedding
from wanderlust.motivation.base import Losses, Motivation
from wanderlust.motivation.components.coin_flip_buffer import CoinFlipBuffer
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser, FrameSettings
from wanderlust.utils.running_statistics import RunningMeanStd
from wanderlust.utils.settings import PositiveInt


class CFNSettings(FrameSettings):
    flips: Annotated[PositiveInt, Field(le=4096)] = 20
    """Number of coin flips (±1 labels) per visit."""
    memory: Annotated[PositiveInt, Field(le=10**7)] = 16384
    """Capacity of the replay buffer, which holds a uniform sample of all visits."""


class CFN(Motivation):
    Settings = CFNSettings
    supports_cuda_graphs = True

    def __init__(self, settings: CFNSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.frames = FrameNormaliser(settings.input, context.frame_shape)
        self.network = Embedding(settings.encoder, context.frame_shape, settings.flips)
        self.network.get_parameter("layers.1.weight").data.mul_(0.01)  # the prior dominates the initial output
        self.prior = Embedding(settings.encoder, context.frame_shape, settings.flips).requires_grad_(False)
        self.prior_moments = RunningMeanStd((settings.flips,))
        self.replay = CoinFlipBuffer(settings.memory, context.frame_shape, settings.flips)

    def price(self, batch: Transitions) -> Tensor:
        rewards = self._predict_labels(batch.next_observations).square().mean(1).sqrt()
        return torch.where(self.prior_moments.count > 0, rewards, 1)  # 1 until the prior has statistics

    def observe(self, batch: Transitions) -> None:
        self.frames.update_statistics(batch.next_observations)
        self.prior_moments.update(self.features(batch))
        self.replay.add_frames(self.context.newest(batch.next_observations))

    def losses(self, batch: Transitions) -> Losses:
        """Compute the regression loss on `len(batch)` samples from the replay buffer."""
        slots, frames, labels = self.replay.sample(len(batch))
        predictions = self._predict_labels(frames)
        self._sampled_slots = slots
        self._inverse_counts = predictions.detach().square().mean(1)
        return {"loss": (predictions - labels).square().mean()}

    def after_optimiser_step(self) -> None:
        self.replay.update_priorities(self._sampled_slots, self._inverse_counts)

    def features(self, batch: Transitions) -> Tensor:
        return self.prior(self.frames(batch.next_observations))

    def _predict_labels(self, observations: Tensor) -> Tensor:
        """Return f + p of `observations`, (B, flips)."""
        frames = self.frames(observations)
        return self.network(frames) + (self.prior(frames) - self.prior_moments.mean) / self.prior_moments.std
