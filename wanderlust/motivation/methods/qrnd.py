"""RND on state-action pairs, from the code of Pecháč, Chovanec and Farkaš (arXiv 2302.11563).

    reward = ⅛ Σ (f(s, a) − g(s, a))²

The reward does not depend on s′, so it can be computed for actions that were not executed.
"""

import torch
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder, EncoderName
from wanderlust.models.layers import build_mlp
from wanderlust.motivation.base import Losses, Motivation
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser, FrameSettings
from wanderlust.utils.running_statistics import RunningMeanStd


class StateActionNetwork(nn.Module):
    """Encodes a frame and an action separately, and combines them with an MLP of `depth` layers."""

    def __init__(self, encoder_name: EncoderName, context: EnvContext, depth: int) -> None:
        super().__init__()
        encoder = Encoder(encoder_name, context.frame_shape)
        width = encoder.width
        self.state = nn.Sequential(encoder, nn.ELU())
        self.action = nn.Sequential(build_mlp([context.action_size, width // 2, width // 2], "elu"), nn.ELU())
        self.joint = build_mlp([width + width // 2, *[width] * depth], "elu")

    def forward(self, frames: Tensor, actions: Tensor) -> Tensor:
        """Return the features, float32 (B, width), of `frames`, (B, *frame_shape), and `actions`, (B, action_size)."""
        return self.joint(torch.cat([self.state(frames), self.action(actions)], dim=1)).float()


class QRND(Motivation):
    Settings = FrameSettings
    supports_cuda_graphs = True

    def __init__(self, settings: FrameSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.frames = FrameNormaliser(settings.input, context.frame_shape)
        self.action_moments = RunningMeanStd((context.action_size,))
        self.target = StateActionNetwork(settings.encoder, context, depth=1).requires_grad_(False)
        self.predictor = StateActionNetwork(settings.encoder, context, depth=3)

    def price(self, batch: Transitions) -> Tensor:
        return self._compute_squared_errors(batch).sum(1) / 8

    def observe(self, batch: Transitions) -> None:
        self.frames.update_statistics(batch.observations)
        self.action_moments.update(self.context.action_vectors(batch.actions))

    def losses(self, batch: Transitions) -> Losses:
        return {"loss": self._compute_squared_errors(batch).mean()}

    def features(self, batch: Transitions) -> Tensor:
        return self.target(*self._normalise_inputs(batch))

    def _normalise_inputs(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """Return the normalised frames of s and the centred action vectors."""
        return self.frames(batch.observations), self.context.action_vectors(batch.actions) - self.action_moments.mean

    def _compute_squared_errors(self, batch: Transitions) -> Tensor:
        frames, actions = self._normalise_inputs(batch)
        return (self.predictor(frames, actions) - self.target(frames, actions)).square()
