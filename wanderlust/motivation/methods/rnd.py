"""Random network distillation (Burda et al., arXiv 1810.12894).

    reward = ½ Σ (f(s′) − g(s′))²

The predictor f regresses on the frozen random target g, so its error is high on rarely visited frames.
"""

from typing import Literal

from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder, Predictor
from wanderlust.motivation.base import Losses, Motivation
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser, FrameSettings


class DistillationSettings(FrameSettings):
    activation: Literal["elu", "relu"] = "elu"
    """Activation function of the predictor's two additional layers."""


class RNDSettings(DistillationSettings):
    error: Literal["half_sum", "mean"] = "half_sum"
    """Reduction of the per-feature squared errors to the raw reward."""


class Distillation(Motivation):
    """RND's target, predictor and loss: the base class of the intrinsic rewards that use its prediction error."""

    def __init__(self, settings: DistillationSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.frames = FrameNormaliser(settings.input, context.frame_shape)
        self.target = Encoder(settings.encoder, context.frame_shape).requires_grad_(False)
        self.predictor = Predictor(settings.encoder, context.frame_shape, activation=settings.activation)

    def observe(self, batch: Transitions) -> None:
        self.frames.update_statistics(batch.next_observations)

    def losses(self, batch: Transitions) -> Losses:
        return {"loss": self.compute_squared_errors(batch.next_observations).mean()}

    def features(self, batch: Transitions) -> Tensor:
        return self.target(self.frames(batch.next_observations))

    def compute_squared_errors(self, observations: Tensor) -> Tensor:
        """Return the predictor's squared error per feature, (B, width), on the last frame of `observations`."""
        frames = self.frames(observations)
        return (self.predictor(frames) - self.target(frames).float()).square()


class RND(Distillation):
    Settings = RNDSettings
    settings: RNDSettings
    supports_cuda_graphs = True

    def price(self, batch: Transitions) -> Tensor:
        squared_errors = self.compute_squared_errors(batch.next_observations)
        return squared_errors.sum(1) / 2 if self.settings.error == "half_sum" else squared_errors.mean(1)
