"""A forward model on the policy's features, reconstructed from the code of arXiv 2302.11563.

    reward = tanh(forward error),  loss = forward error, with a stop-gradient on φ(s′)

The gradient through φ(s) updates the policy's encoder.
"""

import itertools
from collections.abc import Iterator

from torch import nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder
from wanderlust.models.input_normalisation import NormalisedEncoder
from wanderlust.motivation.base import LearnedSettings, Losses
from wanderlust.motivation.components.forward_dynamics import DynamicsMotivation, ForwardModel
from wanderlust.motivation.components.transition_encoding import encode_transitions


class Forward(DynamicsMotivation):
    Settings = LearnedSettings
    supports_cuda_graphs = True

    def __init__(self, settings: LearnedSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.model = ForwardModel(self.encoder.width, context, gains=(0.1, 0.01, 0.01))

    @property
    def encoder(self) -> Encoder | NormalisedEncoder:  # type: ignore[override]
        return self.context.policy_encoder

    def losses(self, batch: Transitions) -> Losses:
        features, next_features = encode_transitions(self.encoder, batch)
        return {"loss": self.model(features, batch.actions, next_features.detach()).mean()}

    def trainable(self) -> Iterator[tuple[str, nn.Parameter]]:
        return itertools.chain(super().trainable(), self.encoder.named_parameters("policy_encoder"))
