"""Inverse dynamics: predicting the action from the features of s and s′ makes them encode the controllable state."""

import torch
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Embedding, EncoderName
from wanderlust.models.layers import build_mlp
from wanderlust.motivation.base import Losses
from wanderlust.motivation.components.transition_encoding import encode_transitions


def compute_inverse_losses(
    model: nn.Module, features: Tensor, next_features: Tensor, actions: Tensor, context: EnvContext
) -> Losses:
    """Return the `inverse_loss` of `model` in predicting `actions` from `features` and `next_features`, (B, width).

    If `context` has discrete actions, the result also holds `inverse_accuracy`.
    """
    predictions = model(torch.cat([features, next_features], dim=1))
    losses = {"inverse_loss": context.compute_action_loss(predictions, actions)}
    if not context.continuous:
        losses["inverse_accuracy"] = context.compute_action_accuracy(predictions, actions)
    return losses


class InverseDynamicsEmbedding(nn.Module):
    """An embedding φ of the last frame with `width` features, and the inverse dynamics model that trains it."""

    def __init__(self, encoder_name: EncoderName, width: int, context: EnvContext) -> None:
        super().__init__()
        self._context = context
        self.embedding = Embedding(encoder_name, context.frame_shape, width)
        self.inverse = build_mlp([2 * width, self.embedding.encoder.width, context.action_size], float32_output=True)

    def forward(self, observations: Tensor) -> Tensor:
        """Return φ, (B, width), of the last frame of each of `observations`."""
        return self.embedding(self._context.newest(observations))

    def embed_transitions(self, batch: Transitions) -> Tensor:
        """Return φ(s) and φ(s′) of `batch`, (B, 2, width)."""
        return torch.stack(encode_transitions(self, batch), dim=1)

    def compute_losses(self, batch: Transitions) -> Losses:
        """Return the result of `compute_inverse_losses` for `batch`."""
        features, next_features = encode_transitions(self, batch)
        return compute_inverse_losses(self.inverse, features, next_features, batch.actions, self._context)
