"""The forward dynamics model, and the base class of the intrinsic rewards that use its prediction error.

    forward error = mean (m(φ(s), a) − φ(s′))²,  reward = tanh(forward error)

Subclasses differ in the encoder φ of the frame stack, and in the loss that trains it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder
from wanderlust.models.layers import RELU_GAIN, build_mlp
from wanderlust.motivation.base import Motivation
from wanderlust.motivation.components.transition_encoding import encode_transitions


class ForwardModel(nn.Module):
    """An MLP that predicts the `width` features of s′ from those of s and the action. `gains` initialise its layers."""

    def __init__(self, width: int, context: EnvContext, gains: float | Sequence[float] = RELU_GAIN) -> None:
        super().__init__()
        self._encode_actions = context.action_vectors
        self.layers = build_mlp([width + context.action_size, width, width, width], gains=gains)

    def forward(self, features: Tensor, actions: Tensor, next_features: Tensor) -> Tensor:
        """Return the mean squared error, (B,), of predicting `next_features` from `features` and `actions`."""
        return (self.predict_features(features, actions) - next_features).square().mean(1)

    def predict_features(self, features: Tensor, actions: Tensor) -> Tensor:
        """Predict the next features, float32 (B, width), from `features`, (B, width), and `actions`."""
        return self.layers(torch.cat([features, self._encode_actions(actions)], dim=1)).float()


class DynamicsMotivation(Motivation):
    """An intrinsic reward from the error of `model` on the features of `encoder`. Subclasses set both attributes."""

    encoder: Encoder
    model: ForwardModel

    def price(self, batch: Transitions) -> Tensor:
        features, next_features = encode_transitions(self.encoder, batch)
        return self.model(features, batch.actions, next_features).tanh()

    def features(self, batch: Transitions) -> Tensor:
        return self.encoder(batch.next_observations)
