"""Exploration by disagreement (Pathak, Gandhi and Gupta, arXiv 1906.04161).

    reward = mean over features of the variance over i of mᵢ(φ(s), a)

An ensemble of forward models mᵢ predicts the frozen random features φ of a frame stack. Each model trains on a separate
bootstrap sample of the minibatch. On stochastic transitions all models converge to the mean, so the variance vanishes.
"""

from collections.abc import Iterable
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder
from wanderlust.motivation.base import Losses, Motivation
from wanderlust.motivation.components.forward_dynamics import ForwardModel
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser, FrameSettings
from wanderlust.motivation.components.transition_encoding import encode_transitions
from wanderlust.utils.settings import PositiveInt


class DisagreementSettings(FrameSettings):
    models: Annotated[PositiveInt, Field(ge=2, le=64)] = 5
    """Ensemble size: the number of forward models."""


class Disagreement(Motivation):
    Settings = DisagreementSettings
    models: Iterable[ForwardModel]
    supports_cuda_graphs = True

    def __init__(self, settings: DisagreementSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.stacks = FrameNormaliser(settings.input, context.observation_shape)
        self.encoder = Encoder(settings.encoder, context.observation_shape).requires_grad_(False)
        models = nn.ModuleList(ForwardModel(self.encoder.width, context) for _ in range(settings.models))
        self.add_module("models", models)

    def price(self, batch: Transitions) -> Tensor:
        features = self._encode_observations(batch.observations)
        predictions = torch.stack([model.predict_features(features, batch.actions) for model in self.models])
        return (predictions - predictions.mean(0)).square().mean((0, 2))

    def observe(self, batch: Transitions) -> None:
        self.stacks.update_statistics(batch.next_observations)

    def losses(self, batch: Transitions) -> Losses:
        features, next_features = encode_transitions(self._encode_observations, batch)
        errors = torch.stack([model(features, batch.actions, next_features) for model in self.models])
        bootstrap_indices = torch.randint(len(batch), errors.shape, device=errors.device)
        return {"loss": errors.gather(1, bootstrap_indices).mean()}

    def features(self, batch: Transitions) -> Tensor:
        return self._encode_observations(batch.next_observations)

    def _encode_observations(self, observations: Tensor) -> Tensor:
        return self.encoder(self.stacks(observations))
