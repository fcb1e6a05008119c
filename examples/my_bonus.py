"""A custom intrinsic reward: an autoencoder's reconstruction error on the next frame."""

from pydantic import Field
from torch import nn

from wanderlust import Encoder, Motivation, NetworkSettings, register_model


@register_model("my_bonus")
class ReconstructionError(Motivation):
    """the reconstruction error of an autoencoder"""

    class Settings(NetworkSettings):
        code: int = Field(16, ge=1)
        """Dimension of the autoencoder's latent code."""

    def __init__(self, settings, context):
        super().__init__(settings, context)
        context.require_images("my_bonus")
        channels, height, width = context.frame_shape
        encoder = Encoder(settings.encoder, context.frame_shape)
        bottleneck = nn.Linear(encoder.width, settings.code)
        decoder = nn.Linear(settings.code, channels * height * width)
        self.network = nn.Sequential(encoder, bottleneck, decoder)

    def price(self, batch):
        frames = self.context.newest(batch.next_observations) / 255
        return (self.network(frames).float() - frames.flatten(1)).square().mean(1)

    def losses(self, batch):
        return {"loss": self.price(batch).mean()}

    def features(self, batch):
        latent_encoder = self.network[:2]
        return latent_encoder(self.context.newest(batch.next_observations) / 255)
