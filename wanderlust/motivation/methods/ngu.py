"""The intrinsic reward of Never Give Up (Badia et al., arXiv 2002.06038).

    reward = clip(1 + standardised RND error, 1, L) / (√ΣK + c),  K = ε / (max(d − ξ, 0) + ε)

The sum is over the k nearest neighbours of s′ among this episode's states, in an embedding trained by inverse dynamics.
d is a squared distance divided by the running mean of those distances, so ΣK is a pseudo-count of visits.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.base import Losses
from wanderlust.motivation.components.episodic_memory import EpisodicMemory, EpisodicMemorySettings
from wanderlust.motivation.components.inverse_dynamics import InverseDynamicsEmbedding
from wanderlust.motivation.components.nearest_neighbours import compute_knn_distances
from wanderlust.motivation.methods.rnd import Distillation, DistillationSettings
from wanderlust.utils.running_statistics import RunningMeanStd
from wanderlust.utils.settings import PositiveInt

_KERNEL_EPSILON = 1e-4  # ε
_CLUSTER_DISTANCE = 0.008  # ξ
_PSEUDO_COUNT_CONSTANT = 0.001  # c
_MAX_MULTIPLIER = 5  # L


class NGUSettings(EpisodicMemorySettings, DistillationSettings):
    width: Annotated[PositiveInt, Field(le=4096)] = 32
    """Embedding dimension."""
    # The paper sets the reward to 0 if √ΣK + c > 8, which cannot occur with at most 63 neighbours.
    neighbours: Annotated[PositiveInt, Field(le=63)] = 10
    """k, the number of nearest neighbours."""


class NGU(Distillation):
    Settings = NGUSettings
    settings: NGUSettings
    distance_mean: Tensor  # the running mean of squared neighbour distances
    distance_count: Tensor  # the number of distances in that mean
    supports_cuda_graphs = True

    def __init__(self, settings: NGUSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.controllable = InverseDynamicsEmbedding(settings.encoder, settings.width, context)
        self.memory = EpisodicMemory(context.env_count, settings.memory, (settings.width,), torch.float32)
        self.error_moments = RunningMeanStd()
        self.register_buffer("distance_mean", torch.zeros(()))
        self.register_buffer("distance_count", torch.zeros((), dtype=torch.int64))

    def price(self, batch: Transitions) -> Tensor:
        return self._compute_rewards(batch, self._compute_distances(batch))

    def remember(self, batch: Transitions) -> None:
        self._update_memory(batch, self._compute_distances(batch))

    def losses(self, batch: Transitions) -> Losses:
        distillation_loss = super().losses(batch)["loss"]
        inverse_losses = self.controllable.compute_losses(batch)
        loss = distillation_loss + inverse_losses["inverse_loss"]
        return {"loss": loss, "distillation_loss": distillation_loss, **inverse_losses}

    def features(self, batch: Transitions) -> Tensor:
        return self.controllable(batch.next_observations)

    def _price_and_remember(self, batch: Transitions) -> Tensor:
        distances = self._compute_distances(batch)
        rewards = self._compute_rewards(batch, distances)
        self._update_memory(batch, distances)
        return rewards

    def _compute_rewards(self, batch: Transitions, distances: Tensor) -> Tensor:
        # As in the paper, the running mean includes the distances that it normalises.
        mean_distances = self._compute_updated_mean(distances, dim=1)
        normalised_distances = distances / mean_distances[:, None].clamp(min=1e-12)
        kernels = _KERNEL_EPSILON / ((normalised_distances - _CLUSTER_DISTANCE).clamp(min=0) + _KERNEL_EPSILON)
        standardised_errors = (batch.once(self._compute_rnd_errors) - self.error_moments.mean) / self.error_moments.std
        multipliers = (1 + standardised_errors).clamp(1, _MAX_MULTIPLIER)
        return multipliers / (kernels.sum(1).sqrt() + _PSEUDO_COUNT_CONSTANT)

    def _update_memory(self, batch: Transitions, distances: Tensor) -> None:
        self.distance_mean.copy_(self._compute_updated_mean(distances.flatten(), dim=0))
        self.distance_count += distances.isfinite().sum()
        self.error_moments.update(batch.once(self._compute_rnd_errors))
        self.memory.write_entries(batch, batch.once(self.controllable.embed_transitions)[:, 0])

    def _compute_rnd_errors(self, batch: Transitions) -> Tensor:
        return self.compute_squared_errors(batch.next_observations).sum(1)

    def _compute_distances(self, batch: Transitions) -> Tensor:
        """Return the squared distances from s′ to its k nearest neighbours, (B, k), padded with infinity."""
        features, next_features = batch.once(self.controllable.embed_transitions).unbind(1)
        entries, is_valid = self.memory.read_entries(batch)
        neighbour_count = min(self.settings.neighbours, self.settings.memory)
        memory_distances = compute_knn_distances(next_features[:, None], entries, is_valid, neighbour_count)[:, 0]
        step_distances = (next_features - features).square().sum(1, keepdim=True)  # s is not in the memory yet
        return torch.cat([memory_distances, step_distances], dim=1).sort().values[:, : self.settings.neighbours]

    def _compute_updated_mean(self, distances: Tensor, dim: int) -> Tensor:
        """Return the value of `distance_mean` after adding the finite `distances` along `dim`."""
        is_finite = distances.isfinite()
        deltas = torch.where(is_finite, distances - self.distance_mean, 0)
        return self.distance_mean + deltas.sum(dim) / (self.distance_count + is_finite.sum(dim))
