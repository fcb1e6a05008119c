"""Distributional random network distillation (Yang et al., arXiv 2401.09750).

    reward = α Σ (f − μ)² + (1 − α) Σ √clip(|f² − μ²| / (B − μ²), 1e-6, 1),  all at s′

μ and B are the mean and the mean square of several frozen target networks. The predictor f regresses on one target,
sampled independently for each transition, so f converges to μ as a state recurs. The second term then estimates
1 / √(visit count).
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder, Predictor
from wanderlust.motivation.base import Losses, Motivation
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser
from wanderlust.motivation.methods.rnd import DistillationSettings
from wanderlust.utils.settings import PositiveInt, UnitInterval


class DRNDSettings(DistillationSettings):
    targets: Annotated[PositiveInt, Field(ge=2, le=64)] = 5
    """Number of frozen random target networks."""
    alpha: UnitInterval = 0.95
    """α, the weight of the squared distance to the targets' mean. The pseudo-count term has the weight 1 − α."""


class DRND(Motivation):
    Settings = DRNDSettings
    settings: DRNDSettings
    supports_cuda_graphs = True

    def __init__(self, settings: DRNDSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.frames = FrameNormaliser(settings.input, context.frame_shape)
        targets = (Encoder(settings.encoder, context.frame_shape) for _ in range(settings.targets))
        self.targets = nn.ModuleList(targets).requires_grad_(False)
        self.predictor = Predictor(settings.encoder, context.frame_shape, activation=settings.activation)

    def price(self, batch: Transitions) -> Tensor:
        frames = self.frames(batch.next_observations)
        predictions = self.predictor(frames)
        targets = self._compute_targets(frames)
        mean = targets.mean(0)
        variance = (targets - mean).square().mean(0).clamp(min=1e-12)  # B − μ², which is 0 for an all-zero frame
        count_terms = ((predictions.square() - mean.square()).abs() / variance).clamp(1e-6, 1).sqrt()
        alpha = self.settings.alpha
        return alpha * (predictions - mean).square().sum(1) + (1 - alpha) * count_terms.sum(1)

    def observe(self, batch: Transitions) -> None:
        self.frames.update_statistics(batch.next_observations)

    def losses(self, batch: Transitions) -> Losses:
        frames = self.frames(batch.next_observations)
        target_indices = torch.randint(len(self.targets), (1, len(batch), 1), device=frames.device)
        errors = self.predictor(frames) - self._compute_targets(frames).take_along_dim(target_indices, 0)
        return {"loss": errors.square().mean()}

    def features(self, batch: Transitions) -> Tensor:
        return self._compute_targets(self.frames(batch.next_observations)).mean(0)

    def _compute_targets(self, frames: Tensor) -> Tensor:
        """Return the features of all target networks, (targets, batch size, width)."""
        return torch.stack([target(frames).float() for target in self.targets])
