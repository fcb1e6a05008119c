"""A forward model on self-supervised features, from the code of arXiv 2302.11563.

    reward = tanh(forward error),  loss = ST-DIM loss + forward error

There is no stop-gradient. The ST-DIM loss prevents the features from collapsing to a trivially predictable value.
"""

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder
from wanderlust.models.self_supervised import STDIM
from wanderlust.motivation.base import Losses, NetworkSettings
from wanderlust.motivation.components.forward_dynamics import DynamicsMotivation, ForwardModel
from wanderlust.motivation.components.transition_encoding import compute_stdim_loss


class FWD(DynamicsMotivation):
    Settings = NetworkSettings
    supports_cuda_graphs = True

    def __init__(self, settings: NetworkSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        context.require_images("fwd")
        self.encoder = Encoder(settings.encoder, context.observation_shape, gain=0.5)
        self.stdim = STDIM(self.encoder)
        self.model = ForwardModel(self.encoder.width, context)

    def losses(self, batch: Transitions) -> Losses:
        stdim_loss, features, next_features = compute_stdim_loss(self.encoder, self.stdim, batch)
        forward_loss = self.model(features, batch.actions, next_features).mean()
        return {"loss": stdim_loss + forward_loss, "stdim_loss": stdim_loss, "forward_loss": forward_loss}
