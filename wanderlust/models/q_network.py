"""The Q-network of the DQN family, with optional noisy layers, duelling streams and implicit quantiles."""

import itertools
import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wanderlust.models.encoders import EncoderName, Torso
from wanderlust.utils.devices import disable_autocast

_COSINE_COUNT = 64  # in IQN's embedding of a quantile fraction


class NoisyLinear(nn.Linear):
    """A linear layer with factorised Gaussian parameter noise (Fortunato et al., arXiv 1706.10295).

    `noise_std` is the paper's σ₀. If it is None or 0, this is an ordinary linear layer.
    """

    def __init__(self, in_features: int, out_features: int, noise_std: float | None) -> None:
        super().__init__(in_features, out_features)
        self.spread: nn.Linear | None = None  # the learned σ of each weight and bias
        if noise_std:
            self.spread = nn.Linear(in_features, out_features)
            for parameter in self.spread.parameters():
                nn.init.constant_(parameter, noise_std / math.sqrt(in_features))

    def forward(self, input: Tensor, noisy: bool = False) -> Tensor:
        mean = super().forward(input)
        if not (noisy and self.spread):
            return mean
        noise = torch.randn(self.in_features + self.out_features, device=input.device)
        input_noise, output_noise = noise.abs().sqrt_().copysign_(noise).split([self.in_features, self.out_features])
        return mean + self.spread(input * input_noise) * output_noise  # equals per-weight noise, at a lower cost


class NoisyMLP(nn.ModuleList):
    """`NoisyLinear` layers of `widths`, with ReLUs between them. The output layer computes in fp32."""

    def __init__(self, widths: list[int], noise_std: float | None) -> None:
        super().__init__(NoisyLinear(*shape, noise_std) for shape in itertools.pairwise(widths))

    def forward(self, features: Tensor, noisy: bool) -> Tensor:
        *hidden_layers, output_layer = self
        for layer in hidden_layers:
            features = F.relu(layer(features, noisy), inplace=True)
        with disable_autocast(features):
            return output_layer(features.float(), noisy)


class QNetwork(nn.Module):
    """A `torso` with the architecture `encoder` for observations of `shape`, and an MLP head with `hidden_widths`.

    The head has `outputs_per_action` outputs for each of `action_count` actions, or with None, one for each quantile
    fraction that is passed to `forward` (IQN). `dueling` adds a value stream, and `noise_std` makes the head noisy.
    """

    def __init__(
        self,
        encoder: EncoderName,
        shape: tuple[int, ...],
        hidden_widths: list[int],
        action_count: int,
        outputs_per_action: int | None,
        dueling: bool,
        noise_std: float | None,
    ) -> None:
        super().__init__()
        torso = Torso(encoder, shape)
        self.torso: nn.Module = torso
        feature_width = torso.flat_width
        if len(shape) == 1 and not torso.parts and hidden_widths:  # for vectors, the first hidden layer is the torso
            feature_width, *hidden_widths = hidden_widths
            self.torso = nn.Sequential(nn.Linear(torso.flat_width, feature_width), nn.ReLU())
        self._outputs_per_action = outputs_per_action or 1
        self.embedding = None if outputs_per_action else nn.Linear(_COSINE_COUNT, feature_width)
        self.advantage = NoisyMLP([feature_width, *hidden_widths, action_count * self._outputs_per_action], noise_std)
        self.value = NoisyMLP([feature_width, *hidden_widths, self._outputs_per_action], noise_std) if dueling else None

    def forward(self, features: Tensor, fractions: Tensor | None = None, noisy: bool = True) -> Tensor:
        """Map the torso's `features` to (B, action_count, K), where K is `outputs_per_action`, or for IQN the number
        of quantile `fractions` (B, K). `noisy` enables the parameter noise."""
        if self.embedding:
            assert fractions is not None
            angles = math.pi * fractions[..., None] * torch.arange(1, _COSINE_COUNT + 1, device=features.device)
            features = features[:, None] * self.embedding(angles.cos()).relu_()
        outputs = self.advantage(features, noisy).unflatten(-1, (-1, self._outputs_per_action))
        if self.value:
            outputs = outputs + (self.value(features, noisy).unsqueeze(-2) - outputs.mean(-2, keepdim=True))
        return outputs[..., 0].transpose(1, 2) if self.embedding else outputs
