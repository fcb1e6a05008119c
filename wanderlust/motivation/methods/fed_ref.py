"""Distillation of the policy's features, from the code of Pecháč, Chovanec and Farkaš (arXiv 2302.11563).

    reward = mean (f(s′) − φ(s′))²

The target φ is the policy's encoder, which only the agent trains. The predictor f receives the full frame stack.
"""

import torch
from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Predictor
from wanderlust.motivation.base import Losses, Motivation, NetworkSettings


class FedRef(Motivation):
    Settings = NetworkSettings
    supports_cuda_graphs = True

    def __init__(self, settings: NetworkSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        width = context.policy_encoder.width
        self.predictor = Predictor(settings.encoder, context.observation_shape, gain=1.0, output_width=width)

    def price(self, batch: Transitions) -> Tensor:
        return self._compute_squared_errors(batch).mean(1)

    def losses(self, batch: Transitions) -> Losses:
        return {"loss": self._compute_squared_errors(batch).sum()}

    def features(self, batch: Transitions) -> Tensor:
        return self.context.policy_encoder(batch.next_observations)

    def _compute_squared_errors(self, batch: Transitions) -> Tensor:
        with torch.no_grad():
            target_features = self.features(batch).float()
        return (self.predictor(batch.next_observations) - target_features).square()
