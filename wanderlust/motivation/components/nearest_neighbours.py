"""Batched k-nearest-neighbour search."""

import torch
from torch import Tensor

from wanderlust.utils.devices import disable_autocast


def compute_knn_distances(queries: Tensor, entries: Tensor, is_valid: Tensor, neighbour_count: int) -> Tensor:
    """Return the squared distances from each query to its `neighbour_count` nearest valid entries, in ascending order.

    For G memories, `queries` is (G, Q, width), `entries` is (G, capacity, width) and `is_valid` is (G, capacity).
    The result is (G, Q, neighbour_count), padded with infinity if there are too few valid entries.
    """
    with disable_autocast(queries):
        # ‖e‖² − 2 q·e ranks the entries with one matrix product, but its rounding error is too large to detect a
        # distance of 0. The distances to the selected entries are therefore recomputed directly.
        squared_norms = torch.linalg.vector_norm(entries, dim=2).square().masked_fill(~is_valid, torch.inf)
        scores = torch.baddbmm(squared_norms[:, None], queries, entries.mT, alpha=-2)
        neighbour_scores, slots = scores.topk(neighbour_count, largest=False)
        neighbours = entries[torch.arange(len(entries), device=entries.device)[:, None, None], slots]
        squared_distances = (neighbours - queries[:, :, None]).square().sum(3)
        return squared_distances.masked_fill(neighbour_scores.isinf(), torch.inf).sort().values
