"""Discriminative-model-based episodic intrinsic reward (Wan et al., arXiv 2304.10770).

    reward = min ‖e(s_i) − e(s′)‖² / (‖h_(i−1) − h‖ + ε) over the episode's states s_i up to s

e embeds a frame, h_i is a GRU's hidden state after s_i, and h is its hidden state after s. The denominator discounts
novelty that follows a very different history and is not caused by the agent's action. The embedding and the GRU are
trained by discriminating the true s′ from a negative sample. A few features suffice for that task and would dominate
the distances, so e ends with batch normalisation.
"""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Embedding
from wanderlust.models.layers import build_mlp
from wanderlust.motivation.base import Losses, Motivation, NetworkSettings
from wanderlust.motivation.components.episodic_memory import EpisodicMemory, EpisodicMemorySettings, FirstVisitMask
from wanderlust.motivation.components.recurrent_state import RecurrentState
from wanderlust.motivation.components.transition_encoding import encode_transitions
from wanderlust.utils.devices import disable_autocast, to_device
from wanderlust.utils.running_statistics import RunningMeanStd
from wanderlust.utils.settings import PositiveInt

_EPSILON = 1e-6
_BATCH_NORM_MOMENTUM = 0.3  # the weight of a minibatch in the running statistics that normalise e outside training


class DEIRSettings(EpisodicMemorySettings, NetworkSettings):
    width: Annotated[PositiveInt, Field(ge=2, le=4096)] = 64
    """Dimension of the embedding and of the GRU's hidden state."""


class DEIR(Motivation):
    Settings = DEIRSettings

    def __init__(self, settings: DEIRSettings, context: EnvContext) -> None:
        super().__init__(settings, context)
        width = settings.width
        self.embedding = Embedding(settings.encoder, context.frame_shape, width)
        self.moments = RunningMeanStd((width,))
        self.cell = nn.GRUCell(width, width)
        self.discriminator = build_mlp([2 * width + context.action_size, 2 * width, 2 * width, 1], gains=1)
        self.state = RecurrentState(context, width)
        self.memory = EpisodicMemory(context.env_count, settings.memory, (2, width), torch.float32)
        self.first_visits = FirstVisitMask(settings, context)

    def price(self, batch: Transitions) -> Tensor:
        current_entries, hidden_states = self._advance_state(batch)
        entries, is_valid = self.memory.read_with_current(batch, current_entries)
        queries = torch.stack([batch.once(self._embed_transitions)[:, 1], hidden_states], dim=1)
        feature_distances, state_distances = torch.linalg.vector_norm(entries - queries[:, None], dim=3).unbind(2)
        ratios = feature_distances.square() / (state_distances + _EPSILON)
        return ratios.masked_fill(~is_valid, torch.inf).amin(1) * self.first_visits(batch)

    def remember(self, batch: Transitions) -> None:
        current_entries, hidden_states = self._advance_state(batch)
        self.memory.write_entries(batch, current_entries)
        self.state.write(batch, hidden_states)
        self.first_visits.record_visits(batch)

    def losses(self, batch: Transitions) -> Losses:
        """Compute the discriminator's cross-entropy.

        Each negative is the s′ of a random transition in `batch`. Negatives that equal their positive are excluded.
        """
        features, positives = encode_transitions(self._embed_for_training, batch)
        negatives = positives.index_select(0, to_device(torch.randperm(len(batch)).numpy(), positives.device))
        negative_mask = ((negatives - positives).abs().amax(1) > 1e-4).float()
        with disable_autocast(features):
            hidden_states = self.cell(features, self.state.opening(batch))
            actions = self.context.action_vectors(batch.actions)
            positive_logits = self._compute_logits(hidden_states, positives, actions)
            negative_logits = self._compute_logits(hidden_states, negatives, actions)
        negative_weights = negative_mask / negative_mask.sum().clamp(min=1)
        return {
            "loss": (F.softplus(-positive_logits).mean() + (negative_weights * F.softplus(negative_logits)).sum()) / 2,
            "accuracy": ((positive_logits > 0).float().mean() + (negative_weights * (negative_logits < 0)).sum()) / 2,
        }

    def after_optimiser_step(self) -> None:
        self.moments.update(self._minibatch_outputs, _BATCH_NORM_MOMENTUM)

    def features(self, batch: Transitions) -> Tensor:
        return self._embed_observations(batch.next_observations)

    def _embed_observations(self, observations: Tensor) -> Tensor:
        """Return e, normalised with the running statistics."""
        outputs = self.embedding(self.context.newest(observations))
        return _apply_batch_norm_relu(outputs, self.moments.mean, self.moments.variance)

    def _embed_for_training(self, observations: Tensor) -> Tensor:
        """Return e, normalised with the statistics of `observations`."""
        outputs = self.embedding(self.context.newest(observations))
        self._minibatch_outputs = outputs.detach()
        return _apply_batch_norm_relu(outputs, outputs.mean(0), outputs.var(0, correction=0))

    def _embed_transitions(self, batch: Transitions) -> Tensor:
        """Return e(s) and e(s′), (B, 2, width)."""
        return torch.stack(encode_transitions(self._embed_observations, batch), dim=1)

    def _advance_state(self, batch: Transitions) -> tuple[Tensor, Tensor]:
        """Return the memory entries of s, (B, 2, width), and the hidden states after s, (B, width).

        An entry consists of e(s) and the hidden state before s.
        """
        features = batch.once(self._embed_transitions)[:, 0]
        previous_states = self.state.read(batch)
        with disable_autocast(features):
            return torch.stack([features, previous_states], dim=1), self.cell(features, previous_states)

    def _compute_logits(self, hidden_states: Tensor, next_features: Tensor, actions: Tensor) -> Tensor:
        """Return the discriminator's logits, (B,), that `next_features` are those of the true s′."""
        next_states = self.cell(next_features, hidden_states)
        return self.discriminator(torch.cat([hidden_states, next_states, actions], dim=1))[:, 0]


def _apply_batch_norm_relu(outputs: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return ((outputs - mean) / (variance + 1e-5).sqrt()).relu()
