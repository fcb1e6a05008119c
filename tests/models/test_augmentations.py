import pytest
import torch
from torch.testing import assert_close

from wanderlust.models.augmentations import apply_mask_and_noise, apply_noise_and_blur, apply_shift_and_intensity


def test_mask_and_noise_statistics():
    views = torch.cat([apply_mask_and_noise(torch.ones(40, 1, 96, 96)) for _ in range(20)]).flatten(1)
    is_masked = views < 0.5
    noise = views - (views > 0.5).float()
    assert is_masked.any(1).float().mean() == pytest.approx(0.5, abs=0.06)
    assert is_masked.float().mean() == pytest.approx(0.05, abs=0.01)
    assert noise.any(1).float().mean() == pytest.approx(0.5, abs=0.06)
    assert noise.abs().max() == pytest.approx(0.2, abs=1e-3)


def test_noise_and_blur_statistics():
    views = apply_noise_and_blur(torch.ones(64, 1, 32, 32))
    assert views.shape == (64, 1, 32, 32)
    assert views.mean() == pytest.approx(1, abs=0.01)
    # Averaging four pixels halves the noise std, and bilinear weights of ¼ and ¾ on two axes scale it by ⅝.
    assert views[..., 1:-1, 1:-1].std() == pytest.approx(0.1 / 2 * 5 / 8, rel=0.05)


@pytest.mark.parametrize(("scale", "dtype"), [(255, torch.uint8), (32, torch.int16), (1, torch.float32)])
def test_shift_applies_the_pixel_scale(scale, dtype):
    images = torch.full((5, 1, 9, 9), scale, dtype=dtype)
    assert_close(apply_shift_and_intensity(images), torch.ones(5, 1, 9, 9), rtol=0, atol=0.11)
