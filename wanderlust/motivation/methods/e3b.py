"""Exploration via elliptical episodic bonuses (Henaff et al., arXiv 2210.05805).

    reward = vᵀ M v,  v = φ(s′),  M = (λI + Σ φ φᵀ over this episode's earlier states)⁻¹

For one-hot φ this is 1 / (λ + visit count). φ is trained by inverse dynamics. In single precision, the Sherman-Morrison
update can make M indefinite, so this module stores a factor R with M = RᵀR and applies Potter's square-root update.
"""

import math
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.motivation.base import Losses, Motivation, NetworkSettings
from wanderlust.motivation.components.inverse_dynamics import InverseDynamicsEmbedding
from wanderlust.utils.devices import disable_autocast
from wanderlust.utils.settings import PositiveFloat, PositiveInt


class E3BSettings(NetworkSettings):
    width: Annotated[PositiveInt, Field(le=4096)] = 256
    """Embedding dimension. Each environment stores a width × width matrix."""
    ridge: PositiveFloat = 0.1
    """λ, the ridge regulariser of the covariance matrix."""


class E3B(Motivation):
    Settings = E3BSettings
    blank: Tensor  # (width, width): R at the start of an episode
    factors: Tensor  # (env_count, width, width): R of the states before s
    supports_cuda_graphs = True

    def __init__(self, settings: E3BSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.controllable = InverseDynamicsEmbedding(settings.encoder, settings.width, context)
        self.register_buffer("blank", torch.eye(settings.width) / math.sqrt(settings.ridge), persistent=False)
        self.register_buffer("factors", self.blank.repeat(context.env_count, 1, 1))

    def price(self, batch: Transitions) -> Tensor:
        feature_pairs = batch.once(self.controllable.embed_transitions)
        with disable_autocast(feature_pairs):
            projections, next_projections = (feature_pairs @ self._get_factors(batch).mT).unbind(1)
            dot_products = (projections * next_projections).sum(1, keepdim=True)
            # R does not include s yet, so apply the update for s to the projection of s′.
            corrections = _compute_potter_gain(projections) * dot_products * projections
            return (next_projections - corrections).square().sum(1)

    def remember(self, batch: Transitions) -> None:
        features = batch.once(self.controllable.embed_transitions)[:, :1]
        factors = self._get_factors(batch)
        with disable_autocast(features):
            projections = features @ factors.mT  # (B, 1, width)
            scaled_projections = _compute_potter_gain(projections) * projections
            self.factors[batch.envs] = factors.baddbmm_(scaled_projections.mT, projections @ factors, alpha=-1)

    def losses(self, batch: Transitions) -> Losses:
        losses = self.controllable.compute_losses(batch)
        return {"loss": losses.pop("inverse_loss"), **losses}

    def features(self, batch: Transitions) -> Tensor:
        return self.controllable(batch.next_observations)

    def _get_factors(self, batch: Transitions) -> Tensor:
        """Return a copy of R for each transition, (B, width, width), reset where an episode starts."""
        return torch.where(batch.first[:, None, None], self.blank, batch.select_env_rows(self.factors))


def _compute_potter_gain(projections: Tensor) -> Tensor:
    """Return γ such that adding a state with `projections` u = Rφ updates R to (I − γ u uᵀ) R."""
    denominator = 1 + projections.square().sum(-1, keepdim=True)
    return 1 / (denominator + denominator.sqrt())
