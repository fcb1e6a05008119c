"""Self-supervised network distillation (Pecháč, Chovanec and Farkaš, arXiv 2302.11563).

    reward = mean (f(s′) − g(s′))²

As in RND, a predictor f regresses on a target g. Here g is also trained, by a self-supervised loss that separates the
features of different frames, so the reward does not vanish once f has been trained on a few rooms. The predictor's
loss does not backpropagate into g.
"""

from typing import Literal

from torch import Tensor

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Predictor
from wanderlust.motivation.base import Losses, Motivation
from wanderlust.motivation.components.cnd_targets import CND_TARGETS, ContrastiveTarget
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser, FrameSettings


class CNDSettings(FrameSettings):
    target: Literal["vicreg", "stdim", "contrastive", "barlow", "vinv"] = "vicreg"
    """The self-supervised loss of the target network."""


class CND(Motivation):
    Settings = CNDSettings

    def __init__(self, settings: CNDSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.frames = FrameNormaliser(settings.input, context.frame_shape)
        self.target = CND_TARGETS[settings.target](settings.encoder, context)
        self.predictor = Predictor(settings.encoder, context.frame_shape, self.target.predictor_init_gain)

    @property
    def supports_cuda_graphs(self) -> bool:
        """False for the contrastive target, which samples its rows and its tile size on the host."""
        return not isinstance(self.target, ContrastiveTarget)

    def price(self, batch: Transitions) -> Tensor:
        frames = self.frames(batch.next_observations)
        return (self.predictor(frames) - self.target.encoder(frames).float()).square().mean(1)

    def observe(self, batch: Transitions) -> None:
        self.frames.update_statistics(batch.next_observations)

    def losses(self, batch: Transitions) -> Losses:
        target_loss, frames, target_features = self.target(batch, self.frames)
        squared_errors = (self.predictor(frames) - target_features.detach().float()).square()
        distillation_loss = squared_errors.sum() if self.target.sums_errors else squared_errors.mean()
        return {
            "loss": target_loss + distillation_loss,
            "target_loss": target_loss,
            "distillation_loss": distillation_loss,
        }

    def features(self, batch: Transitions) -> Tensor:
        return self.target.encoder(self.frames(batch.next_observations))
