"""Observation normalisation, which the setting `inputs` selects."""

from typing import Literal

import torch
from torch import Tensor, nn

from wanderlust.models.deduplicated_conv import PIXEL_SCALES
from wanderlust.models.encoders import Encoder, to_compute_dtype
from wanderlust.utils.errors import UserError
from wanderlust.utils.running_statistics import RunningMeanStd

InputNormalisation = Literal["raw", "bounded", "running", "centred"]
ObservationBounds = tuple[tuple[float, float] | None, ...]  # (low, high) of each vector entry; None if it is unbounded


class ObservationNormaliser(nn.Module):
    """Normalises observations (B, *`shape`) according to `mode`.

    `raw` is the identity. For vectors, `bounded` maps `bounds` to [−1, 1], and `running` standardises with running
    statistics. For images, `centred` subtracts the running mean.
    """

    centres: Tensor  # of the bounds
    radii: Tensor  # half of the distance between the bounds

    def __init__(self, mode: InputNormalisation, shape: tuple[int, ...], bounds: ObservationBounds) -> None:
        super().__init__()
        if mode in ("bounded", "running") and len(shape) != 1:
            raise UserError(f"inputs={mode} requires vectors, got observations of shape {shape}. Use raw or centred.")
        if mode == "centred" and len(shape) == 1:
            raise UserError(
                f"inputs=centred requires images, got observations of shape {shape}. Use raw, bounded or running."
            )
        self._mode = mode
        if self.has_running_statistics:
            self.moments = RunningMeanStd(shape)
        elif mode == "bounded":
            low, high = torch.tensor([interval or (-1.0, 1.0) for interval in bounds or [None] * shape[0]]).T
            self.register_buffer("centres", (low + high) / 2)
            self.register_buffer("radii", (high - low) / 2)

    @property
    def has_running_statistics(self) -> bool:
        return self._mode in ("running", "centred")

    def forward(self, observations: Tensor) -> Tensor:
        if self._mode == "centred":
            return self._centre_images(observations)
        if self._mode == "running":
            return ((observations - self.moments.mean) / self.moments.std).clamp_(-10, 10)
        if self._mode == "bounded":
            return (observations - self.centres) / self.radii
        return observations

    def _centre_images(self, images: Tensor) -> Tensor:
        """Subtract the running mean from `images`, which removes the background and emphasises small sprites.

        The mean is rounded and the scale is a power of two, so the result is exact in bf16. Before the first update
        of the statistics, images are only divided by 255.
        """
        if images.is_cpu and images.dtype == torch.uint8 and self.moments.count:  # reading `count` would sync a GPU
            mean = self.moments.mean.round()[None].to(torch.int16, memory_format=torch.channels_last)
            return images.to(torch.int16).sub_(mean)  # half the size of fp32; `PixelConv` applies the scale
        pixels = to_compute_dtype(images)
        scale = torch.where(self.moments.count > 0, 1 / PIXEL_SCALES[torch.int16], 1 / 255)
        shift = (self.moments.mean.round()[None] * -scale).to(pixels.dtype, memory_format=torch.channels_last)
        return torch.addcmul(shift, pixels, scale, out=pixels)


class NormalisedEncoder(nn.Module):
    """Applies `normaliser`, and then `encoder`."""

    def __init__(self, normaliser: ObservationNormaliser, encoder: Encoder) -> None:
        super().__init__()
        self.inputs = normaliser
        self.encoder = encoder
        self.width = encoder.width

    def forward(self, observations: Tensor) -> Tensor:
        return self.encoder(self.inputs(observations))
