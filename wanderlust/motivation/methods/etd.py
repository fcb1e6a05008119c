"""Episodic novelty through temporal distance (Jiang et al., arXiv 2501.15418).

    reward = min d(s_i, s′) over the episode's states s_i up to s
    d(x, y) = max (u(x) − u(y))⁺ + ‖v(x) − v(y)‖,  where u and v are the two halves of an embedding

d estimates the temporal distance from x to y. It is trained by symmetric InfoNCE on the score c(y) − d(x, y), where y
is a later state of x's episode. The potential c accounts for the marginal probability of y.
"""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Embedding
from wanderlust.motivation.base import Losses, Motivation, NetworkSettings
from wanderlust.motivation.components.episodic_memory import EpisodicMemory, EpisodicMemorySettings, FirstVisitMask
from wanderlust.motivation.components.transition_encoding import encode_transitions
from wanderlust.utils.settings import NonNegativeFloat, PositiveInt


class ETDSettings(EpisodicMemorySettings, NetworkSettings):
    width: Annotated[PositiveInt, Field(ge=2, le=4096)] = 64
    """Embedding dimension."""
    discount: Annotated[NonNegativeFloat, Field(gt=0, lt=1)] = 0.99
    """Training samples a goal k steps after its origin with probability proportional to discount^k."""
    penalty: NonNegativeFloat = 0.1
    """Coefficient of the squared log-sum-exp regulariser of InfoNCE, which prevents drift of the scores."""


def compute_quasimetric(origins: Tensor, goals: Tensor) -> Tensor:
    """Return the asymmetric distance d from `origins` to `goals`, which are broadcastable (..., width) embeddings."""
    origin_u, origin_v = origins.chunk(2, dim=-1)
    goal_u, goal_v = goals.chunk(2, dim=-1)
    return (origin_u - goal_u).max(-1).values.relu() + torch.linalg.vector_norm(origin_v - goal_v, dim=-1)


class ETD(Motivation):
    Settings = ETDSettings
    settings: ETDSettings

    def __init__(self, settings: ETDSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.embedding = Embedding(settings.encoder, context.frame_shape, settings.width + 1)  # the last output is c
        self.memory = EpisodicMemory(context.env_count, settings.memory, (settings.width,), torch.float32)
        self.first_visits = FirstVisitMask(settings, context)

    def price(self, batch: Transitions) -> Tensor:
        features, next_features = batch.once(self._embed_transitions).unbind(1)
        entries, is_valid = self.memory.read_with_current(batch, features)
        distances = compute_quasimetric(entries, next_features[:, None]).masked_fill(~is_valid, torch.inf)
        return distances.amin(1) * self.first_visits(batch)

    def remember(self, batch: Transitions) -> None:
        self.memory.write_entries(batch, batch.once(self._embed_transitions)[:, 0])
        self.first_visits.record_visits(batch)

    def losses(self, batch: Transitions) -> Losses:
        goal_observations = batch.later(self.settings.discount).next_observations
        origins, goals = self._embed_observations(torch.cat([batch.observations, goal_observations])).chunk(2)
        scores = goals[:, -1] - compute_quasimetric(origins[:, None, :-1], goals[None, :, :-1])  # (origins, goals)
        row_logsumexp = scores.logsumexp(1)
        column_logsumexp = scores.logsumexp(0)
        contrastive_loss = ((row_logsumexp + column_logsumexp) / 2 - scores.diagonal()).mean()
        return {
            "loss": contrastive_loss + self.settings.penalty * row_logsumexp.square().mean(),
            "contrastive_loss": contrastive_loss,
        }

    def features(self, batch: Transitions) -> Tensor:
        return self._embed_observations(batch.next_observations)[:, :-1]

    def estimate_pairwise_bytes(self, batch_size: int) -> int:
        """Estimate the bytes of the `batch_size` × `batch_size` origin-goal differences and their gradients."""
        return 12 * batch_size**2 * self.settings.width

    def _embed_observations(self, observations: Tensor) -> Tensor:
        return self.embedding(self.context.newest(observations))

    def _embed_transitions(self, batch: Transitions) -> Tensor:
        """Return the embeddings of s and s′ without the potential c, (B, 2, width)."""
        return torch.stack(encode_transitions(self._embed_observations, batch), dim=1)[..., :-1]
