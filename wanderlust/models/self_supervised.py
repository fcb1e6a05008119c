"""Self-supervised losses for representation learning, and metrics of feature collapse."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from wanderlust.models.encoders import Encoder
from wanderlust.utils.devices import disable_autocast


def compute_vicreg_loss(features_a: Tensor, features_b: Tensor) -> Tensor:
    """Return the VICReg loss (Bardes et al., arXiv 2105.04906) of two views, `features_a` and `features_b` (B, width).

    The invariance, variance and covariance terms have the weights 1, 1 and 1/25.
    """
    features_a = features_a.float()
    features_b = features_b.float()
    invariance_loss = F.mse_loss(features_a, features_b)
    return invariance_loss + _compute_vicreg_regulariser(features_a) + _compute_vicreg_regulariser(features_b)


def _compute_vicreg_regulariser(features: Tensor) -> Tensor:
    """Penalise a standard deviation below 1 in each feature, and the covariance between different features."""
    batch_size, width = features.shape
    centred = features - features.mean(0)
    degrees_of_freedom = max(batch_size - 1, 1)
    variance = centred.square().sum(0) / degrees_of_freedom
    covariance = (centred.T @ centred).float() / degrees_of_freedom
    off_diagonal = covariance.square().sum() - covariance.diagonal().square().sum()
    return (1 - (variance + 1e-4).sqrt()).relu().mean() + off_diagonal / width / 25


@torch.no_grad()
def compute_collapse_metrics(features: Tensor) -> dict[str, Tensor]:
    """Return the mean standard deviation of `features` (B, width) over the batch, and their effective rank.

    The effective rank is (Σλ)² / Σλ², for the eigenvalues λ of the covariance. It is k if k directions have equal
    variance and the others none, and 0 for constant features.
    """
    with disable_autocast(features):
        centred = features.float() - features.float().mean(0)
        covariance = centred.T @ centred / max(len(features) - 1, 1)
    variance = covariance.diagonal()
    inverse_rank = (covariance / variance.sum().clamp_min(1e-30)).square().sum()
    effective_rank = torch.where(inverse_rank > 0, 1 / inverse_rank, 0)
    return {"feature_deviation": variance.sqrt().mean(), "effective_rank": effective_rank}


def compute_barlow_twins_loss(features_a: Tensor, features_b: Tensor) -> Tensor:
    """Return the Barlow Twins loss (Zbontar et al., arXiv 2103.03230), the weighted squared distance between the
    identity and the cross-correlation of `features_a` and `features_b` (B, width)."""
    correlation = (_standardise_features(features_a).T @ _standardise_features(features_b)).float() / len(features_a)
    diagonal = correlation.diagonal()
    return (diagonal - 1).square().sum() + 0.005 * (correlation.square().sum() - diagonal.square().sum())


def _standardise_features(features: Tensor) -> Tensor:
    centred = features.float() - features.float().mean(0)
    return centred / (centred.square().mean(0) + 1e-8).sqrt()


def compute_contrastive_loss(features_a: Tensor, features_b: Tensor, target_distances: Tensor) -> Tensor:
    """Regress the mean squared distance between `features_a` and `features_b` (B, width) on `target_distances` (B,).

    The target is 0 for two views of one frame, and 1 for different frames. A hinge term bounds the feature magnitude.
    """
    features_a = features_a.float()
    features_b = features_b.float()
    distances = (features_a - features_b).square().mean(1)
    distance_loss = F.mse_loss(distances, target_distances)
    return distance_loss + (features_a.square().mean() + features_b.square().mean() - 200).relu()


class STDIM(nn.Module):
    """The Spatiotemporal DeepInfoMax loss (Anand et al., arXiv 1906.08226) for the features of `encoder`.

    At each position of a frame's local feature map, two InfoNCE losses identify the next frame within the batch: one
    from that frame's global features, and one from its local features at the same position.
    """

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self._position_count = encoder.local_position_count
        self.from_global = nn.Linear(encoder.width, encoder.local_width)
        self.from_local = nn.Linear(encoder.local_width, encoder.local_width)

    def forward(self, local_map: Tensor, next_local_map: Tensor, next_features: Tensor) -> Tensor:
        """`local_map` and `next_local_map` are (B, positions, local_width), and `next_features` is (B, width)."""
        anchors = local_map.transpose(0, 1)
        global_loss = _compute_info_nce_loss(anchors, self.from_global(next_features).expand(len(anchors), -1, -1))
        local_loss = _compute_info_nce_loss(anchors, self.from_local(next_local_map).transpose(0, 1))
        return global_loss + local_loss

    def estimate_pairwise_bytes(self, batch_size: int) -> int:
        """Return the memory of the scores of all pairs of `batch_size` samples, at every position."""
        return 24 * batch_size**2 * self._position_count


def _compute_info_nce_loss(anchors: Tensor, candidates: Tensor) -> Tensor:
    """Return the cross-entropy of matching each of `anchors` to the same row of `candidates`, plus 1e-4 × the norm of
    the scores. Both are (positions, B, width), and the loss is averaged over positions."""
    scores = (anchors @ candidates.transpose(1, 2)).float()  # (positions, anchors, candidates)
    cross_entropy = -scores.log_softmax(2).diagonal(dim1=1, dim2=2).mean()
    return cross_entropy + 1e-4 * torch.linalg.vector_norm(scores, dim=(1, 2)).mean()
