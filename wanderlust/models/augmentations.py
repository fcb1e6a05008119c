"""Random augmentations of image batches (B, C, H, W)."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from wanderlust.models.deduplicated_conv import PIXEL_SCALES

_TILE_SIZES = (1, 2, 4, 8, 12, 16)  # in pixels


def apply_mask_and_noise(images: Tensor) -> Tensor:
    """Zero 10% of the tiles of float `images`, and add uniform noise of ±0.2, each with probability 0.5 per image."""
    batch_size, _, height, width = images.shape
    tile_size = _TILE_SIZES[int(torch.randint(len(_TILE_SIZES), ()))]
    is_masked, is_noisy = torch.rand(2, batch_size, 1, 1, 1, device=images.device) < 0.5
    grid_shape = (math.ceil(height / tile_size), math.ceil(width / tile_size))
    tile_mask = torch.rand(batch_size, 1, *grid_shape, device=images.device) < 0.1
    pixel_mask = tile_mask.repeat_interleave(tile_size, dim=2).repeat_interleave(tile_size, dim=3)[..., :height, :width]
    return images * ~(pixel_mask & is_masked) + is_noisy * torch.empty_like(images).uniform_(-0.2, 0.2)


def apply_noise_and_blur(images: Tensor) -> Tensor:
    """Add Gaussian noise (std 0.1) to float `images`, then apply 2×2 average pooling and bilinear upsampling."""
    pooled = F.avg_pool2d(images + 0.1 * torch.randn_like(images), 2)
    return F.interpolate(pooled, images.shape[2:], mode="bilinear")


def apply_shift_and_intensity(images: Tensor, max_shift: int = 4) -> Tensor:
    """Apply DrQ's augmentation: a shift of up to `max_shift` pixels with edge padding, and a random intensity factor.

    The result is float. Integer `images` are divided by their entry in `PIXEL_SCALES`.
    """
    batch_size, _, height, width = images.shape
    device = images.device
    row_shifts, column_shifts = torch.randint(-max_shift, max_shift + 1, (2, batch_size, 1), device=device)
    rows = (torch.arange(height, device=device) + row_shifts).clamp_(0, height - 1)
    columns = (torch.arange(width, device=device) + column_shifts).clamp_(0, width - 1)
    batch_indices = torch.arange(batch_size, device=device)[:, None, None]
    shifted = images.permute(0, 2, 3, 1)[batch_indices, rows[:, :, None], columns[:, None]].permute(0, 3, 1, 2)
    intensity = 1 + 0.05 * torch.randn(batch_size, 1, 1, 1, device=device).clamp_(-2, 2)
    return shifted * (intensity / PIXEL_SCALES.get(images.dtype, 1))
