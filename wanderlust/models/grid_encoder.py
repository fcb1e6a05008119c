"""The encoder of the partially observable maze and of its level editor."""

import math

import torch
from torch import Tensor, nn

from wanderlust.models.layers import init_orthogonal
from wanderlust.utils.errors import UserError


class GridEncoder(nn.Module):
    """Encodes a vector of `shape` that has three parts, and concatenates the results to (B, `width`).

    - A square grid with three channels is the input of an unpadded 3×3 convolution with `filter_count` filters.
    - A one-hot vector of `category_count` entries is embedded in `embedding_width` features.
    - The last `extra_width` entries are passed through unchanged.
    """

    def __init__(
        self, shape: tuple[int, ...], filter_count: int, category_count: int, embedding_width: int, extra_width: int = 0
    ) -> None:
        super().__init__()
        self._grid_size = math.isqrt(max(shape[0] - category_count - extra_width, 0) // 3)
        self._split_sizes = [3 * self._grid_size**2, category_count, extra_width]
        if shape != (sum(self._split_sizes),) or self._grid_size < 3:
            raise UserError(
                f"the encoder view reads only the environment Maze, with a grid of at least 3×3, got shape {shape}"
            )
        self.convolution = init_orthogonal(nn.Conv2d(3, filter_count, 3))
        self.embedding = nn.Linear(category_count, embedding_width)
        self.width = filter_count * (self._grid_size - 2) ** 2 + embedding_width + extra_width

    def forward(self, observations: Tensor) -> Tensor:
        flat_grid, one_hot, extra = observations.split(self._split_sizes, dim=1)
        grid = flat_grid.reshape(-1, self._grid_size, self._grid_size, 3).permute(0, 3, 1, 2)
        grid_features = self.convolution(grid).relu_().permute(0, 2, 3, 1).flatten(1)
        return torch.cat([grid_features.float(), self.embedding(one_hot).float(), extra], dim=1)

    def estimate_training_bytes(self, batch_size: int) -> int:
        """Return the memory of the fp32 activations and their gradients for `batch_size` samples."""
        return 8 * batch_size * self.width
