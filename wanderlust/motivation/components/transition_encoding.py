"""Encode s and s′ of a batch, with a single forward pass for an observation that two transitions have in common."""

from collections.abc import Callable

from torch import Tensor, nn

from wanderlust.experience.transitions import Transitions
from wanderlust.models.encoders import Encoder
from wanderlust.models.self_supervised import STDIM

_IDENTITY = nn.Identity()


def encode_transitions(encoder: Callable[[Tensor], Tensor], batch: Transitions) -> tuple[Tensor, Tensor]:
    """Apply `encoder` to s and s′ of `batch`, and return both results as float32 (B, ...)."""
    observations, indices, next_indices = batch.get_unique_observations()
    features = encoder(observations).float()
    return features.index_select(0, indices), features.index_select(0, next_indices)


def compute_stdim_loss(
    encoder: Encoder, stdim: STDIM, batch: Transitions, preprocess: Callable[[Tensor], Tensor] = _IDENTITY
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the loss of `stdim` on `batch`, and the features of s and of s′, (B, width) each.

    `preprocess` is applied to the observations before `encoder`.
    """
    observations, indices, next_indices = batch.get_unique_observations()
    features, local_maps = encoder.forward_with_local_map(preprocess(observations))
    next_features = features.float().index_select(0, next_indices)
    loss = stdim(local_maps.index_select(0, indices), local_maps.index_select(0, next_indices), next_features)
    return loss, features.float().index_select(0, indices), next_features
