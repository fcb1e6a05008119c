"""BYOL-Explore (Guo et al., arXiv 2206.08332).

    reward = Σ ‖p_k − z‖² over k = 1 … K,  z = target(s′),  with p_k and z normalised to length 1

A closed-loop GRU encodes the episode's history. Starting from its state k − 1 steps before s, an open-loop GRU is
unrolled on the actions alone and predicts p_k. The same errors are the loss. The target network is an exponential
moving average of the encoder.
"""

import copy
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder
from wanderlust.models.layers import build_mlp, polyak_update
from wanderlust.motivation.base import Losses, Motivation, SequenceSettings
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser, FrameSettings
from wanderlust.motivation.components.recurrent_state import RecurrentState
from wanderlust.utils.devices import disable_autocast
from wanderlust.utils.settings import PositiveInt, UnitInterval


class BYOLExploreSettings(FrameSettings, SequenceSettings):
    width: Annotated[PositiveInt, Field(le=4096)] = 256
    """Hidden size of each GRU."""
    horizon: Annotated[PositiveInt, Field(le=64)] = 8
    """K, the open-loop prediction horizon in steps."""
    decay: UnitInterval = 0.99
    """Decay rate of the target network's moving average, per optimiser step."""


class BYOLExplore(Motivation):
    Settings = BYOLExploreSettings
    settings: BYOLExploreSettings

    def __init__(self, settings: BYOLExploreSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        width = settings.width
        self.frames = FrameNormaliser(settings.input, context.frame_shape)
        self.encoder = Encoder(settings.encoder, context.frame_shape)
        self.target = copy.deepcopy(self.encoder).requires_grad_(False)
        self.closed_loop = nn.GRUCell(self.encoder.width + context.action_size, width)
        self.open_loop = nn.GRUCell(context.action_size, width)
        self.predictor = build_mlp([width, width, self.encoder.width])
        # The recurrent state concatenates the closed-loop state, the previous action, the states of the pending
        # open-loop unrolls, and a mask of the unrolls that started in the current episode.
        pending_count = settings.horizon - 1
        self._state_sizes = [width, context.action_size, pending_count * width, pending_count]
        self._input_sizes = [self.encoder.width, self.encoder.width, context.action_size]
        self.state = RecurrentState(context, sum(self._state_sizes))

    def price(self, batch: Transitions) -> Tensor:
        errors, _ = self._advance_state(self.state.read(batch), batch.once(self._encode_inputs))
        return errors

    def remember(self, batch: Transitions) -> None:
        _, next_state = self._advance_state(self.state.read(batch), batch.once(self._encode_inputs))
        self.state.write(batch, next_state)

    def observe(self, batch: Transitions) -> None:
        self.frames.update_statistics(batch.next_observations)

    def losses(self, batch: Transitions) -> Losses:
        state = self.state.opening(batch)
        inputs = batch.by_time(self._encode_inputs(batch))
        errors = []
        for step_inputs, episode_starts in zip(inputs, batch.by_time(batch.first), strict=True):
            step_errors, state = self._advance_state(state * ~episode_starts[:, None], step_inputs)
            errors.append(step_errors)
        return {"loss": torch.stack(errors).mean() / self.settings.horizon}

    def after_optimiser_step(self) -> None:
        polyak_update(self.target, self.encoder, 1 - self.settings.decay)

    def features(self, batch: Transitions) -> Tensor:
        return self.target(self.frames(batch.next_observations))

    def _price_and_remember(self, batch: Transitions) -> Tensor:
        errors, next_state = self._advance_state(self.state.read(batch), batch.once(self._encode_inputs))
        self.state.write(batch, next_state)
        return errors

    def _encode_inputs(self, batch: Transitions) -> Tensor:
        """Concatenate the features of s, the normalised target features of s′ and the action vector."""
        features = self.encoder(self.frames(batch.observations)).float()
        targets = F.normalize(self.features(batch).float())
        return torch.cat([features, targets, self.context.action_vectors(batch.actions)], dim=1)

    def _advance_state(self, state: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the prediction errors for s′ summed over the horizon, (B,), and the next recurrent state."""
        batch_size = len(state)
        horizon = self.settings.horizon
        width = self.settings.width
        closed_state, previous_actions, pending_states, unroll_mask = state.split(self._state_sizes, dim=1)
        features, targets, actions = inputs.split(self._input_sizes, dim=1)
        with disable_autocast(state):  # bf16 rounding errors would accumulate along the sequence
            closed_state = self.closed_loop(torch.cat([features, previous_actions], dim=1), closed_state)
            open_states = torch.cat([closed_state, pending_states], dim=1).view(-1, width)
            unroll_mask = F.pad(unroll_mask, (1, 0), value=1)
            open_states = self.open_loop(actions[:, None].expand(-1, horizon, -1).flatten(0, 1), open_states)
            predictions = F.normalize(self.predictor(open_states)).view(batch_size, horizon, -1)
        errors = ((predictions - targets[:, None]).square().sum(2) * unroll_mask).sum(1)
        pending_states = open_states.view(batch_size, -1)[:, :-width]
        return errors, torch.cat([closed_state, actions, pending_states, unroll_mask[:, :-1]], dim=1)
