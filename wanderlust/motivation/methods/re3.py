"""Random encoders for efficient exploration (Seo et al., arXiv 2102.09430).

    reward = log(1 + ‖φ(s′) − its k-th nearest stored neighbour‖)

This is a k-nearest-neighbour estimate of the state entropy. φ is random and frozen, so stored features stay valid.
"""

from typing import Annotated, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Embedding, EncoderName
from wanderlust.motivation.base import Motivation, MotivationSettings
from wanderlust.motivation.components.nearest_neighbours import compute_knn_distances
from wanderlust.utils.settings import PositiveInt


class RE3Settings(MotivationSettings):
    encoder: EncoderName = "small"
    """Architecture of the random encoder."""
    width: Annotated[PositiveInt, Field(le=4096)] = 50
    """Embedding dimension."""
    neighbours: Annotated[PositiveInt, Field(le=1000)] = 3
    """k: the reward uses the distance to the k-th nearest neighbour."""
    memory: Annotated[PositiveInt, Field(le=10**7)] = 16_384
    """Capacity of the feature buffer, which keeps the most recent states of all environments and episodes."""

    @model_validator(mode="after")
    def _check_capacity(self) -> Self:
        if self.memory < self.neighbours:
            raise ValueError(f"memory must be >= neighbours ({self.neighbours}), got {self.memory}")
        return self


class RE3(Motivation):
    Settings = RE3Settings
    settings: RE3Settings
    entries: Tensor  # a ring buffer of features, (memory, width)
    written: Tensor  # the total number of writes

    def __init__(self, settings: RE3Settings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.embedding = Embedding(settings.encoder, context.observation_shape, settings.width).requires_grad_(False)
        self.register_buffer("entries", torch.zeros((settings.memory, settings.width)))
        self.register_buffer("written", torch.zeros((), dtype=torch.int64))

    def price(self, batch: Transitions) -> Tensor:
        is_valid = torch.arange(len(self.entries), device=self.written.device) < self.written
        squared_distances = compute_knn_distances(
            batch.once(self.features)[None], self.entries[None], is_valid[None], self.settings.neighbours
        )
        # With fewer than k entries, the k-th distance is infinite and the reward is 0.
        return squared_distances[0, :, -1].nan_to_num(torch.nan, posinf=0).sqrt().log1p()

    def remember(self, batch: Transitions) -> None:
        features = batch.once(self.features)[-len(self.entries) :]
        write_indices = self.written + torch.arange(len(features), device=features.device)
        self.entries[write_indices % len(self.entries)] = features
        self.written += len(features)

    def features(self, batch: Transitions) -> Tensor:
        return self.embedding(batch.next_observations)
