"""Running mean and variance, for normalisation."""

import torch
from torch import Tensor, nn


class RunningMeanStd(nn.Module):
    """The elementwise mean and variance of all samples of `shape`, by Chan's parallel algorithm."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, shape: tuple[int, ...] = ()) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))

    def update(self, samples: Tensor, min_weight: float = 0.0) -> None:
        """Add `samples` (B, *shape) with a weight of at least `min_weight`. Above 0, that gives a moving average."""
        samples = samples.float()
        mean = samples.mean(0)
        variance = (samples - mean).square_().mean(0)
        self.count += len(samples)
        weight = (len(samples) / self.count).clamp(min=min_weight)
        delta = mean - self.mean
        self.mean += weight * delta
        self.variance += weight * (variance - self.variance) + weight * (1 - weight) * delta.square()

    @property
    def std(self) -> Tensor:
        return (self.variance + 1e-8).sqrt()

    @property
    def root_mean_square(self) -> Tensor:
        return (self.variance + self.mean.square()).sqrt().clamp(min=1e-20)
