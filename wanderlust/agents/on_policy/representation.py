"""A policy encoder that is trained only by ST-DIM, and receives no gradients from the rewards."""

import torch
from torch import Tensor, nn

from wanderlust.agents.on_policy.settings import RepresentationSettings
from wanderlust.experience.batch_function import BatchFunction
from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions, split_minibatches
from wanderlust.models.encoders import Encoder
from wanderlust.models.self_supervised import STDIM, compute_collapse_metrics
from wanderlust.motivation.components.transition_encoding import compute_stdim_loss
from wanderlust.utils.devices import ComputeConfig
from wanderlust.utils.graph_function import Tensors
from wanderlust.utils.metrics import Metrics
from wanderlust.utils.optimiser import Adam

_MAX_MINIBATCH_SIZE = 512  # ST-DIM compares all pairs of samples, so its memory is quadratic in the minibatch size


class Representation(nn.Module):
    def __init__(self, settings: RepresentationSettings, context: EnvContext, compute: ComputeConfig) -> None:
        super().__init__()
        context.require_images("an encoder trained by ST-DIM")
        self._minibatch_size = min(settings.minibatch, _MAX_MINIBATCH_SIZE)
        self._compute = compute
        self.encoder = Encoder(settings.encoder, context.observation_shape, gain=0.5)
        self.stdim = STDIM(self.encoder)
        self.to(compute.device)
        self.optimiser = Adam(self.named_parameters(), settings.encoder_lr)
        self._train_step = BatchFunction(self._train_on_minibatch, compute)

    @torch.no_grad()
    def forward(self, observations: Tensor) -> Tensor:
        """Return the float32 features (B, width) of `observations`, without gradients."""
        return self.encoder(observations).float()

    def estimate_training_bytes(self, batch_size: int) -> int:
        """Return the activation memory of a gradient step on `batch_size` transitions."""
        pairwise_bytes = self.stdim.estimate_pairwise_bytes(min(batch_size, _MAX_MINIBATCH_SIZE))
        return self.encoder.estimate_training_bytes(batch_size) + pairwise_bytes

    def update_encoder(self, transitions: Transitions, metrics: Metrics) -> None:
        """Train for one epoch on `transitions`."""
        with metrics.time_phase("encoder"):
            for rows in split_minibatches(len(transitions), self._minibatch_size):
                outputs = self._train_step(transitions[rows])
                metrics.add({"loss": outputs["loss"]}, "encoder_")
            metrics.add(compute_collapse_metrics(outputs["features"]), "encoder_")

    def _train_on_minibatch(self, batch: Transitions) -> Tensors:
        with self._compute.autocast():
            loss, features, _ = compute_stdim_loss(self.encoder, self.stdim, batch)
        self.optimiser.minimise(loss)
        return {"loss": loss, "features": features}
