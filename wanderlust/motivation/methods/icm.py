"""The intrinsic curiosity module (Pathak et al., arXiv 1705.05363).

    reward = tanh(forward error),  loss = 0.8 × inverse loss + 0.2 × forward error, with a stop-gradient on φ(s′)

An inverse model predicts the action from φ(s) and φ(s′), so the features encode the controllable part of the state.
"""

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder
from wanderlust.models.layers import build_mlp
from wanderlust.motivation.base import Losses, NetworkSettings
from wanderlust.motivation.components.forward_dynamics import DynamicsMotivation, ForwardModel
from wanderlust.motivation.components.inverse_dynamics import compute_inverse_losses
from wanderlust.motivation.components.transition_encoding import encode_transitions


class ICM(DynamicsMotivation):
    Settings = NetworkSettings
    supports_cuda_graphs = True

    def __init__(self, settings: NetworkSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        self.encoder = Encoder(settings.encoder, context.observation_shape)
        width = self.encoder.width
        self.inverse = build_mlp([2 * width, width, width, context.action_size], float32_output=True)
        self.model = ForwardModel(width, context)

    def losses(self, batch: Transitions) -> Losses:
        features, next_features = encode_transitions(self.encoder, batch)
        inverse_losses = compute_inverse_losses(self.inverse, features, next_features, batch.actions, self.context)
        forward_loss = self.model(features, batch.actions, next_features.detach()).mean()
        loss = 0.8 * inverse_losses["inverse_loss"] + 0.2 * forward_loss
        return {"loss": loss, "forward_loss": forward_loss, **inverse_losses}
