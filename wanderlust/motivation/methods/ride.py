"""Rewarding impact-driven exploration (Raileanu and Rocktäschel, arXiv 2002.12292).

    reward = ‖φ(s′) − φ(s)‖ / √(episodic visit count of s′)

φ is trained with ICM's forward and inverse models. Unlike ICM's reward, this one does not decay as they converge.
"""

import torch
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.base import NetworkSettings
from wanderlust.motivation.components.episodic_memory import EpisodicCounter, EpisodicCountSettings
from wanderlust.motivation.components.transition_encoding import encode_transitions
from wanderlust.motivation.methods.icm import ICM


class RIDESettings(EpisodicCountSettings, NetworkSettings):
    pass


class RIDE(ICM):
    Settings = RIDESettings
    supports_cuda_graphs = True

    def __init__(self, settings: RIDESettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.visits = EpisodicCounter(settings, context)

    def price(self, batch: Transitions) -> Tensor:
        return batch.once(self._compute_impact) / self.visits(batch).sqrt()

    def remember(self, batch: Transitions) -> None:
        self.visits.record_visits(batch)

    def _compute_impact(self, batch: Transitions) -> Tensor:
        features, next_features = encode_transitions(self.encoder, batch)
        return torch.linalg.vector_norm(next_features - features, dim=1)
