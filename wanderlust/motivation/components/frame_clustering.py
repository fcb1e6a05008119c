"""Cluster frames into scenes, such as the rooms of a game, by their pixel values.

This is the algorithm of `utils.scene_detector` for batches of device tensors. That detector branches on each result
and grows its array, which would synchronise with a GPU, so this module uses masks and buffers of fixed shape.
"""

import torch
from torch import Tensor, nn

_MAX_SAMPLED_PIXELS = 1024
_MAX_NEW_CLUSTERS = 3  # per update; a fixed loop count avoids GPU synchronisation


class FrameClusterer(nn.Module):
    """Online leader clustering of flattened frames of `pixel_count` pixels, by Hamming distance on sampled pixels.

    A cluster's prototype is its first frame. A frame is assigned to the nearest prototype, unless more than
    `change_fraction` of the pixels differ: then it creates a cluster, if fewer than `max_clusters` exist.
    """

    samples: Tensor  # the indices of the compared pixels
    looks: Tensor  # the prototypes, (max_clusters, len(samples))
    known: Tensor  # the number of clusters

    def __init__(self, max_clusters: int, pixel_count: int, change_fraction: float) -> None:
        super().__init__()
        self.register_buffer("samples", torch.randperm(pixel_count)[:_MAX_SAMPLED_PIXELS])
        self.register_buffer("looks", torch.zeros((max_clusters, len(self.samples)), dtype=torch.uint8))
        self.register_buffer("known", torch.zeros((), dtype=torch.int64))
        self._max_distance = change_fraction * len(self.samples)

    def forward(self, frames: Tensor) -> Tensor:
        """Return the cluster index of each of `frames`, uint8 (B, pixel_count), without creating clusters.

        A frame that would create a cluster gets the first unused index.
        """
        cluster_indices, is_outlier = self._find_nearest_clusters(frames[:, self.samples])
        return torch.where(is_outlier & (self.known < len(self.looks)), self.known, cluster_indices)

    def update_clusters(self, frames: Tensor) -> Tensor:
        """Create clusters for the outliers in `frames`, uint8 (B, pixel_count), and return each frame's cluster."""
        pixels = frames[:, self.samples]
        cluster_indices, is_outlier = self._find_nearest_clusters(pixels)
        for _ in range(_MAX_NEW_CLUSTERS):
            if is_outlier.is_cpu and not is_outlier.any():  # the common case; the test needs no synchronisation
                break
            creates_cluster, prototype_row = (is_outlier & (self.known < len(self.looks))).max(0, keepdim=True)
            is_new_slot = (torch.arange(len(self.looks), device=frames.device) == self.known) & creates_cluster
            self.looks.copy_(torch.where(is_new_slot[:, None], pixels[prototype_row], self.looks))
            distances = _compute_hamming_distance(pixels, pixels[prototype_row])
            is_member = is_outlier & creates_cluster & (distances <= self._max_distance)
            cluster_indices = torch.where(is_member, self.known, cluster_indices)
            is_outlier = is_outlier & ~is_member
            self.known += creates_cluster[0]
        return cluster_indices

    def _find_nearest_clusters(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the nearest cluster of each row of `pixels`, and whether its distance exceeds the threshold."""
        prototypes = self.looks[: int(self.known) + 1] if pixels.is_cpu else self.looks
        is_unused = torch.arange(len(prototypes), device=pixels.device) >= self.known
        distances = _compute_hamming_distance(pixels[:, None], prototypes)
        min_distances, cluster_indices = distances.masked_fill(is_unused, _MAX_SAMPLED_PIXELS + 1).min(1)
        return cluster_indices, min_distances > self._max_distance


def _compute_hamming_distance(left: Tensor, right: Tensor) -> Tensor:
    """Count the elements on the last axis in which the uint8 tensors `left` and `right` differ."""
    return (left ^ right).clamp_(max=1).sum(-1, dtype=torch.int16)
