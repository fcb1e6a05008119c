"""CND's target networks, one for each self-supervised loss."""

import math
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from wanderlust.experience.context import EnvContext
from wanderlust.experience.transitions import Transitions
from wanderlust.models.augmentations import apply_mask_and_noise, apply_noise_and_blur
from wanderlust.models.encoders import Encoder, EncoderName
from wanderlust.models.layers import RELU_GAIN, build_mlp
from wanderlust.models.self_supervised import (
    STDIM,
    compute_barlow_twins_loss,
    compute_contrastive_loss,
    compute_vicreg_loss,
)
from wanderlust.motivation.components.frame_normalisation import FrameNormaliser, scale_to_unit_range
from wanderlust.motivation.components.transition_encoding import compute_stdim_loss, encode_transitions


class TargetOutput(NamedTuple):
    """The result of a target's forward pass on a minibatch."""

    loss: Tensor  # the self-supervised loss
    frames: Tensor  # the predictor's training inputs
    features: Tensor  # the target's features of `frames`


class CNDTarget(nn.Module):
    """An encoder with a self-supervised loss. `forward(batch, normaliser)` returns a `TargetOutput`."""

    init_gain: ClassVar[float] = 0.5
    predictor_init_gain: ClassVar[float] = RELU_GAIN
    sums_errors: ClassVar[bool] = False  # whether the predictor's loss is the sum, not the mean, of squared errors
    requires_images: ClassVar[bool] = True

    def __init__(self, encoder_name: EncoderName, context: EnvContext) -> None:
        super().__init__()
        if self.requires_images:
            context.require_images("this target of cnd")
        self.encoder = Encoder(encoder_name, context.frame_shape, self.init_gain)


class VICRegTarget(CNDTarget):
    """VICReg, with consecutive frames as the two views."""

    requires_images = False

    def forward(self, batch: Transitions, normaliser: FrameNormaliser) -> TargetOutput:
        features, next_features = encode_transitions(lambda observations: self.encoder(normaliser(observations)), batch)
        loss = self._compute_loss(features, next_features, batch)
        return TargetOutput(loss, normaliser(batch.next_observations), next_features)

    def _compute_loss(self, features: Tensor, next_features: Tensor, batch: Transitions) -> Tensor:
        return compute_vicreg_loss(features, next_features)


class InverseVICRegTarget(VICRegTarget):
    """VICReg plus an inverse dynamics loss."""

    def __init__(self, encoder_name: EncoderName, context: EnvContext) -> None:
        super().__init__(encoder_name, context)
        width = self.encoder.width
        self.inverse = build_mlp([2 * width, width, width // 2, context.action_size], float32_output=True)
        self._compute_action_loss = context.compute_action_loss

    def _compute_loss(self, features: Tensor, next_features: Tensor, batch: Transitions) -> Tensor:
        logits = self.inverse(torch.cat([features, next_features], dim=1))
        return compute_vicreg_loss(features, next_features) + 0.5 * self._compute_action_loss(logits, batch.actions)


class STDIMTarget(CNDTarget):
    """Spatiotemporal DeepInfomax (ST-DIM), plus a term that increases the standard deviation across features."""

    predictor_init_gain = 0.5
    sums_errors = True

    def __init__(self, encoder_name: EncoderName, context: EnvContext) -> None:
        super().__init__(encoder_name, context)
        self.stdim = STDIM(self.encoder)

    def forward(self, batch: Transitions, normaliser: FrameNormaliser) -> TargetOutput:
        stdim_loss, features, next_features = compute_stdim_loss(self.encoder, self.stdim, batch, normaliser)
        loss = stdim_loss - 1e-4 * features.float().std(1).mean()
        return TargetOutput(loss, normaliser(batch.next_observations), next_features)


class ContrastiveTarget(CNDTarget):
    """A contrastive loss on augmented frames.

    For a minibatch of B transitions, the target trains on B / 16 positive and B / 16 negative pairs from the rollout,
    and the predictor on B / 4 frames.
    """

    init_gain = RELU_GAIN

    def forward(self, batch: Transitions, normaliser: FrameNormaliser) -> TargetOutput:
        positive_count = math.ceil(len(batch) / 16)
        samples = batch.sample_from_rollout(3 * positive_count)
        positives, left_negatives, right_negatives = scale_to_unit_range(normaliser(samples.next_observations)).chunk(3)
        left_features = self.encoder(apply_mask_and_noise(torch.cat([positives, left_negatives])))
        right_features = self.encoder(apply_mask_and_noise(torch.cat([positives, right_negatives])))
        is_negative = (torch.arange(2 * positive_count, device=positives.device) >= positive_count).float()
        frames = normaliser(batch.sample_fraction(0.25).next_observations)
        with torch.no_grad():
            features = self.encoder(frames)
        return TargetOutput(compute_contrastive_loss(left_features, right_features, is_negative), frames, features)


class BarlowTarget(CNDTarget):
    """Barlow Twins on two augmented views of each frame."""

    def forward(self, batch: Transitions, normaliser: FrameNormaliser) -> TargetOutput:
        frames = scale_to_unit_range(normaliser(batch.next_observations))
        left_features = self.encoder(apply_noise_and_blur(frames))
        right_features = self.encoder(apply_noise_and_blur(frames))
        loss = compute_barlow_twins_loss(left_features, right_features)
        with torch.no_grad():
            return TargetOutput(loss, frames, self.encoder(frames))


CND_TARGETS: dict[str, type[CNDTarget]] = {
    "vicreg": VICRegTarget,
    "stdim": STDIMTarget,
    "contrastive": ContrastiveTarget,
    "barlow": BarlowTarget,
    "vinv": InverseVICRegTarget,
}
