"""A recurrent intrinsic reward: a GRU's prediction error on the next frame's features and the extrinsic reward."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

from wanderlust import Encoder, Motivation, RecurrentState, SequenceSettings, register_model


@register_model("foresight")
class RecurrentPredictionError(Motivation):
    """the prediction error of a recurrent forward model"""

    Settings = SequenceSettings

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.encoder = Encoder(settings.encoder, context.frame_shape)
        self.target = copy.deepcopy(self.encoder).requires_grad_(False)
        self.cell = nn.GRUCell(self.encoder.width + context.action_size, 64)
        self.head = nn.Linear(64, self.encoder.width + 1)
        self.state = RecurrentState(context, 64)

    def encode_inputs(self, batch):
        features = self.encoder(self.context.newest(batch.observations)).float()
        return torch.cat([features, self.context.action_vectors(batch.actions)], dim=1)

    def compute_targets(self, batch):
        features = self.target(self.context.newest(batch.next_observations)).float()
        return torch.cat([F.normalize(features), batch.rewards[:, None]], dim=1)

    def price(self, batch):
        state = self.cell(batch.once(self.encode_inputs), self.state.read(batch))
        return (self.head(state).float() - batch.once(self.compute_targets)).square().sum(1)

    def remember(self, batch):
        self.state.write(batch, self.cell(batch.once(self.encode_inputs), self.state.read(batch)))

    def losses(self, batch):
        state = self.state.opening(batch)
        inputs = batch.by_time(self.encode_inputs(batch))
        predictions = []
        for step_inputs, episode_starts in zip(inputs, batch.by_time(batch.first), strict=True):
            state = self.cell(step_inputs, state * ~episode_starts[:, None])
            predictions.append(self.head(state).float())
        return {"loss": (torch.cat(predictions) - self.compute_targets(batch)).square().sum(1).mean()}

    def features(self, batch):
        return self.target(self.context.newest(batch.next_observations))

    def after_optimiser_step(self):
        for target_parameter, parameter in zip(self.target.parameters(), self.encoder.parameters(), strict=True):
            target_parameter.lerp_(parameter, 0.01)
