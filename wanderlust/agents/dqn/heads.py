"""Scalar and distributional Q-heads, which interpret a Q-network's outputs and define their loss."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from wanderlust.agents.dqn.settings import (
    CategoricalDQNSettings,
    DQNSettings,
    IQNSettings,
    QuantileDQNSettings,
    ScalarDQNSettings,
)

# The use of a forward pass: the online network's loss, the TD target, or the selection of an action.
ForwardPurpose = Literal["online", "target", "selection"]


def project_distribution(support: Tensor, probabilities: Tensor, vmax: float) -> Tensor:
    """Project `probabilities` (B, K) at the returns `support` (B, K) onto K evenly spaced atoms in [−vmax, vmax].

    Each probability is split linearly between the two nearest atoms.
    """
    last_index = probabilities.shape[1] - 1
    positions = ((support + vmax) * (last_index / (2 * vmax))).clamp(0, last_index)
    lower_indices = positions.nan_to_num().long().clamp(max=last_index - 1)
    upper_mass = probabilities * (positions - lower_indices)
    projected = torch.zeros_like(probabilities).scatter_add_(1, lower_indices, probabilities - upper_mass)
    return projected.scatter_add_(1, lower_indices + 1, upper_mass)


def compute_quantile_loss(quantiles: Tensor, fractions: Tensor, targets: Tensor) -> Tensor:
    """Return Σᵢ meanⱼ |τᵢ − 1[uᵢⱼ < 0]| Huber(uᵢⱼ) as (B,), where uᵢⱼ = targetⱼ − quantileᵢ.

    `quantiles` is (B, K), `fractions` (τ) is (K,) or (B, K), and `targets` is (B, K′).
    """
    quantiles, targets = torch.broadcast_tensors(quantiles[:, :, None], targets[:, None])
    weights = torch.where(targets < quantiles, 1 - fractions[..., None], fractions[..., None])
    return (weights * F.huber_loss(quantiles, targets, reduction="none")).mean(2).sum(1)


class QHead:
    """The network has K outputs for each action. By default, they are equally probable returns."""

    outputs_per_action: int | None  # K, or None if it equals the number of sampled fractions

    def sample_fractions(self, purpose: ForwardPurpose, features: Tensor) -> Tensor | None:
        """Return the quantile fractions (B, K) for a pass on `features` (B, width), if the network takes any."""
        return None

    def compute_return_distribution(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the support and the probabilities that `outputs` (..., K) represent."""
        return outputs, torch.full_like(outputs, 1 / outputs.shape[-1])

    def compute_q_values(self, outputs: Tensor) -> Tensor:
        """Return the expected returns (...) that `outputs` (..., K) represent."""
        return outputs.mean(-1)

    def compute_losses(
        self, outputs: Tensor, fractions: Tensor | None, target_outputs: Tensor, returns: Tensor, discounts: Tensor
    ) -> Tensor:
        """Return the losses (B,) of `outputs` (B, K), which are for the taken actions at any quantile `fractions`.

        The TD target is `returns + discounts × target_outputs`, where `returns` and `discounts` are (B, 1).
        """
        raise NotImplementedError


class ScalarHead(QHead):
    """DQN (Mnih et al., Nature 518): the output is the Q-value."""

    outputs_per_action = 1

    def __init__(self, settings: ScalarDQNSettings) -> None:
        self._uses_huber_loss = settings.loss == "huber"

    def compute_losses(
        self, outputs: Tensor, fractions: Tensor | None, target_outputs: Tensor, returns: Tensor, discounts: Tensor
    ) -> Tensor:
        targets = returns + discounts * target_outputs
        if self._uses_huber_loss:
            return F.huber_loss(outputs, targets, reduction="none")[:, 0]
        return (outputs - targets).square()[:, 0]


class CategoricalHead(QHead):
    """C51 (Bellemare et al., arXiv 1707.06887): the outputs are the logits of fixed atoms."""

    def __init__(self, settings: CategoricalDQNSettings, device: torch.device) -> None:
        self.outputs_per_action = settings.atoms
        self._vmax = settings.vmax
        self._atoms = torch.linspace(-settings.vmax, settings.vmax, settings.atoms, device=device)

    def compute_return_distribution(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return self._atoms.expand_as(outputs), outputs.softmax(-1)

    def compute_q_values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self._atoms).sum(-1)

    def compute_losses(
        self, outputs: Tensor, fractions: Tensor | None, target_outputs: Tensor, returns: Tensor, discounts: Tensor
    ) -> Tensor:
        targets = project_distribution(returns + discounts * self._atoms, target_outputs.softmax(-1), self._vmax)
        return -(targets * outputs.log_softmax(-1)).sum(1)


class QuantileHead(QHead):
    """QR-DQN (Dabney et al., arXiv 1710.10044): the outputs are the quantiles at evenly spaced fractions."""

    def __init__(self, settings: QuantileDQNSettings, device: torch.device) -> None:
        self.outputs_per_action = settings.quantiles
        self._midpoints = (torch.arange(settings.quantiles, device=device) + 0.5) / settings.quantiles

    def compute_losses(
        self, outputs: Tensor, fractions: Tensor | None, target_outputs: Tensor, returns: Tensor, discounts: Tensor
    ) -> Tensor:
        return compute_quantile_loss(outputs, self._midpoints, returns + discounts * target_outputs)


class ImplicitQuantileHead(QHead):
    """IQN (Dabney et al., arXiv 1806.06923): the outputs are the quantiles at fractions sampled for each pass."""

    outputs_per_action = None

    def __init__(self, settings: IQNSettings) -> None:
        self._fraction_counts = {
            "online": settings.quantiles,
            "target": settings.target_quantiles,
            "selection": settings.choice_quantiles,
        }

    def sample_fractions(self, purpose: ForwardPurpose, features: Tensor) -> Tensor:
        return torch.rand(len(features), self._fraction_counts[purpose], device=features.device)

    def compute_losses(
        self, outputs: Tensor, fractions: Tensor | None, target_outputs: Tensor, returns: Tensor, discounts: Tensor
    ) -> Tensor:
        assert fractions is not None
        return compute_quantile_loss(outputs, fractions, returns + discounts * target_outputs)


def build_q_head(settings: DQNSettings, device: torch.device) -> QHead:
    """Return the head for the class of `settings`, with its constants on `device`."""
    if isinstance(settings, CategoricalDQNSettings):
        return CategoricalHead(settings, device)
    if isinstance(settings, QuantileDQNSettings):
        return QuantileHead(settings, device)
    if isinstance(settings, IQNSettings):
        return ImplicitQuantileHead(settings)
    assert isinstance(settings, ScalarDQNSettings)
    return ScalarHead(settings)
