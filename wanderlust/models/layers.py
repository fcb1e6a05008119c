"""Basic layers, their initialisation, and the target network update."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wanderlust.utils.devices import disable_autocast

RELU_GAIN = math.sqrt(2)
_MAX_FLOAT32_MAP_SIZE = 2  # in strides, so that the limit applies to a convolution's output as well as to its input

Activation = Literal["relu", "leaky_relu", "elu", "tanh"]
# In-place activations are safe, since each follows a layer whose output has no other consumer.
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": functools.partial(nn.ReLU, inplace=True),
    "leaky_relu": functools.partial(nn.LeakyReLU, 0.2, inplace=True),
    "elu": functools.partial(nn.ELU, inplace=True),
    "tanh": nn.Tanh,
}


def init_orthogonal[Layer: nn.Linear | nn.Conv2d](layer: Layer, gain: float = RELU_GAIN) -> Layer:
    """Give `layer` orthogonal weights with `gain` and a zero bias, and return it."""
    if not layer.weight.is_meta:  # a meta tensor has no values to initialise
        nn.init.orthogonal_(layer.weight, gain)
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer


@torch.no_grad()
def polyak_update(target: nn.Module, source: nn.Module, tau: float) -> None:
    """Apply the soft target update `target` ← (1 − `tau`) × `target` + `tau` × `source` to the parameters."""
    for target_parameter, source_parameter in zip(target.parameters(), source.parameters(), strict=True):
        target_parameter.lerp_(source_parameter, tau)


class Float32Linear(nn.Linear):
    """Computes in fp32 even under autocast, since bf16's three significant digits are too few for logits and values."""

    def forward(self, input: Tensor) -> Tensor:
        with disable_autocast(input):
            return super().forward(input.float())


class AutocastSafeConv2d(nn.Conv2d):
    """Computes padded convolutions of very small maps in fp32 on a CPU, where AMX gives wrong gradients in bf16."""

    def forward(self, input: Tensor) -> Tensor:
        return self.apply_kernel(input, self.weight)

    def apply_kernel(self, maps: Tensor, weight: Tensor) -> Tensor:
        """Convolve `maps` (B, C, H, W) with `weight`, using this layer's bias, stride and padding."""
        if maps.is_cpu and any(self.padding) and min(maps.shape[-2:]) <= _MAX_FLOAT32_MAP_SIZE * max(self.stride):
            with disable_autocast(maps):
                return F.conv2d(maps.float(), weight, self.bias, self.stride, self.padding)
        return F.conv2d(maps, weight, self.bias, self.stride, self.padding)


def build_mlp(
    widths: Sequence[int],
    activation: Activation = "relu",
    gains: float | Sequence[float] = RELU_GAIN,
    float32_output: bool = False,
) -> nn.Sequential:
    """Return linear layers from `widths[0]` inputs to `widths[-1]` outputs, with `activation` only between layers.

    `gains` are those of the orthogonal initialisation, for all layers or for each. With `float32_output`, the last
    layer ignores autocast.
    """
    shapes = list(itertools.pairwise(widths))
    gains = gains if isinstance(gains, Sequence) else [gains] * len(shapes)
    layers: list[nn.Module] = []
    for layer_number, (shape, gain) in enumerate(zip(shapes, gains, strict=True), start=1):
        layer_class = Float32Linear if float32_output and layer_number == len(shapes) else nn.Linear
        layers += [ACTIVATIONS[activation](), init_orthogonal(layer_class(*shape), gain)]
    return nn.Sequential(*layers[1:])
