"""Encoders: networks from an observation to a feature vector."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from wanderlust.models.deduplicated_conv import PIXEL_SCALES, apply_convolutions
from wanderlust.models.layers import ACTIVATIONS, RELU_GAIN, Activation, AutocastSafeConv2d, build_mlp, init_orthogonal
from wanderlust.utils.errors import UserError


@dataclass(frozen=True)
class Architecture:
    convolutions: tuple[tuple[int, int, int, int], ...]  # output channels, kernel size, stride, padding
    width: int  # of the feature vector
    activation: Activation = "relu"


EncoderName = Literal[
    "tiny",
    "small",
    "padded",
    "fine",
    "wide",
    "slim",
    "nature",
    "nature_leaky",
    "rnd",
    "efficient",
    "minatar",
    "minigrid",
    "pointwise",
    "control",
    "mlp",
]
_NATURE_CONVOLUTIONS = ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0))
ARCHITECTURES = {
    "tiny": Architecture(((16, 4, 4, 0), (32, 2, 2, 0), (32, 1, 1, 0)), 128),
    "small": Architecture(((32, 4, 4, 0), (64, 3, 2, 1), (64, 3, 2, 1)), 256),
    "padded": Architecture(((32, 4, 4, 3), (64, 3, 2, 1), (64, 3, 2, 1)), 256),  # `small`, reading all edge pixels
    "fine": Architecture(((16, 3, 1, 1), (32, 3, 2, 1), (32, 3, 2, 1)), 128),
    "wide": Architecture(((32, 3, 2, 1), (64, 3, 2, 1), (64, 3, 2, 1), (128, 3, 1, 1)), 512),
    "slim": Architecture(((16, 3, 2, 1), (32, 3, 2, 1), (64, 3, 2, 1), (64, 3, 1, 1)), 512, "elu"),
    "nature": Architecture(_NATURE_CONVOLUTIONS, 512),
    "nature_leaky": Architecture(_NATURE_CONVOLUTIONS, 512, "leaky_relu"),
    "rnd": Architecture(((32, 8, 4, 2), (64, 3, 2, 1), (64, 3, 1, 1)), 512, "elu"),
    "efficient": Architecture(((32, 5, 5, 0), (64, 5, 5, 0)), 256),
    "minatar": Architecture(((16, 3, 1, 0),), 128),
    "minigrid": Architecture(((32, 2, 1, 0), (64, 2, 1, 0), (64, 2, 1, 0)), 64),
    "pointwise": Architecture(((8, 1, 1, 0),), 128),
    "control": Architecture(((32, 3, 2, 0), *[(32, 3, 1, 0)] * 3), 50),
    "mlp": Architecture((), 64, "tanh"),
}
_LOCAL_DEPTH = 3  # the local feature map is the output of this convolution, or of the last if there are fewer
_MAX_CHUNK_ACTIVATIONS = 2**25  # activations per chunk in `_convolve_in_chunks`, on a CPU


class MixedShape(tuple[int, ...]):
    """The shape of an observation vector that starts with flattened channels-last images.

    It is a tuple, so it carries `image_shapes` to every encoder, including those of custom models.
    """

    image_shapes: tuple[tuple[int, ...], ...] = ()  # each (channels, height, width)

    @classmethod
    def from_image_shapes(cls, shape: tuple[int, ...], image_shapes: tuple[tuple[int, ...], ...]) -> MixedShape:
        mixed_shape = cls(shape)
        mixed_shape.image_shapes = image_shapes
        return mixed_shape


def to_compute_dtype(pixels: Tensor) -> Tensor:
    """Return a copy of the integer `pixels` in bf16 under autocast, and in fp32 otherwise. bf16 represents the
    integers from −255 to 255 exactly."""
    uses_autocast = pixels.device.type in ("cpu", "cuda") and torch.is_autocast_enabled(pixels.device.type)
    return pixels.to(torch.bfloat16 if uses_autocast else torch.float32, copy=True)


class PixelConv(AutocastSafeConv2d):
    """An input convolution. It divides integer pixels by their entry in `PIXEL_SCALES`, and does not scale floats."""

    def forward(self, input: Tensor) -> Tensor:
        weight: Tensor = self.weight
        if input.dtype in PIXEL_SCALES:
            weight = weight / PIXEL_SCALES[input.dtype]  # cheaper than another pass over the pixels
            input = to_compute_dtype(input)
        return self.apply_kernel(input, weight)


class Torso(nn.Module):
    """The convolutions of the architecture `name`, from observations (B, *`shape`) to (B, `flat_width`).

    It is the identity for vectors. In a `MixedShape`, each image has separate convolutions, and the remaining entries
    have one linear layer. `gain` is that of the orthogonal initialisation.
    """

    def __init__(self, name: EncoderName, shape: tuple[int, ...], gain: float = RELU_GAIN) -> None:
        super().__init__()
        architecture = ARCHITECTURES[name]
        self.activation_count = math.prod(shape) + architecture.width  # for one sample
        self.convolutions = nn.Sequential()
        self.parts = nn.ModuleList()
        if architecture.convolutions and isinstance(shape, MixedShape):
            self._add_branches(name, shape, gain)
            return
        is_image = len(shape) == 3
        if bool(architecture.convolutions) != is_image:
            hint = "a convolutional encoder, such as small" if is_image else "the encoder mlp"
            raise UserError(f"the encoder {name} cannot read observations of shape {shape}. They need {hint}.")
        channel_count, *map_size = shape
        for layer_number, (out_channels, kernel_size, stride, padding) in enumerate(architecture.convolutions, start=1):
            layer_class = PixelConv if layer_number == 1 else AutocastSafeConv2d
            layer = layer_class(channel_count, out_channels, kernel_size, stride, padding)
            self.convolutions.extend([init_orthogonal(layer, gain), ACTIVATIONS[architecture.activation]()])
            channel_count = out_channels
            map_size = [(size + 2 * padding - kernel_size) // stride + 1 for size in map_size]
            if min(map_size) < 1:
                raise UserError(f"frames of {shape[1]}×{shape[2]} are too small for the encoder {name}")
            if layer_number <= _LOCAL_DEPTH:
                self.local_width = channel_count
                self.local_position_count = math.prod(map_size)
            self.activation_count += channel_count * math.prod(map_size)
        self.flat_width = channel_count * math.prod(map_size)
        self.convolutions.to(memory_format=torch.channels_last)

    def forward(self, observations: Tensor) -> Tensor:
        if self.parts:
            branch_inputs = zip(self.parts, observations.split(self._split_sizes, dim=1), strict=True)
            return torch.cat([branch(inputs).float() for branch, inputs in branch_inputs], dim=1)
        if self.convolutions:
            return self._convolve_in_chunks([*self.convolutions], observations).flatten(1)
        return observations

    def estimate_training_bytes(self, batch_size: int) -> int:
        """Return the memory of the fp32 activations and their gradients for `batch_size` samples."""
        return 8 * batch_size * self.activation_count

    def _add_branches(self, name: EncoderName, shape: MixedShape, gain: float) -> None:
        architecture = ARCHITECTURES[name]
        image_torsos = [_FlatImageTorso(name, image_shape, gain) for image_shape in shape.image_shapes]
        self._split_sizes = [math.prod(image_shape) for image_shape in shape.image_shapes]
        self.parts.extend(image_torsos)
        self.flat_width = sum(torso.flat_width for torso in image_torsos)
        self.activation_count += sum(torso.activation_count for torso in image_torsos)
        if vector_size := shape[0] - sum(self._split_sizes):
            linear = build_mlp([vector_size, architecture.width], gains=gain)
            self.parts.append(nn.Sequential(*linear, ACTIVATIONS[architecture.activation]()))
            self._split_sizes.append(vector_size)
            self.flat_width += architecture.width

    def _convolve_in_chunks(self, layers: list[nn.Module], maps: Tensor) -> Tensor:
        """Apply `layers` to `maps` (B, C, H, W), and return the result in its memory order, (B, H, W, C).

        On a CPU, a large batch is faster in chunks, and holds fewer gradients in memory at a time.
        """
        chunk_count = math.ceil(len(maps) * self.activation_count / _MAX_CHUNK_ACTIVATIONS) if maps.is_cpu else 1
        if min(chunk_count, len(maps)) <= 1:
            return apply_convolutions(layers, maps).permute(0, 2, 3, 1)
        return torch.cat([apply_convolutions(layers, chunk).permute(0, 2, 3, 1) for chunk in maps.chunk(chunk_count)])


class _FlatImageTorso(Torso):
    """A `Torso` for one flattened channels-last image of a `MixedShape`."""

    def __init__(self, name: EncoderName, shape: tuple[int, ...], gain: float) -> None:
        super().__init__(name, shape, gain)
        self._channels_last_shape = (*shape[1:], shape[0])

    def forward(self, observations: Tensor) -> Tensor:
        return super().forward(observations.unflatten(1, self._channels_last_shape).permute(0, 3, 1, 2))


class Encoder(Torso):
    """Maps observations (B, *`shape`), uint8 or float, to features (B, `width`) with the architecture `name`.

    It has convolutions (or one hidden layer, for vectors), and then a linear layer without an activation. `gain` is
    that of the orthogonal initialisation.
    """

    def __init__(self, name: EncoderName, shape: tuple[int, ...], gain: float = RELU_GAIN) -> None:
        super().__init__(name, shape, gain)
        architecture = ARCHITECTURES[name]
        self.width = architecture.width
        layer_count = 1 if architecture.convolutions else 2
        self.linear = build_mlp([self.flat_width, *[self.width] * layer_count], architecture.activation, gain)

    def forward(self, observations: Tensor) -> Tensor:
        return self.linear(super().forward(observations))

    def forward_with_local_map(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features (B, width) and local feature map (B, local_position_count, local_width) of `images`."""
        layers = [*self.convolutions]
        local_map = self._convolve_in_chunks(layers[: 2 * _LOCAL_DEPTH], images)
        final_map = self._convolve_in_chunks(layers[2 * _LOCAL_DEPTH :], local_map.permute(0, 3, 1, 2))
        return self.linear(final_map.flatten(1)), local_map.flatten(1, 2)


class Predictor(nn.Module):
    """An `Encoder` and two more layers, which give it the capacity to fit a target encoder of the same architecture.

    The output is fp32 (B, `output_width`), by default with the encoder's width.
    """

    def __init__(
        self,
        name: EncoderName,
        shape: tuple[int, ...],
        gain: float = RELU_GAIN,
        activation: Activation = "elu",
        output_width: int | None = None,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(name, shape, gain)
        width = self.encoder.width
        mlp = build_mlp([width, width, output_width or width], activation, gain)
        self.layers = nn.Sequential(ACTIVATIONS[activation](), *mlp)

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(self.encoder(observations)).float()


class Embedding(nn.Module):
    """An `Encoder` and a linear projection of its features to fp32 (B, `width`)."""

    def __init__(self, name: EncoderName, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.encoder = Encoder(name, shape)
        projection = build_mlp([self.encoder.width, width], gains=1, float32_output=True)
        self.layers = nn.Sequential(ACTIVATIONS["relu"](), *projection)

    def forward(self, observations: Tensor) -> Tensor:
        return self.layers(self.encoder(observations))
