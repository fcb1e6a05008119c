"""Action distributions, batched over the leading axes. Their methods are named as in `torch.distributions`.

Sampling never synchronises with a GPU.
"""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

_LOG_SQRT_2PI = math.log(2 * math.pi) / 2
_MASKED_LOGIT = -1e30  # finite, since −∞ would make the entropy NaN (0 × ∞)


def gather_actions(values: Tensor, actions: Tensor) -> Tensor:
    """Return the entries of `values` (..., action_count) at the indices `actions` (...)."""
    return values.gather(-1, actions.unsqueeze(-1)).squeeze(-1)


class Categorical(NamedTuple):
    log_probs: Tensor  # (..., action_count)

    def sample(self) -> Tensor:
        """Sample actions with the Gumbel-max trick."""
        return (self.log_probs - torch.empty_like(self.log_probs).exponential_().log_()).argmax(-1)

    def mode(self) -> Tensor:
        return self.log_probs.argmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return gather_actions(self.log_probs, actions)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(-1)


class MultiCategorical(NamedTuple):
    """Independent categorical distributions for the components on an action's last axis."""

    components: Categorical  # over (..., len(factors), max(factors)), padded with zero probabilities
    factors: tuple[int, ...]  # the number of values of each component

    def sample(self) -> Tensor:
        return self.components.sample()

    def mode(self) -> Tensor:
        return self.components.mode()

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.components.log_prob(actions).sum(-1)

    def entropy(self) -> Tensor:
        return self.components.entropy().sum(-1)


def build_multi_categorical(logits: Tensor, factors: tuple[int, ...]) -> MultiCategorical:
    """Build the distribution from the concatenated `logits` (..., sum(factors)) of components of sizes `factors`."""
    max_size = max(factors)
    if min(factors) < max_size:
        padded_logits = [
            F.pad(component, (0, max_size - component.shape[-1]), value=_MASKED_LOGIT)
            for component in logits.split(factors, -1)
        ]
        logits = torch.cat(padded_logits, -1)
    return MultiCategorical(Categorical(logits.unflatten(-1, (len(factors), max_size)).log_softmax(-1)), factors)


class Gaussian(NamedTuple):
    """A diagonal Gaussian over the last axis."""

    mean: Tensor
    std: Tensor

    def sample(self) -> Tensor:
        return self.mean + self.std * torch.randn_like(self.mean)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        return -(((actions - self.mean) / self.std).square() / 2 + self.std.log() + _LOG_SQRT_2PI).sum(-1)

    def entropy(self) -> Tensor:
        return (self.std.log() + _LOG_SQRT_2PI + 0.5).sum(-1)


ActionDistribution = Categorical | MultiCategorical | Gaussian
