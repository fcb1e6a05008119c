"""Input normalisation for the networks of an intrinsic reward."""

from typing import Annotated, Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from wanderlust.motivation.base import NetworkSettings
from wanderlust.utils.running_statistics import RunningMeanStd
from wanderlust.utils.settings import NonNegativeInt

NormalisationMode = Literal["raw", "centred", "whitened"]


class FrameSettings(NetworkSettings):
    """Settings of an intrinsic reward that uses a `FrameNormaliser`."""

    input: NormalisationMode = "raw"
    """Input normalisation. `raw` is pixels / 255. `centred` subtracts the running mean. `whitened` also divides by the
    running standard deviation, and clips to ±5."""
    warmup: Annotated[NonNegativeInt, Field(le=10**6)] = 0
    """Random steps per environment that initialise the input statistics. They do not count towards the budget."""

    @model_validator(mode="after")
    def _check_warmup(self) -> Self:
        if self.warmup and self.input == "raw":
            raise ValueError(
                f"warmup has no effect, since input=raw has no statistics. It must be 0, got {self.warmup}."
            )
        return self


def scale_to_unit_range(frames: Tensor) -> Tensor:
    """Convert uint8 `frames` to float32 in [0, 1]. Return other dtypes unchanged."""
    return frames.float().div_(255) if frames.dtype == torch.uint8 else frames


class FrameNormaliser(nn.Module):
    """Selects the last `shape[0]` channels of each observation, and normalises them per pixel according to `mode`."""

    def __init__(self, mode: NormalisationMode, shape: tuple[int, ...]) -> None:
        super().__init__()
        self._mode = mode
        self._channel_count = shape[0]
        self.moments = None if mode == "raw" else RunningMeanStd(shape)

    def forward(self, observations: Tensor) -> Tensor:
        """Return the normalised frames, (B, *shape), of `observations`, (B, channels, ...)."""
        frames = observations[:, -self._channel_count :]
        if self.moments is None:
            return frames  # encoders scale uint8 inputs themselves
        centred_frames = scale_to_unit_range(frames) - self.moments.mean
        return centred_frames if self._mode == "centred" else centred_frames.div_(self.moments.std).clamp_(-5, 5)

    def update_statistics(self, observations: Tensor) -> None:
        """Update the running mean and variance with `observations`, (B, channels, ...)."""
        if self.moments is not None:
            self.moments.update(scale_to_unit_range(observations[:, -self._channel_count :]))
