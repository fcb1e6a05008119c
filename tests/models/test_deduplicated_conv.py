"""Compares deduplicated convolutions with torch's dense ones."""

import copy

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from wanderlust.models.deduplicated_conv import apply_convolutions
from wanderlust.models.encoders import ARCHITECTURES, Torso
from wanderlust.models.unique_patches import find_unique_patches


def make_frames(channel_count, frame_count=24):
    """Return frames that alternate between two backgrounds, each with a one-pixel sprite at a random position."""
    torch.manual_seed(0)
    frames = torch.randint(256, (2, channel_count, 46, 52), dtype=torch.uint8)[torch.arange(frame_count) % 2]
    for frame, (row, column) in zip(frames, torch.randint(46, (frame_count, 2)).tolist(), strict=True):
        frame[:, row, column] = torch.randint(256, ())
    return frames


def make_layers(encoder_name, images):
    layers = Torso(encoder_name, images.shape[1:]).convolutions
    for layer in layers[::2]:
        torch.nn.init.normal_(layer.bias, std=0.1)  # with a zero bias, a black patch would equal the padding
    return layers


def apply_dense(layers, images):
    return layers(images)


def run_forward_and_backward(apply_layers, layers, images):
    """Return the output followed by the parameter gradients of a randomly weighted loss, and the forward FLOPs."""
    with FlopCounterMode(display=False) as flop_counter:
        feature_maps = apply_layers(layers, images)
    loss_weights = torch.randn(feature_maps.shape, generator=torch.Generator().manual_seed(1))
    gradients = torch.autograd.grad((feature_maps * loss_weights).mean(), list(layers.parameters()))
    return [feature_maps.detach(), *gradients], flop_counter.get_total_flops()


def assert_close_in_norm(actual_tensors, expected_tensors, tolerance=1e-3):
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual.double() - expected).norm() <= tolerance * expected.norm()


def test_find_unique_patches():
    maps = np.array([[[7, 7, 7], [7, 7, 9]], [[7, 7, 7], [7, 7, 7]]], np.uint32)[..., None]
    patches, patch_ids = find_unique_patches(maps, kernel_size=2, stride=1, padding=0, max_count=4)
    assert patches.tolist() == [[7, 7, 7, 7], [7, 7, 7, 9]]
    assert patch_ids.tolist() == [[[1, 2]], [[1, 1]]]

    patches, patch_ids = find_unique_patches(maps[:1], kernel_size=2, stride=3, padding=1, max_count=4)
    assert patches.tolist() == [[0, 0, 0, 7], [0, 0, 7, 0]]
    assert patch_ids.tolist() == [[[1, 2]]]

    patches, _ = find_unique_patches(maps, kernel_size=2, stride=1, padding=0, max_count=1)
    assert len(patches) == 0


@pytest.mark.parametrize(
    "encoder_name", [encoder_name for encoder_name, architecture in ARCHITECTURES.items() if architecture.convolutions]
)
@pytest.mark.parametrize(
    ("channel_count", "pixel_format"), [(4, "raw"), (3, "raw"), (4, "centred"), (1, "float"), (4, "float")]
)
def test_matches_dense_with_fewer_flops(encoder_name, channel_count, pixel_format):
    pixels = make_frames(channel_count)
    images = {"raw": pixels, "centred": pixels.short() - 128, "float": pixels / 128 - 1}[pixel_format]
    layers = make_layers(encoder_name, images)
    actual, flops = run_forward_and_backward(apply_convolutions, layers, images)
    expected, dense_flops = run_forward_and_backward(apply_dense, layers, images)
    assert_close(actual[0], expected[0], rtol=1e-4, atol=1e-4)
    assert_close_in_norm(actual, expected)
    assert flops < 0.8 * dense_flops


def test_layers_with_few_duplicates_are_dense():
    images = make_frames(4)
    layers = make_layers("small", images)
    images.view(24, -1).scatter_(1, torch.randint(4 * 46 * 52, (24, 40)), 0)  # leaves duplicates only in layer 1
    actual, flops = run_forward_and_backward(apply_convolutions, layers, images)
    expected, dense_flops = run_forward_and_backward(apply_dense, layers, images)
    assert_close_in_norm(actual, expected)
    assert 0.8 * dense_flops < flops < dense_flops

    noise = torch.rand(24, 4, 46, 52)
    assert torch.equal(apply_convolutions(layers, noise), layers(noise))


def test_input_gradients_match_dense():
    images = (make_frames(4) / 255).requires_grad_()
    layers = make_layers("small", images)
    actual = torch.autograd.grad(apply_convolutions(layers, images).sum(), images)
    expected = torch.autograd.grad(layers(images).sum(), images)
    assert_close(actual, expected)


def test_bf16_gradients_accumulate_in_fp32():
    images = make_frames(4, frame_count=2).repeat(200, 1, 1, 1)
    layers = make_layers("small", images)
    apply_with_autocast = torch.autocast("cpu", torch.bfloat16)(apply_convolutions)
    actual, _ = run_forward_and_backward(apply_with_autocast, layers, images.bfloat16())
    expected, _ = run_forward_and_backward(apply_dense, copy.deepcopy(layers).double(), images.double())
    assert_close_in_norm(actual, expected)
